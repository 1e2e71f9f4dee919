/* Single instructions, against bits worked out apart from the interpreter. */
#include <inttypes.h>
#include <string.h>

#include "base/size.h"
#include "ptx_harness.h"

/* The code leaves its result in one of %h0, %r0, %d0 and %p0. */
typedef struct {
    const char *code;
    uint64_t expected;
} example;

static const example integers[] = {
    {"add.u16 %h0, 0xFFFF, 2", 1},
    {"add.sat.s32 %r0, 0x7FFFFFFF, 1", 0x7FFFFFFF},
    {"sub.sat.s32 %r0, -2, 0x7FFFFFFF", 0x80000000},
    {"add.s16x2 %r0, 0x0001FFFF, 0x00020002", 0x00030001},
    {"mul.hi.s32 %r0, -2, 3", 0xFFFFFFFF},
    {"mul.hi.u32 %r0, -2, 3", 2},
    {"mul.hi.u64 %d0, -1, -1", 0xFFFFFFFFFFFFFFFE},
    {"mul.hi.s64 %d0, 1 << 63, 1 << 63", 0x4000000000000000},
    {"mul.wide.s16 %r0, -3, 1000", 0xFFFFF448},
    {"mad.wide.u32 %d0, -1, 2, 5", 0x200000003},
    {"mad.hi.sat.s32 %r0, 1 << 30, 1 << 30, 0x7FFFFFF0", 0x7FFFFFFF},
    {"mul24.lo.s32 %r0, 0x55FFFFFF, 5", 0xFFFFFFFB},
    {"mad24.hi.u32 %r0, 0x800000, 0x800000, 1", 0x40000001},
    {"sad.s32 %r0, -3, 4, 10", 17},
    {"div.s32 %r0, -7, 2", 0xFFFFFFFD},
    {"rem.s32 %r0, -7, 2", 0xFFFFFFFF},
    {"div.u32 %r0, 7, 0", 0xFFFFFFFF},
    {"div.s64 %d0, 1 << 63, -1", 0x8000000000000000},
    {"rem.s64 %d0, 1 << 63, -1", 0},
    {"abs.s16 %h0, -5", 5},
    {"min.s16 %h0, -1, 1", 0xFFFF},
    {"max.u64 %d0, -1, 1", UINT64_MAX},
    {"min.relu.s32 %r0, -1, 1", 0},
    {"max.s16x2.relu %r0, 0xFFFE0001, 0xFFFF8000", 0x00000001},
    {"min.u16x2 %r0, 0xFFFE0001, 0x00038000", 0x00030001},
    {"dp4a.s32.u32 %r0, 0xFF020304, 0xFF010101, 300", 54},
    {"dp2a.hi.u32.s32 %r0, 0x00020003, 0xFF050000, 0", 13},
    {"add.cc.u32 %r1, -1, 1; addc.cc.u32 %r1, -1, 0; addc.u32 %r0, 5, 0", 6},
    {"sub.cc.u64 %d1, 0, 1; subc.u64 %d0, 5, 0", 4},
    {"sub.cc.u32 %r1, 1, 1; subc.u32 %r0, 5, 0", 5},
    {"mad.lo.cc.u32 %r1, -1, -1, -1; madc.hi.u32 %r0, -1, -1, 0", 0xFFFFFFFF},
};

