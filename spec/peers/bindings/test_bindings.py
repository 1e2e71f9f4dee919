"""NVIDIA's own Python bindings, which reach every call through cuGetProcAddress."""

import ctypes

import numpy as np
import pytest
from cuda.bindings import driver, nvrtc

HISTOGRAM = rb"""
extern "C" __global__ void histogram(const unsigned char *bytes, int count, unsigned *totals) {
    extern __shared__ unsigned bins[];
    bins[threadIdx.x] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        atomicAdd(&bins[bytes[i]], 1);
    }
    __syncthreads();
    atomicAdd(&totals[threadIdx.x], bins[threadIdx.x]);
}
"""


def call(function, *arguments):
    status, *results = function(*arguments)
    assert status == 0, f"{function.__name__} gave {status!r}"
    return results[0] if results else None


def compile_to_ptx(source):
    program = call(nvrtc.nvrtcCreateProgram, source, b"kernel.cu", 0, [], [])
    call(nvrtc.nvrtcCompileProgram, program, 1, [b"--gpu-architecture=compute_90"])
    ptx = b" " * call(nvrtc.nvrtcGetPTXSize, program)
    call(nvrtc.nvrtcGetPTX, program, ptx)
    call(nvrtc.nvrtcDestroyProgram, program)
    return ptx


@pytest.fixture(autouse=True)
def _context():
    call(driver.cuInit, 0)
    context = call(driver.cuCtxCreate, None, 0, call(driver.cuDeviceGet, 0))
    yield
    call(driver.cuCtxDestroy, context)


def test_describes_the_device():
    device = call(driver.cuCtxGetDevice)
    warp_size = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_WARP_SIZE
    assert call(driver.cuDeviceGetName, 64, device).startswith(b"gpumem stand-in\0")
    assert call(driver.cuDeviceGetAttribute, warp_size, device) == 32


def test_names_an_error():
    status, _ = driver.cuMemAlloc(1 << 40)
    assert status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY
    assert call(driver.cuGetErrorName, status) == status.name.encode()


def test_runs_a_kernel_after_a_copy_on_another_stream():
    module = call(driver.cuModuleLoadData, compile_to_ptx(HISTOGRAM))
    kernel = call(driver.cuModuleGetFunction, module, b"histogram")
    non_blocking = driver.CUstream_flags.CU_STREAM_NON_BLOCKING
    copying, computing = (call(driver.cuStreamCreate, non_blocking) for _ in range(2))
    copied = call(driver.cuEventCreate, 0)
    data = np.random.default_rng(1).integers(0, 256, 10_000, dtype=np.uint8)
    totals = np.empty(256, np.uint32)
    device_data, device_totals = (call(driver.cuMemAlloc, x.nbytes) for x in (data, totals))

    call(driver.cuMemcpyHtoDAsync, device_data, data, data.nbytes, copying)
    call(driver.cuEventRecord, copied, copying)
    call(driver.cuMemsetD8Async, device_totals, 0, totals.nbytes, computing)
    call(driver.cuStreamWaitEvent, computing, copied, 0)
    arguments = (device_data, data.size, device_totals), (None, ctypes.c_int, None)
    grid, block = (5, 1, 1), (256, 1, 1)
    call(driver.cuLaunchKernel, kernel, *grid, *block, totals.nbytes, computing, arguments, 0)
    call(driver.cuStreamSynchronize, computing)
    call(driver.cuMemcpyDtoH, totals, device_totals, totals.nbytes)

    np.testing.assert_array_equal(totals, np.bincount(data, minlength=256))


def test_maps_virtual_memory():
    location = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties = driver.CUmemAllocationProp()
    properties.type = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = location
    access = driver.CUmemAccessDesc()
    access.location.type = location
    access.flags = driver.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    minimum = driver.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
    page = call(driver.cuMemGetAllocationGranularity, properties, minimum)
    address = call(driver.cuMemAddressReserve, page, 0, 0, 0)
    physical = call(driver.cuMemCreate, page, properties, 0)
    call(driver.cuMemMap, address, page, 0, physical, 0)
    call(driver.cuMemSetAccess, address, page, [access], 1)
    call(driver.cuMemsetD8, address, 7, page)
    contents = np.zeros(page, np.uint8)
    call(driver.cuMemcpyDtoH, contents, address, page)
    assert (contents == 7).all()

    call(driver.cuMemUnmap, address, page)
    call(driver.cuMemRelease, physical)
    call(driver.cuMemAddressFree, address, page)
