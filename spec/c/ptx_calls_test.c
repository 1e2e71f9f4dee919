/* Calls, indirect branches, scopes, printf and assert. */
#include <string.h>

#include "ptx_harness.h"

static void recursion_goes_to_each_lanes_own_depth(void) {
    CHECK(ptx_run(".func (.reg .u32 y) sum(.reg .u32 n) { .local .u32 kept; .reg .pred p;"
                  "mov.u32 y, 0; setp.eq.u32 p, n, 0; @p ret; st.local.u32 [kept], n;"
                  "sub.u32 n, n, 1; call (y), sum, (n); ld.local.u32 n, [kept]; add.u32 y, y, n; }",
                  "call (%r0), sum, (%t); activemask.b32 %r1; and.b32 %r0, %r0, %r1; st.u32 "
                  "[%mine], %r0;",
                  ptx_threads(64)) == GM_PTX_FINISHED);
    for (uint32_t i = 0; i < 64; i++) {
        CHECK(ptx.out.words[i] == i * (i + 1) / 2);
    }
    CHECK(ptx_run(".func deep() { call deep; }", "call deep;", ptx_threads(64)) ==
          GM_PTX_STACK_OVERFLOW);
}

static void structs_vectors_and_constants_pass(void) {
    CHECK(ptx_run(
              ".func (.reg .v2 .f32 v) pick(.param .align 4 .b8 s[12], .reg .f32 x) { .reg .b64 a;"
              "mov.u64 a, s; ld.local.f32 v.y, [a+8]; mov.f32 v.x, x; mov.v2.f32 v, {v.g, v.r}; }",
              ".reg .v2 .f32 got; .param .align 4 .b8 s[12]; st.param.f32 [s+8], 2.0;"
              "call (got), pick, (s, 1.0); st.v2.f32 [%out], got;",
              ptx_threads(1)) == GM_PTX_FINISHED);
    CHECK(ptx.out.words[0] == 0x40000000 && ptx.out.words[1] == 0x3F800000);
}

static void lanes_call_different_functions(void) {
    const char *functions = ".func (.reg .u32 y) twice(.reg .u32 x);"
                            ".func (.reg .u32 y) next(.reg .u32 x) { add.u32 y, x, 1; }"
                            ".func other() {} .global .u64 table[] = {twice, next, other, 8};"
                            ".func (.reg .u32 y) twice(.reg .u32 x) { add.u32 y, x, x; }";
    const char *body =
        "shape: .callprototype (.reg .u32 _) _ (.reg .u32 _);"
        "ld.global.u64 %d0, table[%t]; call (%r0), %d0, (10), shape; st.u32 [%mine], %r0;";
    CHECK(ptx_run(functions, body, ptx_threads(2)) == GM_PTX_FINISHED);
    CHECK(ptx.out.words[0] == 20 && ptx.out.words[1] == 11);
    CHECK(ptx_run(functions, body, ptx_threads(3)) == GM_PTX_ILLEGAL_INSTRUCTION);
    CHECK(ptx_run("", "shape: .callprototype _ (); call %in, shape;", ptx_threads(1)) ==
          GM_PTX_INVALID_PC);
}

static void lanes_branch_by_index(void) {
    const char *body = "ways: .branchtargets L<2>, L0; brx.idx %t, ways;"
                       "L0: st.u32 [%mine], 7; ret; L1: st.u32 [%mine], 8;";
    CHECK(ptx_run("", body, ptx_threads(3)) == GM_PTX_FINISHED);
    CHECK(ptx.out.words[0] == 7 && ptx.out.words[1] == 8 && ptx.out.words[2] == 7);
    CHECK(ptx_run("", body, ptx_threads(4)) == GM_PTX_INVALID_PC);
}

static void inner_names_hide_outer_ones(void) {
    CHECK(
        ptx_run("",
                "mov.u32 %r1, 1; mov.u32 %r5, 2;"
                "{ .reg .u32 %r<2>; mov.u32 %r1, 50; bra over; trap; over: add.u32 %r5, %r5, %r1; }"
                "{ bra over; trap; } over: add.u32 %r5, %r5, %r1; st.u32 [%out], %r5;",
                ptx_threads(1)) == GM_PTX_FINISHED);
    CHECK(ptx.out.words[0] == 53);
}

static void prints(const char *format, const char *expected) {
    snprintf((char *)ptx.in.bytes, 256, "%s", format);
    memcpy(ptx.in.bytes + 256, "word", 5);
    const uint64_t arguments[] = {(uint32_t)-3 | UINT64_C(65) << 32, 0x3FF8000000000000,
                                  PTX_IN + 256};
    memcpy(ptx.in.bytes + 512, arguments, sizeof arguments);
    CHECK(ptx_run(".extern .func (.param .b32 n) vprintf(.param .b64 f, .param .b64 a);",
                  "add.u64 %d0, %in, 512; call (%r0), vprintf, (%in, %d0);",
                  ptx_threads(1)) == GM_PTX_FINISHED);
    CHECK(ptx_says(ptx.printed, expected) && strlen(ptx.printed) == strlen(expected));
}

static void printf_formats_as_c_does(void) {
    prints("%04d %c %.2f [%-6.3s] 100%%\n", "-003 A 1.50 [wor   ] 100%\n");
    prints("%hhu %llx", "253 3ff8000000000000");
    prints("[%*d]", "[65 ]");
    prints("%n %1$s %", "%n %1$s %");
}

static void a_failed_assertion_is_quoted(void) {
    memcpy(ptx.in.bytes, "n > 0", 6);
    CHECK(ptx_run(".extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, "
                  ".param .b64 d, .param .b64 e);",
                  "setp.eq.u32 %p0, %t, 9; @%p0 call __assertfail, (%in, %in+4, 12, %in+5, 1);",
                  ptx_threads(32)) == GM_PTX_ASSERT);
    CHECK(ptx_says(ptx.outcome.message,
                   "thread (9,0,0), PTX line 6: the assertion `n > 0` failed at 0:12"));
}

static void aliases_and_addresses_reach_their_function(void) {
    const char *functions = ".func (.reg .u32 y) next(.reg .u32 x) { add.u32 y, x, 1; }"
                            ".func (.reg .u32 y) again(.reg .u32 x); .alias again, next;"
                            ".section .debug_str { .b8 0 }";
    CHECK(ptx_run(functions,
                  "shape: .callprototype (.reg .u32 _) _ (.reg .u32 _); call (%r0), again, (40);"
                  "mov.u64 %d0, next; call (%r1), %d0, (%r0), shape; st.u32 [%out], %r1;",
                  ptx_threads(1)) == GM_PTX_FINISHED);
    CHECK(ptx.out.words[0] == 42);
}

int main(void) {
    aliases_and_addresses_reach_their_function();
    recursion_goes_to_each_lanes_own_depth();
    structs_vectors_and_constants_pass();
    lanes_call_different_functions();
    lanes_branch_by_index();
    inner_names_hide_outer_ones();
    printf_formats_as_c_does();
    a_failed_assertion_is_quoted();
    return 0;
}
