/* The address spaces, their faults, and what `touch` is told. */
#include <string.h>

#include "base/size.h"
#include "ptx_harness.h"

#define VARIABLES                                                                                  \
    ".shared .align 16 .u32 tile[8]; .extern .shared .u32 spare[]; .const .u32 fixed[] = {7, 8, "  \
    "9};"

static void finishes(const char *declarations, const char *body, ptx_shape shape) {
    ptx_run(declarations, body, shape);
    CHECK(ptx.outcome.ending == GM_PTX_FINISHED || !ptx_says(ptx.outcome.message, "no fault"));
}

static void one_generic_load_reaches_every_space(void) {
    ptx.in.words[0] = 4;
    finishes(
        VARIABLES,
        ".local .u32 own; .local .u64 places[5]; st.local.u32 [own], 5; st.shared.u32 [spare+4], 6;"
        "st.local.u64 places[0], %in; cvta.local.u64 %d0, own; st.local.u64 places[1], %d0;"
        "cvta.shared.u64 %d0, spare+4; st.u64 places[2], %d0; mov.u64 %d0, fixed;"
        "cvta.const.u64 %d0, %d0; st.u64 [places+24], %d0; cvta.param.u64 %d0, in;"
        "st.u64 places[4], %d0; ld.local.u64 %d1, places[%t]; ld.u32 %r0, [%d1];"
        "isspacep.shared %p0, %d1; @%p0 add.u32 %r0, %r0, 100; st.u32 [%mine], %r0;",
        (ptx_shape){.block = {5}, .shared_bytes = 8});
    const uint32_t expected[] = {4, 5, 106, 7, (uint32_t)PTX_IN};
    CHECK(memcmp(ptx.out.words, expected, sizeof expected) == 0);
}

static void initializers_hold_values_and_addresses(void) {
    finishes(".global .s16 grid[2][3] = {{1}, {-2, 3}}; .const .u64 far = generic(grid) + 8;"
             ".global .u8 split[] = {0xFF(grid+6), 0xFF000000000000(grid)}; .global .f32 x = 1.5;",
             "ld.const.u64 %d0, [far]; ld.s16 %r0, [%d0]; ld.global.s16 %r1, grid[3];"
             "ld.global.u16 %r2, [split]; ld.global.f32 %r3, [x]; st.v4.u32 [%out], {%r0, %r1, "
             "%r2, %r3};",
             ptx_threads(1));
    const uint32_t expected[] = {3, (uint32_t)-2, 0x0406, 0x3FC00000};
    CHECK(memcmp(ptx.out.words, expected, sizeof expected) == 0);
}

static void an_asynchronous_copy_fills_with_zeros(void) {
    ptx.in.longs[0] = ptx.in.longs[1] = UINT64_MAX;
    finishes(VARIABLES,
             "cp.async.cg.shared.global [tile], [%in], 16, 9; cp.async.wait_all;"
             ".reg .b128 all; ld.shared.b128 all, [tile]; st.b128 [%out], all;",
             ptx_threads(1));
    CHECK(ptx.out.longs[0] == UINT64_MAX && ptx.out.longs[1] == 0xFF);
}

static void dynamic_shared_memory_may_be_declared_again(void) {
    finishes(VARIABLES ".extern .shared .align 128 .u32 spare[];",
             "st.shared.u32 [tile], 1; mov.u32 %r0, spare; st.u32 [%out], %r0;",
             (ptx_shape){.shared_bytes = 4});
    CHECK(ptx.out.words[0] == 128);
}

static void local_memory_starts_as_junk(void) {
    finishes("", ".local .u32 own; ld.local.u32 %r0, [own]; st.u32 [%mine], %r0;", ptx_threads(2));
    CHECK(ptx.out.words[0] != 0 && ptx.out.words[0] != ptx.out.words[1]);
}

static void neighbours_share_one_touch(void) {
    finishes("", "ld.u32 %r0, [%in]; setp.ne.u32 %p0, %t, 10; @%p0 st.u32 [%mine], %r0;",
             ptx_threads(32));
    CHECK(ptx.access_count == 3);
    CHECK(ptx.accesses[0].bytes == 4 && ptx.accesses[0].kind == GM_PTX_LOAD);
    CHECK(ptx.accesses[1].ptr == PTX_OUT && ptx.accesses[1].bytes == 40);
    CHECK(ptx.accesses[2].bytes == 84 && ptx.accesses[2].thread[0] == 11);
    CHECK(ptx.accesses[2].kind == GM_PTX_STORE && ptx.accesses[2].line == PTX_BODY_LINE);
}

