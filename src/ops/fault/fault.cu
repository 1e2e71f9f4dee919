/* Kernels that fault on purpose. Their addresses come from arguments, since a store that the
 * compiler can see to be wrong becomes a trap, which is another error. */

extern "C" __global__ void fault_illegal_address(int *null) {
    *null = 1;
}

__device__ int words[2];

extern "C" __global__ void fault_misaligned(unsigned long long offset) {
    *(volatile int *)((char *)words + offset) = 1;
}

extern "C" __global__ void fault_trap() {
    __trap();
}
