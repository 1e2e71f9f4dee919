#include "ptx_harness.h"

#include <string.h>

#include "base/size.h"

ptx_device ptx;

static uint8_t *touch(void *context, gm_ptx_access *access) {
    (void)context;
    ptx_buffer *buffers[] = {&ptx.out, &ptx.in, &ptx.variables};
    uint64_t buffer = (access->ptr - PTX_BASE) / PTX_BUFFER_BYTES;
    uint64_t offset = (access->ptr - PTX_BASE) % PTX_BUFFER_BYTES;
    if (buffer >= GM_COUNT(buffers)) {
        return NULL;
    }
    CHECK(access->bytes > 0 && access->bytes % access->element_bytes == 0);
    access->bytes = gm_min(access->bytes, PTX_BUFFER_BYTES - offset);
    if (ptx.access_count < PTX_MOST_ACCESSES) {
        ptx.accesses[ptx.access_count] = *access;
    }
    ptx.access_count++;
    return buffers[buffer]->bytes + offset;
}

static void print(void *context, gm_text text) {
    (void)context;
    size_t used = strlen(ptx.printed);
    snprintf(ptx.printed + used, sizeof ptx.printed - used, "%.*s", (int)text.length, text.data);
}

gm_ptx_ending ptx_run_module(const char *source, ptx_shape shape) {
    gm_ptx_module *module;
    gm_error error;
    gm_kind kind = gm_ptx_load(gm_text_of(source), &module, &error);
    if (kind != GM_OK) {
        fprintf(stderr, "%s\n%s\n", source, error.message);
    }
    CHECK(kind == GM_OK);
    CHECK(gm_ptx_global_bytes(module) <= PTX_BUFFER_BYTES);
    memset(&ptx.out, 0, sizeof ptx.out);
    memset(&ptx.variables, 0, gm_ptx_global_bytes(module));
    gm_ptx_place_globals(module, PTX_VARIABLES, ptx.variables.bytes);
    ptx.access_count = 0;
    ptx.printed[0] = '\0';

    const uint64_t arguments[] = {PTX_OUT, PTX_IN};
    gm_ptx_launch launch = {.shared_bytes = shape.shared_bytes,
                            .arguments = (const uint8_t *)arguments,
                            .seed = shape.seed,
                            .first_address = PTX_BASE,
                            .end_address = 2 * PTX_BASE,
                            .step_limit = shape.step_limit ? shape.step_limit : 10000000,
                            .touch = touch,
                            .print = print};
    for (size_t i = 0; i < 3; i++) {
        launch.grid[i] = shape.grid[i] ? shape.grid[i] : 1;
        launch.block[i] = shape.block[i] ? shape.block[i] : 1;
    }
    const gm_ptx_kernel *kernel = gm_ptx_kernel_at(module, gm_ptx_kernel_count(module) - 1);
    CHECK(kernel->parameter_bytes <= sizeof arguments);
    gm_ptx_run(module, kernel, &launch, &ptx.outcome);
    gm_ptx_free(module);
    return ptx.outcome.ending;
}

const char *ptx_wrap(const char *declarations, const char *body) {
    static char source[8192];
    int length = snprintf(source, sizeof source, "%s%s\n%s\n%s\n}\n", PTX_PREAMBLE, declarations,
                          ".visible .entry test(.param .u64 out, .param .u64 in) { "
                          ".reg .pred %p<10>; .reg .b16 %h<10>; .reg .b32 %r<10>, %id, %t, %size; "
                          ".reg .b64 %d<10>, %out, %in, %mine; "
                          "ld.param.u64 %out, [out]; ld.param.u64 %in, [in]; "
                          "mov.u32 %t, %tid.x; mov.u32 %id, %ctaid.x; mov.u32 %size, %ntid.x; "
                          "mad.lo.u32 %id, %id, %size, %t; mad.wide.u32 %mine, %id, 4, %out;",
                          body);
    CHECK(length > 0 && (size_t)length < sizeof source);
    return source;
}

gm_ptx_ending ptx_run(const char *declarations, const char *body, ptx_shape shape) {
    return ptx_run_module(ptx_wrap(declarations, body), shape);
}

bool ptx_says(const char *text, const char *part) {
    if (!strstr(text, part)) {
        fprintf(stderr, "\"%s\" lacks \"%s\"\n", text, part);
        return false;
    }
    return true;
}
