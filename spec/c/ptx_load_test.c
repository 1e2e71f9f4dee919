/* What the loaders report, and what they refuse. */
#include <string.h>

#include "base/size.h"
#include "ptx_harness.h"

static void is_refused(const char *source, const char *reason) {
    gm_ptx_module *module;
    gm_error error;
    CHECK(gm_ptx_load(gm_text_of(source), &module, &error) == GM_COMPILE);
    CHECK(ptx_says(error.message, reason));
}

static void bad_statements_are_refused_by_line(void) {
    static const char *const cases[][2] = {
        {"\nwgmma.fence.sync.aligned;", "line 7: the instruction 'wgmma.fence."},
        {"wmma.load.a.sync.aligned.row.m16n16k16.f16 {%r0}, [%in];", "must be a vector"},
        {"mma.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32 %r0, %r0, %r0, %r0;", "is unknown"},
        {"tex.2d.v4.f32.f32 {%r0, %r1, %r2, %r3}, [%d0, {%r0, %r1}];",
         "line 6: the instruction 'tex.2d.v4.f32.f32'"},
        {"add.sat.u32 %r0, %r0, 1;", "'add.sat.u32' is unknown"},
        {"cvt.f32.s32 %r0, %r0;", "'cvt.f32.s32' is unknown"},
        {"add.u32 %r0, %r0;", "too few operands in 'add.u32'"},
        {"add.u32 %r0, %r0, %d0;", "operand 3 is a register of the wrong size"},
        {"add.u32 1, %r0, %r0;", "operand 1 must be a register"},
        {"add.u32 %r0, %r0, 1.5;", "must be an integer"},
        {"mov.u32 %r10, 0;", "'%r10' is not declared"},
        {"ld.v2.u32 {%r0, %r1, %r2}, [%in];", "must be a vector"},
        {".shared .u32 s; ld.global.u32 %r0, [s];", "a variable of another space"},
        {"@%r0 ret;", "expected a predicate register"},
        {"bra inner;\n{ inner: ret; }", "line 6: there is no label 'inner'"},
        {"a: a: ret;", "'a' is declared twice"},
        {"mov.u32 %r0, 1 / 0;", "divided by zero"},
        {"mov.u64 %d0, 18446744073709551616;", "is no number"},
        {"mov.u32 %r0, 0 ret;", "expected ',' or ';', not 'ret'"},
        {"/* ret;", "not '/*'"},
        {".local .b8 big[524289];", "local memory is limited to 512 KiB"},
    };
    for (size_t i = 0; i < GM_COUNT(cases); i++) {
        is_refused(ptx_wrap("", cases[i][0]), cases[i][1]);
    }
}

static void bad_modules_are_refused(void) {
    is_refused("", "line 1: expected '.version'");
    is_refused(".version 6.0\n.target sm_30\n.address_size 32", "line 3: only '.address_size 64'");
    is_refused(ptx_wrap(".global .u8 a[2] = {1, 2, 3};", ""), "too many initializers");
    is_refused(ptx_wrap(".global .u8 a[1 << 30][1 << 30][16];", ""), "an array is over 64 GiB");
    is_refused(ptx_wrap(".const .u8 a[65537];", ""), "constant memory is limited");
    is_refused(ptx_wrap(".global .texref image;", ""), "'.texref' is not supported");
    is_refused(ptx_wrap(".extern .func other(.param .b64 p);", "call other, (%in);"),
               "line 6: the external function 'other'");
    is_refused(ptx_wrap(".func f() {} .func f() {}", ""), "'f' is defined twice");
    is_refused(ptx_wrap(".global .align 3 .u8 a;", ""), "a power of two");
    is_refused(ptx_wrap(".entry big(.param .b8 p[32765]) {}", ""), "limited to 32764 bytes");
    is_refused(ptx_wrap(".entry other() {}", "call other;"), "'other' cannot be called");
    is_refused(ptx_wrap(".func f(.reg .u32 x) {}", "call f;"), "does not match");
}