static const example bits[] = {
    {"shl.b32 %r0, 1, 32", 0},
    {"shl.b64 %d0, 1, 64", 0},
    {"shr.s16 %h0, 0x8000, 99", 0xFFFF},
    {"shr.b64 %d0, -1, 63", 1},
    {"shf.l.wrap.b32 %r0, 0xAB000000, 0x00123456, 40", 0x123456AB},
    {"shf.r.clamp.b32 %r0, 1, 2, 40", 2},
    {"cnot.b32 %r0, 0", 1},
    {"not.pred %p0, 0", 1},
    {"lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x1A", 0x1A},
    {"lop3.or.b32 _|%p0, 1, 2, 4, 0x80, 1", 1},
    {"popc.b64 %r0, -2", 63},
    {"clz.b32 %r0, 0", 32},
    {"clz.b64 %r0, 256", 55},
    {"bfind.s32 %r0, -1", 0xFFFFFFFF},
    {"bfind.s32 %r0, -9", 3},
    {"bfind.shiftamt.u64 %r0, 1", 63},
    {"fns.b32 %r0, 0xAAAAAAAA, 3, 1", 3},
    {"fns.b32 %r0, 0xAAAAAAAA, 2, -1", 1},
    {"fns.b32 %r0, 0xAAAAAAAA, 2, 0", 0xFFFFFFFF},
    {"brev.b32 %r0, 6", 0x60000000},
    {"bfe.s32 %r0, 0xF00, 8, 4", 0xFFFFFFFF},
    {"bfe.s32 %r0, 0x80000000, 40, 4", 0xFFFFFFFF},
    {"bfe.u32 %r0, 0xF0000000, 28, 9", 15},
    {"bfe.s64 %d0, -1, 3, 0", 0},
    {"bfi.b32 %r0, 0xFF, 1, 28, 8", 0xF0000001},
    {"bfe.u32 %r0, 0xABCD, 0x104, 0x108", 0xBC},
    {"bfe.u64 %d0, 0xABCD, 0x104, 8", 0},
    {"bfe.u64 %d0, 0xABCD, 4, 0x100", 0xABC},
    {"bfe.s64 %d0, 1 << 63, -1, -1", UINT64_MAX},
    {"bfi.b32 %r0, 0xABC, 1, 0x104, 0x108", 0xBC1},
    {"bfi.b64 %d0, 0xABC, 1, 0x104, 8", 1},
    {"bfi.b64 %d0, 0xABC, 1, 4, 0x100", 0xABC1},
    {"bmsk.wrap.b32 %r0, 33, 2", 6},
    {"bmsk.clamp.b32 %r0, 4, 99", 0xFFFFFFF0},
    {"szext.wrap.s32 %r0, 0x18, 36", 0xFFFFFFF8},
    {"szext.clamp.u32 %r0, -1, 36", 0xFFFFFFFF},
    {"prmt.b32 %r0, 0x33221180, 0x77665544, 0x8740", 0xFF774480},
    {"prmt.b32.f4e %r0, 0x33221100, 0x77665544, 1", 0x44332211},
    {"prmt.b32.b4e %r0, 0x33221100, 0x77665544, 1", 0x66770011},
    {"prmt.b32.ecl %r0, 0x33221100, 0, 2", 0x33222222},
    {"prmt.b32.rc16 %r0, 0x33221100, 0, 1", 0x33223322},
    {"mov.b64 %d0, {1, 2, 3, 4}", 0x0004000300020001},
    {"mov.b32 {_, %h0}, 0x12345678", 0x1234},
    {".reg .b128 all; mov.b128 all, {1, 2, 3, 4}; mov.b128 {%d0, _}, all", 0x200000001},
    {".reg .b128 all; mov.b128 all, {1, 2, -3, 4}; mov.b128 {_, %d0}, all", 0x4FFFFFFFD},
    {".reg .b128 all; mov.b128 all, {5 << 32, 6}; mov.b128 {_, %r0, _, _}, all", 5},
    {".reg .b128 all; mov.b128 all, {5, 7 << 32 | 6}; mov.b128 {%r1, _, %r0, %r2}, all", 6},
};

static const example comparisons[] = {
    {"testp.finite.f32 %p0, 0f7F800000", 0},
    {"testp.finite.f64 %p0, 1.5", 1},
    {"testp.number.f32 %p0, 0f7F800000", 1},
    {"testp.notanumber.f32 %p0, 0f7FC00000", 1},
    {"setp.lt.s32 %p0, -1, 0", 1},
    {"setp.lo.u32 %p0, -1, 0", 0},
    {"setp.ne.f32 %p0, 0f7FC00000, 1.0", 0},
    {"setp.neu.f64 %p0, 0d7FF8000000000000, 1.0", 1},
    {"setp.eq.ftz.f32 %p0, 0f00000001, 0f80000000", 1},
    {"setp.eq.u32 %p2, 0, 1; setp.gt.and.s16 %p1|%p0, 1, 2, !%p2", 1},
    {"setp.lt.f16x2 %p1|%p0, 0x3C004000, 0x40003C00", 1},
    {"set.le.f32.s32 %r0, 1, 1", 0x3F800000},
    {"set.gt.u32.f64 %r0, 2.0, 1.0", 0xFFFFFFFF},
    {"set.lt.f16x2.f16x2 %r0, 0x3C004000, 0x40003C00", 0x3C000000},
    {"set.gt.u32.bf16x2 %r0, 0x3F804000, 0x40003F80", 0x0000FFFF},
    {"slct.u32.f32 %r0, 1, 2, 0f80000000", 1},
    {"slct.u32.s32 %r0, 1, 2, -1", 2},
    {"testp.normal.f32 %p0, 0.0", 1},
    {"testp.subnormal.f64 %p0, 0d0000000000000001", 1},
    {"testp.infinite.f32 %p0, 0fFF800000", 1},
};

