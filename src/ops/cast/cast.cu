/* One kernel serves every pair of dtypes. All threads take the same branches on them. */
#include "ops/cast/convert.h"

extern "C" __global__ void cast(const void *__restrict__ x, void *__restrict__ y, u64 count,
                                u32 from, u32 to) {
    u64 index = u64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (index < count) {
        gm_cast_element(x, y, index, from, to);
    }
}
