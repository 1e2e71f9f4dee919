/* RMM's pool, compiled from its headers and linked with its library, as in a program that uses it.
 * Each CUDA call that it makes returns at once and NVTX is off, so the time is RMM's own, and less
 * than it would take on a GPU. */
#include <rmm/mr/pool_memory_resource.hpp>
#include <rmm/version_config.hpp>

#include <string>

#include "workload.h"

extern "C" {
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) {
    static uintptr_t events;
    *event = reinterpret_cast<cudaEvent_t>(++events);
    return cudaSuccess;
}
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) {
    return cudaSuccess;
}
cudaError_t cudaEventSynchronize(cudaEvent_t) {
    return cudaSuccess;
}
cudaError_t cudaEventDestroy(cudaEvent_t) {
    return cudaSuccess;
}
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) {
    return cudaSuccess;
}
cudaError_t cudaStreamGetId(cudaStream_t, unsigned long long *id) {
    *id = 1;
    return cudaSuccess;
}
cudaError_t cudaGetLastError() {
    return cudaSuccess;
}
const char *cudaGetErrorName(cudaError_t) {
    return "";
}
const char *cudaGetErrorString(cudaError_t) {
    return "";
}
}

/* The library's own asks the CUDA runtime that is linked into it. */
rmm::cuda_device_id rmm::get_current_cuda_device() {
    return rmm::cuda_device_id{0};
}

namespace {

/* Hands out addresses with nothing behind them. The pool gives none back while it lives. */
class card final : public rmm::mr::device_memory_resource {
  public:
    explicit card(uint64_t bytes) : capacity(bytes) {
    }

  private:
    void *do_allocate(size_t bytes, rmm::cuda_stream_view) override {
        if (bytes > capacity - used) {
            throw rmm::out_of_memory("the card is full");
        }
        used += bytes;
        return reinterpret_cast<void *>((uintptr_t{1} << 44) + used - bytes);
    }
    void do_deallocate(void *, size_t, rmm::cuda_stream_view) noexcept override {
    }

    uint64_t capacity;
    uint64_t used = 0;
};

using pool = rmm::mr::pool_memory_resource<card>;

bool run(void *state, const workload *work, void **slots) try {
    pool &memory = *static_cast<pool *>(state);
    rmm::cuda_stream_view stream{};
    for (const operation *next = work->operations, *end = next + work->count; next < end; next++) {
        if (next->is_free) {
            memory.deallocate(stream, slots[next->slot], next->bytes);
        } else {
            slots[next->slot] = memory.allocate(stream, next->bytes);
        }
    }
    return true;
} catch (const rmm::out_of_memory &) {
    return false;
}

/* The pool and its card last as long as the process. */
allocator open_pool(uint64_t first_arena_bytes, uint64_t card_bytes) {
    static const std::string version =
        "RMM " + std::to_string(RMM_VERSION_MAJOR) + "." + std::to_string(RMM_VERSION_MINOR);
    return {new pool(new card(card_bytes), first_arena_bytes), run, version.c_str()};
}

uint64_t reserved_bytes(void *state) {
    return static_cast<pool *>(state)->pool_size();
}

} // namespace

extern "C" __attribute__((visibility("default")))
const rmm_functions rmm_side = {open_pool, reserved_bytes};