static const example reals[] = {
    {"min.f32 %r0, 2.0, 3.0, 1.0", 0x3F800000},
    {"max.f32 %r0, 1.0, 0f7FC00000, 2.0", 0x40000000},
    {"add.f32 %r0, 0f7F800000, 0fFF800000", 0x7FFFFFFF},
    {"add.f64 %d0, 0d7FF0000000000000, 0dFFF0000000000000", 0xFFF8000000000000},
    {"mul.f64 %d0, 1.0, 0d7FF0000000000123", 0x7FF8000000000123},
    {"sub.rm.f32 %r0, 1.0, 1.0", 0x80000000},
    {"add.sat.f32 %r0, 0f7FC00000, 1.0", 0},
    {"mul.sat.f32 %r0, 3.0, 0.5", 0x3F800000},
    {"mul.ftz.f32 %r0, 0f80800000, 0.5", 0x80000000},
    {"mul.f32 %r0, 0f80800000, 0.5", 0x80400000},
    {"mul.f32 %r0, 0f80FFFFFF, 0.5", 0x80800000},
    {"mul.ftz.f32 %r0, 0f80FFFFFF, 0.5", 0x80000000},
    {"mul.ftz.f32 %r0, 0f81000000, 0.5", 0x80800000},
    {"mul.ftz.sat.f32 %r0, 0f00FFFFFF, 0.5", 0},
    {"mul.rp.ftz.f32 %r0, 0f00800001, 0f3F7FFFFE", 0x00800000},
    {"div.rn.f32 %r0, 0f00FFFFFF, -2.0", 0x80800000},
    {"div.rn.ftz.f32 %r0, 0f00FFFFFF, -2.0", 0x80000000},
    {"div.rn.ftz.f32 %r0, 0f01000000, -2.0", 0x80800000},
    {"div.rm.ftz.f32 %r0, 0f00FFFFFF, -2.0", 0x80000000},
    {"div.approx.ftz.f32 %r0, 0f00FFFFFF, 2.0", 0},
    {"rcp.rp.f32 %r0, 0f7E800001", 0x00800000},
    {"rcp.rp.ftz.f32 %r0, 0f7E800001", 0},
    {"mul.rz.f32 %r0, 0f7F000000, 4.0", 0x7F7FFFFF},
    {"mad.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000},
    {"div.approx.f32 %r0, 0f7F000000, 0f7F000000", 0},
    {"div.full.f32 %r0, 0f7F000000, 0f7F000000", 0x3F800000},
    {"rcp.approx.ftz.f64 %d0, 3.0", 0x3FD5555500000000},
    {"rsqrt.approx.f32 %r0, 0f80000000", 0xFF800000},
    {"lg2.approx.f32 %r0, 8.0", 0x40400000},
    {"ex2.approx.ftz.f32 %r0, -130.0", 0},
    {"ex2.approx.f16x2 %r0, 0x4000FC00", 0x44000000},
    {"cos.approx.f32 %r0, 0.0", 0x3F800000},
    {"sin.approx.f32 %r0, 0f7F800000", 0x7FFFFFFF},
    {"tanh.approx.bf16 %h0, 0xFF80", 0xBF80},
    {"min.f32 %r0, 0.0, 0f80000000", 0x80000000},
    {"max.f64 %d0, 0d8000000000000000, 0.0", 0},
    {"max.f32 %r0, 0f7FC00000, -1.0", 0xBF800000},
    {"max.NaN.f32 %r0, 0f7FC00000, -1.0", 0x7FFFFFFF},
    {"max.xorsign.abs.f32 %r0, 1.0, -2.0", 0xC0000000},
    {"copysign.f32 %r0, -1.0, 2.0", 0xC0000000},
    {"abs.f64 %d0, 0dFFF0000000000123", 0xFFF0000000000123},
    {"neg.f16x2 %r0, 0x3C008000", 0xBC000000},
    {"add.f16 %h0, 0x7BFF, 0x4C00", 0x7C00},
    {"add.f16 %h0, 0x3C00, 0x1000", 0x3C00},
    {"mul.bf16x2 %r0, 0x40007F80, 0x40400000", 0x40C07FFF},
    {"fma.rn.relu.f16 %h0, 0x3C00, 0xC000, 0x3C00", 0},
    {"fma.rn.f16 %h0, 0x3C01, 0x3C01, 0xBC02", 0x0010},
};

static const example conversions[] = {
    {"cvt.s32.s8 %r0, 0x80", 0xFFFFFF80},
    {"cvt.s8.u32 %r0, 0x180", 0xFFFFFF80},
    {"cvt.u64.s16 %d0, -2", 0xFFFFFFFFFFFFFFFE},
    {"cvt.sat.u8.s32 %h0, -5", 0},
    {"cvt.sat.s64.u64 %d0, -1", INT64_MAX},
    {"cvt.rz.f32.u32 %r0, -1", 0x4F7FFFFF},
    {"cvt.rn.f32.u64 %r0, -1", 0x5F800000},
    {"cvt.rn.f16.s32 %h0, -70000", 0xFC00},
    {"cvt.rni.s32.f32 %r0, 2.5", 2},
    {"cvt.rmi.s32.f64 %r0, -0.5", 0xFFFFFFFF},
    {"cvt.rpi.ftz.s32.f32 %r0, 0f00000001", 0},
    {"cvt.rzi.u16.f32 %h0, 1e9", 0xFFFF},
    {"cvt.rzi.s64.f32 %d0, -1e30", 0x8000000000000000},
    {"cvt.rzi.s32.f32 %r0, 0f7FC00000", 0},
    {"cvt.rzi.s32.f64 %r0, 0d7FF8000000000000", 0x80000000},
    {"cvt.rni.f32.f32 %r0, -0.25", 0x80000000},
    {"cvt.sat.f32.f32 %r0, -0.25", 0},
    {"cvt.f64.f32 %d0, 0f00000001", 0x36A0000000000000},
    {"cvt.rn.f16.f32 %h0, 0f7FC00000", 0x7FFF},
    {"cvt.rp.ftz.f16.f32 %h0, 0f00000001", 1},
    {"cvt.rm.ftz.f16.f32 %h0, 0f807FFFFF", 0x8001},
    {"cvt.ftz.f64.f32 %d0, 0f80000001", 0x8000000000000000},
    {"cvt.rn.f16.f64 %h0, 0d3FF0020000000001", 0x3C01},
    {"cvt.rn.satfinite.f16.f32 %h0, 0fFF800000", 0xFBFF},
    {"cvt.rn.bf16.f32 %h0, 0f3F818000", 0x3F82},
    {"cvt.f32.bf16 %r0, 0xC049", 0xC0490000},
    {"cvt.rn.relu.f16x2.f32 %r0, 2.0, -1.0", 0x40000000},
    {"cvt.rna.tf32.f32 %r0, 0f3F801000", 0x3F802000},
    {"cvt.rn.satfinite.e4m3x2.f32 %h0, 1e6, -1.0", 0x7EB8},
    {"cvt.rn.satfinite.e5m2x2.f16x2 %h0, 0x7C007FFF", 0x7B7F},
    {"cvt.rn.f16x2.e4m3x2 %r0, 0x7E01", 0x5F001800},
    {"cvt.pack.sat.s16.s32 %r0, -99999, 5", 0x80000005},
    {"cvt.pack.sat.u8.s32.b32 %r0, 300, -1, 0x1234", 0x1234FF00},
};

#define SOURCES "mov.b32 %r1, 0x80FF0102; mov.b32 %r2, 0x7F0103FE; mov.b32 %r3, 100; "

static const example video[] = {
    {"vabsdiff.s32.s32.s32 %r0, -3, 4", 7},
    {"vmin.s32.s32.s32 %r0, -3, 4", 0xFFFFFFFD},
    {"vmax.u32.u32.u32 %r0, -3, 4", 0xFFFFFFFD},
    {"vset.s32.s32.lt %r0, -3, 4", 1},
    {"vmin4.u32.u32.u32 %r0, 0x01FF0380, 0x0200047F, 0", 0x0100037F},
    {SOURCES "vadd4.u32.u32.u32.sat %r0, %r1, %r2, %r3", 0xFFFF04FF},
    {SOURCES "vabsdiff4.u32.u32.u32.add %r0, %r1, %r2, %r3", 100 + 1 + 254 + 2 + 252},
    {SOURCES "vmax2.s32.s32.s32 %r0.h1, %r1, %r2, %r3", 0x7F010064},
    {SOURCES "vavrg4.s32.s32.s32 %r0, %r1, %r2, %r3", 0xFF000200},
    {SOURCES "vset4.s32.s32.lt %r0, %r1, %r2.b4444, %r3", 0x01000000},
    {SOURCES "vsub.s32.s32.u32.add %r0, %r1.b2, %r2.b1, %r3", 96},
    {SOURCES "vadd.u32.u32.u32.sat %r0.b1, %r1.b2, %r2.b1, %r3", 0xFF64},
    {SOURCES "vshr.s32.s32.u32.clamp %r0, %r1, %r3", 0xFFFFFFFF},
    {SOURCES "vmad.s32.u32.u32 %r0, -%r1.b0, %r2.b1, %r3", 94},
};

static const example constants[] = {
    {"mov.u32 %r0, (0 || 2) + 2 * (1 && 0) + 4 * (3 && 1)", 5},
    {"mov.u32 %r0, (6 ^ 3) + 16 * !0 + 32 * !5", 21},
    {"mov.u32 %r0, (17 % 5)", 2},
    {"mov.u32 %r0, (1.5 < 2.5) + 2 * (1.5 == 2.5)", 1},
    {"mov.u32 %r0, 017 + 0b11 + 0x10U + WARP_SZ", 66},
    {"mov.u32 %r0, 1 + 2 * 3 << 1 | 1", 15},
    {"mov.s32 %r0, -8 / 2 < 0 ? ~0 & 0xF : 1", 15},
    {"mov.u64 %d0, (.u64)-8 >> 60", 15},
    {"mov.u64 %d0, -8 >> 60", UINT64_MAX},
    {"mov.f32 %r0, .5 + 1e+0", 0x3FC00000},
    {"mov.f64 %d0, -0f3F800000", 0xBFF0000000000000},
    {"mov.f32 %r0, 0d3FF8000000000000", 0x3FC00000},
    {"mov.b32 %r0, 0f7F800001", 0x7F800001},
};

static const example atomics[] = {
    {"st.u32 [%in], 5; atom.inc.u32 _, [%in], 5; ld.u32 %r0, [%in]", 0},
    {"st.u32 [%in], 0; red.global.dec.u32 [%in], 9; ld.u32 %r0, [%in]", 9},
    {"st.u64 [%in], 3; atom.min.s64 %d1, [%in], -1; atom.exch.b64 %d0, [%in], 0", UINT64_MAX},
    {"st.u16 [%in], 3; atom.cas.b16 %h1, [%in], 4, 7; atom.cas.b16 %h0, [%in], 3, 7", 3},
    {"st.u32 [%in], 1; red.add.f32 [%in], 0f00000001; ld.u32 %r0, [%in]", 0},
    {".shared .b32 s; st.u32 [s], 1; red.add.f32 [s], 0f00000001; ld.u32 %r0, [s]", 2},
    {"st.u32 [%in], 0x3C00; red.add.noftz.f16x2 [%in], 0x3C003C00; ld.u32 %r0, [%in]", 0x3C004000},
    {"st.u8 [%in], 0x1FE; ld.relaxed.gpu.global.s8 %d0, [%in]", 0xFFFFFFFFFFFFFFFE},
};

static bool holds(example item) {
    const char *store = strstr(item.code, "%p0")   ? "@%p0 st.u8 [%out], 1"
                        : strstr(item.code, "%h0") ? "st.u16 [%out], %h0"
                        : strstr(item.code, "%r0") ? "st.u32 [%out], %r0"
                                                   : "st.u64 [%out], %d0";
    char body[512];
    snprintf(body, sizeof body, "%s; %s;", item.code, store);
    CHECK(ptx_run("", body, ptx_threads(1)) == GM_PTX_FINISHED);
    if (ptx.out.longs[0] != item.expected) {
        fprintf(stderr, "%s: 0x%" PRIX64 ", not 0x%" PRIX64 "\n", item.code, ptx.out.longs[0],
                item.expected);
    }
    return ptx.out.longs[0] == item.expected;
}

static size_t failures(const example *examples, size_t count) {
    size_t failed = 0;
    for (size_t i = 0; i < count; i++) {
        failed += !holds(examples[i]);
    }
    return failed;
}

int main(void) {
    size_t failed = failures(integers, GM_COUNT(integers));
    failed += failures(bits, GM_COUNT(bits));
    failed += failures(comparisons, GM_COUNT(comparisons));
    failed += failures(reals, GM_COUNT(reals));
    failed += failures(conversions, GM_COUNT(conversions));
    failed += failures(video, GM_COUNT(video));
    failed += failures(constants, GM_COUNT(constants));
    failed += failures(atomics, GM_COUNT(atomics));
    CHECK(failed == 0);
    return 0;
}