static void deep_nesting_is_refused(void) {
    static char source[100000];
    const char *const openings[] = {PTX_PREAMBLE ".entry k() {", PTX_PREAMBLE ".global .u8 a = (",
                                    PTX_PREAMBLE ".global .u8 a = -"};
    for (size_t i = 0; i < GM_COUNT(openings); i++) {
        size_t length = strlen(openings[i]);
        memset(source, openings[i][length - 1], sizeof source - 1);
        memcpy(source, openings[i], length);
        is_refused(source, "more than 64 deep");
    }
}

static void every_prefix_loads_or_is_refused(void) {
    const char *source = ptx_wrap(".global .u8 a[] = {1, 0xFF(a)}; .file 1 \"a\\\"\"",
                                  "/* */ @!%p0 st.v2.f32 [a+-8], {1e-3, 0f00000000};");
    for (size_t length = 1; length <= strlen(source); length++) {
        char *prefix = malloc(length); /* no NUL after it, for a sanitizer's sake */
        CHECK(prefix != NULL);
        memcpy(prefix, source, length);
        gm_ptx_module *module;
        gm_error error;
        gm_kind kind = gm_ptx_load((gm_text){prefix, length}, &module, &error);
        CHECK(kind == GM_OK || (kind == GM_COMPILE && length < strlen(source)));
        gm_ptx_free(module);
        free(prefix);
    }
}

static void signatures_load_whatever_the_bodies_hold(void) {
    const char *source =
        ".version 9.0\n.target sm_120a, debug\n.global .texref t = {width = 4};"
        ".func f() { \"}\" /* } */ }"
        ".visible .entry k(.param .u8 a, .param .u64 .ptr.global.align 16 b, .param .f32 c,"
        ".param .align 16 .b8 d[20]) .maxntid 16, 4 .explicitcluster { { wgmma.fence; } }"
        ".entry j .reqntid 32, 2 { }";
    gm_ptx_module *module;
    gm_error error;
    CHECK(gm_ptx_load_signatures(gm_text_of(source), &module, &error) == GM_OK);
    CHECK(gm_ptx_target(module) == 120 && gm_ptx_kernel_count(module) == 2);
    const gm_ptx_kernel *kernel = gm_ptx_kernel_at(module, 0);
    const gm_ptx_parameter *parameters = kernel->parameters;
    CHECK(strcmp(kernel->name, "k") == 0 && kernel->most_threads == 64);
    CHECK(kernel->parameter_count == 4 && kernel->parameter_bytes == 52);
    CHECK(parameters[1].offset == 8 && parameters[1].type_class == GM_PTX_INTEGER);
    CHECK(strcmp(parameters[2].type, "f32") == 0 && parameters[2].type_class == GM_PTX_FLOAT);
    CHECK(parameters[3].offset == 32 && parameters[3].bytes == 20);
    const uint32_t *block = gm_ptx_kernel_at(module, 1)->required_block;
    CHECK(block[0] == 32 && block[1] == 2 && block[2] == 1);
    gm_ptx_free(module);
}

static void a_kernel_has_the_shared_memory_that_it_can_reach(void) {
    const char *source =
        PTX_PREAMBLE ".shared .u8 a[100]; .shared .u64 b[10];"
                     ".func f() { st.shared.u64 [b], 0; }"
                     ".entry both() { st.shared.u8 [a], 0; call f; } .entry one() { call f; }";
    gm_ptx_module *module;
    gm_error error;
    CHECK(gm_ptx_load(gm_text_of(source), &module, &error) == GM_OK);
    CHECK(gm_ptx_kernel_at(module, 0)->shared_bytes == 184);
    CHECK(gm_ptx_kernel_at(module, 1)->shared_bytes == 80);
    gm_ptx_free(module);
}

int main(void) {
    bad_statements_are_refused_by_line();
    bad_modules_are_refused();
    deep_nesting_is_refused();
    every_prefix_loads_or_is_refused();
    signatures_load_whatever_the_bodies_hold();
    a_kernel_has_the_shared_memory_that_it_can_reach();
    return 0;
}
