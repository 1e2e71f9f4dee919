/* The kernels that the questions run, and the questions about modules and launches. No kernel
 * loops, so none can tie up a GPU. */
#include "probe/inside.h"

/* For any GPU that a supported driver serves. */
#define HEADER ".version 8.0\n.target sm_50\n.address_size 64\n"

#define KERNEL(name)                                                                               \
    ".visible .entry " name "(.param .u64 word) {\n"                                               \
    "  .reg .u64 %address, %text;\n"                                                               \
    "  .reg .u32 %value;\n"                                                                        \
    "  ld.param.u64 %address, [word];\n"                                                           \
    "  cvta.to.global.u64 %address, %address;\n"

/* clang-format off */
const char gm_probe_kernels[] = HEADER
    ".extern .func __assertfail(.param .b64 message, .param .b64 file, .param .b32 line,\n"
    "                           .param .b64 function, .param .b64 character_bytes);\n"
    /* "on purpose", which the driver prints. */
    ".global .align 1 .b8 excuse[11] = {111, 110, 32, 112, 117, 114, 112, 111, 115, 101, 0};\n"
    ".extern .shared .align 4 .b8 dynamic[];\n"

    KERNEL("increment")
    "  ld.global.u32 %value, [%address];\n"
    "  add.u32 %value, %value, 1;\n"
    "  st.global.u32 [%address], %value;\n"
    "  ret;\n"
    "}\n"

    KERNEL("store")
    "  mov.u32 %value, 1;\n"
    "  st.global.u32 [%address], %value;\n"
    "  ret;\n"
    "}\n"

    KERNEL("halt")
    "  trap;\n"
    "  ret;\n"
    "}\n"

    KERNEL("fail_assertion")
    "  mov.u64 %text, excuse;\n"
    "  cvta.global.u64 %text, %text;\n"
    "  {\n"
    "    .param .b64 message;\n"
    "    .param .b64 file;\n"
    "    .param .b32 line;\n"
    "    .param .b64 function;\n"
    "    .param .b64 character_bytes;\n"
    "    st.param.b64 [message], %text;\n"
    "    st.param.b64 [file], %text;\n"
    "    st.param.b32 [line], 0;\n"
    "    st.param.b64 [function], %text;\n"
    "    st.param.b64 [character_bytes], 1;\n"
    "    call.uni __assertfail, (message, file, line, function, character_bytes);\n"
    "  }\n"
    "  ret;\n"
    "}\n"

    KERNEL("share")
    "  .shared .align 4 .b8 fixed[1024];\n"
    "  mov.u32 %value, 1;\n"
    "  st.volatile.shared.u32 [fixed], %value;\n"
    "  st.volatile.shared.u32 [dynamic], %value;\n"
    "  ret;\n"
    "}\n";
/* clang-format on */

static gm_kind find_function(gm_probe *probe, const char *name, gm_cu_function *function) {
    GM_NEED(probe, cuModuleGetFunction, function, probe->module, name);
    return GM_OK;
}

static gm_cu_result launch(gm_probe *probe, gm_cu_function function, unsigned threads,
                           unsigned shared_bytes, gm_cu_ptr argument) {
    return probe->driver->cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, shared_bytes,
                                         probe->stream, (void *[]){&argument}, NULL);
}

gm_kind gm_probe_run(gm_probe *probe, const char *name, gm_cu_ptr argument) {
    gm_cu_function function = NULL;
    GM_TRY(find_function(probe, name, &function));
    return gm_probe_need(probe, GM_CALL_cuLaunchKernel, launch(probe, function, 1, 0, argument));
}

gm_kind gm_probe_exercise(gm_probe *probe, gm_cu_ptr word) {
    static const uint32_t written = 41;
    static uint32_t read; /* a failed wait may leave the copy queued */
    read = 0;
    GM_NEED(probe, cuMemcpyHtoDAsync, word, &written, sizeof written, probe->stream);
    GM_TRY(gm_probe_run(probe, "increment", word));
    GM_NEED(probe, cuMemcpyDtoHAsync, &read, word, sizeof read, probe->stream);
    GM_NEED(probe, cuStreamSynchronize, probe->stream);
    return read == written + 1
               ? GM_OK
               : gm_fail(probe->error, GM_DRIVER, "a kernel made %u of 41 + 1", (unsigned)read);
}

gm_kind gm_ask_basics(gm_probe *probe) {
    GM_TRY(gm_probe_exercise(probe, probe->word));
    return gm_probe_say(probe, "yes");
}

gm_kind gm_ask_bad_ptx(gm_probe *probe) {
    char log[256] = "";
    gm_cu_jit_option options[] = {GM_CU_JIT_ERROR_LOG_BUFFER,
                                  GM_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)(uintptr_t)(sizeof log - 1)};
    gm_cu_module module = NULL;
    gm_probe_say_code(
        probe, probe->driver->cuModuleLoadDataEx(&module, HEADER KERNEL("bad") "  nonsense;\n}\n",
                                                 GM_COUNT(options), options, values));
    gm_probe_say(probe, *log ? ", and a log" : ", and no log");
    return gm_probe_exercise(probe, probe->word);
}

gm_kind gm_ask_future_ptx(gm_probe *probe) {
    static const char ptx[] =
        ".version 99.0\n.target sm_50\n.address_size 64\n" KERNEL("future") "  ret;\n}\n";
    gm_cu_module module = NULL;
    return gm_probe_say_code(probe, probe->driver->cuModuleLoadDataEx(&module, ptx, 0, NULL, NULL));
}

gm_kind gm_ask_oversized_block(gm_probe *probe) {
    gm_cu_function function = NULL;
    GM_TRY(find_function(probe, "store", &function));
    gm_probe_say_code(probe, launch(probe, function, 2048, 0, probe->word));
    return gm_probe_exercise(probe, probe->word);
}

gm_kind gm_ask_shared_memory(gm_probe *probe) {
    gm_cu_function function = NULL;
    int offered = 0;
    int fixed = 0;
    GM_TRY(gm_probe_require(probe, GM_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                            "shared memory to opt in to"));
    GM_TRY(find_function(probe, "share", &function));
    GM_NEED(probe, cuDeviceGetAttribute, &offered,
            GM_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, probe->device);
    GM_NEED(probe, cuFuncGetAttribute, &fixed, GM_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
    GM_NEED(probe, cuFuncSetAttribute, function, GM_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            offered - fixed);
    GM_TRY(gm_probe_need(probe, GM_CALL_cuLaunchKernel,
                         launch(probe, function, 1, (unsigned)(offered - fixed), probe->word)));
    GM_NEED(probe, cuStreamSynchronize, probe->stream);
    return gm_probe_say(probe, "yes");
}