static void faults_name_the_thread_and_the_cause(void) {
    static const struct {
        const char *body;
        gm_ptx_ending ending;
        const char *message;
    } faults[] = {
        {"st.u32 [16], 0;", GM_PTX_ILLEGAL_ADDRESS,
         "kernel 'test', block (0,0,0), thread (0,0,0), PTX line 6: a 4-byte store to 0x10, an "
         "illegal address"},
        {"ld.u32 %r0, [%mine + 3 * 262144 - 20];", GM_PTX_ILLEGAL_ADDRESS, "thread (5,0,0)"},
        {"ld.v2.u32 {%r0, %r1}, [%mine];", GM_PTX_MISALIGNED_ADDRESS, "thread (1,0,0)"},
        {"st.shared.u32 tile[%t], 0;", GM_PTX_ILLEGAL_ADDRESS, "thread (8,0,0)"},
        {"ld.shared.u32 %r0, [tile-4];", GM_PTX_ILLEGAL_ADDRESS, "shared offset 0xfffffffc"},
        {"ld.const.u32 %r0, fixed[%t];", GM_PTX_ILLEGAL_ADDRESS, "thread (3,0,0)"},
        {"ld.param.u32 %r0, [in+8];", GM_PTX_ILLEGAL_ADDRESS, "outside the 16 bytes"},
        {".local .u32 own; st.local.u32 [own+4096], 0;", GM_PTX_ILLEGAL_ADDRESS, "local offset"},
        {"st.u32 [fixed], 0;", GM_PTX_INVALID_ADDRESS_SPACE, "constant offset"},
        {".local .u32 own; red.add.u32 [own], 1;", GM_PTX_INVALID_ADDRESS_SPACE, "atomic"},
        {"bar.sync 16;", GM_PTX_ILLEGAL_INSTRUCTION, "barrier 16"},
        {".file 2 \"a.cu\" .loc 2 41 3 trap;", GM_PTX_TRAP, "PTX line 6 (a.cu:41)"},
    };
    for (size_t i = 0; i < GM_COUNT(faults); i++) {
        CHECK(ptx_run(VARIABLES, faults[i].body, ptx_threads(32)) == faults[i].ending);
        CHECK(ptx_says(ptx.outcome.message, faults[i].message));
    }
}

static void an_origin_is_given_only_when_certain(void) {
    static const struct {
        const char *body; /* leaves an address in %d0 */
        uint64_t origin;
    } cases[] = {
        {"cvta.to.global.u64 %d0, %mine; add.s64 %d0, 262144, %d0; sub.s64 %d0, %d0, 4;", PTX_OUT},
        {"add.s64 %d0, %in, 15; and.b64 %d0, %d0, -16;", PTX_IN},
        {"ld.u64 %d1, [%out]; add.s64 %d0, %in, %d1;", PTX_IN},
        {"selp.b64 %d0, %out, %mine, %p0;", PTX_OUT},
        {"{ .param .b64 a, b; st.param.b64 [a], %in; call (b), same, (a); ld.param.b64 %d0, [b]; }",
         PTX_IN},
        {"setp.lt.u32 %p0, %t, 2; selp.b64 %d0, %out, %in, %p0;", PTX_OUT},
        {"add.s64 %d1, %out, 262144; selp.b64 %d0, %d1, %in, 0;", PTX_IN},
        {"mov.b64 %d0, %in; @%p0 selp.b64 %d0, %out, 0, %p0; @!%p0 exit;", PTX_OUT},
        {"slct.b64.s32 %d0, %out, %in, %t;", PTX_OUT},
        {"slct.b64.f32 %d0, %out, %in, -1.0;", PTX_IN},
        {"neg.s32 %r0, %t; slct.b64.s32 %d0, %out, %in, %r0;", 0},
        {"selp.b64 %d0, %out, %in, %p0;", 0},
        {"mov.b64 %d0, %out; @%p0 mov.b64 %d0, %in;", 0},
        {"st.u64 [%out], %in; ld.u64 %d0, [%out];", 0},
        {"sub.s64 %d1, %in, %out; add.s64 %d0, %out, %d1;", 0},
        {"sub.s64 %d1, %in, %out; cvt.u32.u64 %r0, %d1; mad.wide.u32 %d0, %r0, 1, %out;", 0},
        {"sub.s64 %d1, %in, %out; st.u64 [%out], %d1; ld.u64 %d1, [%out]; add.s64 %d0, %out, %d1;",
         0},
        {"and.b64 %d0, %in, ~262144;", 0},
        {"ld.v2.u64 {%d1, %d2}, [%in]; sub.s64 %d1, %d1, %d2; add.s64 %d0, %out, %d1;", 0},
    };
    ptx.in.longs[0] = PTX_IN;
    ptx.in.longs[1] = PTX_OUT;
    for (size_t i = 0; i < GM_COUNT(cases); i++) {
        char body[256];
        snprintf(body, sizeof body, "setp.eq.u32 %%p0, %%t, 1; %s ld.u8 %%r0, [%%d0];",
                 cases[i].body);
        finishes(".func (.param .b64 y) same(.param .b64 x) "
                 "{ .reg .b64 v; ld.param.b64 v, [x]; st.param.b64 [y], v; }",
                 body, ptx_threads(2));
        CHECK(ptx.accesses[ptx.access_count - 1].origin == cases[i].origin);
    }
}

int main(void) {
    one_generic_load_reaches_every_space();
    initializers_hold_values_and_addresses();
    an_asynchronous_copy_fills_with_zeros();
    dynamic_shared_memory_may_be_declared_again();
    local_memory_starts_as_junk();
    neighbours_share_one_touch();
    faults_name_the_thread_and_the_cause();
    an_origin_is_given_only_when_certain();
    return 0;
}
