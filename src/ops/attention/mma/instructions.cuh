/* The PTX that the tensor-core kernels need, for sm_80 and later. Shared memory is addressed by
 * 32-bit offsets. */
#pragma once

#include "ops/float_format.cuh"

#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

constexpr u32 ALL_LANES = 0xFFFFFFFF;

GM_DEVICE u32 dynamic_shared() {
    extern __shared__ __align__(128) char memory[];
    return u32(__cvta_generic_to_shared(memory));
}

GM_DEVICE u16 &element(u32 at) {
    return *static_cast<u16 *>(__cvta_shared_to_generic(at));
}

GM_DEVICE uint4 load_packet(u32 at) {
    uint4 p;
    asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(p.x), "=r"(p.y), "=r"(p.z), "=r"(p.w)
                 : "r"(at)
                 : "memory");
    return p;
}

GM_DEVICE void store_packet(u32 at, uint4 p) {
    asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(at), "r"(p.x), "r"(p.y), "r"(p.z),
                 "r"(p.w)
                 : "memory");
}

GM_DEVICE void store_pair(u32 at, u32 pair) {
    asm volatile("st.shared.u32 [%0], %1;" ::"r"(at), "r"(pair) : "memory");
}

/* Starts 16 bytes on their way to shared memory. */
GM_DEVICE void start_copy(u32 to, const void *from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to),
                 "l"(__cvta_generic_to_global(from))
                 : "memory");
}

/* For this thread's copies alone: a barrier must follow before another thread reads them. */
GM_DEVICE void await_copies() {
    asm volatile("cp.async.wait_all;" ::: "memory");
}

/* Four 8 x 8 matrices. Lane l gives the address of row l % 8 of matrix l / 8, and gets from each
 * matrix the two elements at row l / 4, columns l % 4 * 2 and the next. */
GM_DEVICE void load_matrices(u32 (&m)[4], u32 at) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(at)
                 : "memory");
}

GM_DEVICE void load_transposed(u32 (&m)[4], u32 at) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(at)
                 : "memory");
}

GM_DEVICE u32 narrow_pair(float low, float high, gm_float_format format) {
    u32 pair;
    if (format == GM_FORMAT_BF16) {
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    } else {
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    }
    return pair;
}

#define MULTIPLY_ADD(type)                                                                         \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                    \
                 "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                           \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                      \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

/* sums (16 x 8) += a (16 x 16) times b (16 x 8), across a warp. */
GM_DEVICE void multiply_add(float *sums, const u32 (&a)[4], const u32 *b, gm_float_format format) {
    if (format == GM_FORMAT_BF16) {
        MULTIPLY_ADD("bf16");
    } else {
        MULTIPLY_ADD("f16");
    }
}
