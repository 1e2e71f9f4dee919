/* The stand-in, as a program that links it meets it. What it does depends on the life of the
 * process, so each case runs in a child of its own, and its findings are read after its exit. */
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api.h"
#include "base/size.h"
#include "check.h"

#define OK(call) CHECK((call) == GM_CU_SUCCESS)

enum {
    BYTES = 64
};

gm_cu_result cuMemcpyHtoD_v2_ptds(gm_cu_ptr to, const void *from, size_t bytes);

static void run_in_child(void (*body)(void)) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        body();
        exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static gm_cu_context current(void) {
    gm_cu_context context;
    OK(cuCtxGetCurrent(&context));
    return context;
}

/* Gives a new allocation in a new context. */
static gm_cu_ptr begin(void) {
    gm_cu_context context;
    gm_cu_ptr ptr;
    OK(cuInit(0));
    OK(cuCtxCreate_v2(&context, 0, 0));
    OK(cuMemAlloc_v2(&ptr, BYTES));
    return ptr;
}

static void fill_on_new_stream(gm_cu_ptr ptr) {
    gm_cu_stream stream;
    OK(cuStreamCreate(&stream, GM_CU_STREAM_NON_BLOCKING));
    OK(cuMemsetD8Async(ptr, 1, BYTES, stream));
}

static void is_not_initialized(void) {
    int number;
    void *host;
    CHECK(cuDeviceGetCount(&number) == GM_CU_NOT_INITIALIZED);
    CHECK(cuCtxSynchronize() == GM_CU_NOT_INITIALIZED);
    CHECK(cuMemHostAlloc(&host, BYTES, 0) == GM_CU_NOT_INITIALIZED);
    OK(cuDriverGetVersion(&number));
}

static void has_one_gpu_after_init(void) {
    CHECK(cuInit(1) == GM_CU_INVALID_VALUE);
    is_not_initialized();
    OK(cuInit(0));
    OK(cuInit(0));
    int count;
    int major;
    int minor;
    size_t bytes;
    OK(cuDeviceGetCount(&count));
    OK(cuDeviceComputeCapability(&major, &minor, 0));
    OK(cuDeviceTotalMem_v2(&bytes, 0));
    CHECK(count == 1 && major == 9 && minor == 0 && bytes == 80 * GM_GIB);
    CHECK(cuDeviceComputeCapability(&major, &minor, 1) == GM_CU_INVALID_DEVICE);
}

static void refuses_a_bad_seed(void) {
    setenv("GPUMEM_STANDIN_SEED", "-1", 1);
    CHECK(cuInit(0) == GM_CU_INVALID_VALUE);
    is_not_initialized();
}

static void cannot_initialize(void) {
    CHECK(cuInit(0) == GM_CU_NOT_INITIALIZED);
    is_not_initialized();
}

/* The race is the parent's to report, once. */
static void is_dead_in_a_forked_child(void) {
    gm_cu_ptr ptr = begin();
    fill_on_new_stream(ptr);
    fill_on_new_stream(ptr);
    run_in_child(cannot_initialize);
    OK(cuCtxSynchronize());
}

static void keeps_a_stack_of_contexts(void) {
    gm_cu_context context;
    gm_cu_context popped;
    gm_cu_device device = -1;
    OK(cuInit(0));
    CHECK(cuCtxCreate_v2(&context, 1 << 20, 0) == GM_CU_INVALID_VALUE);
    CHECK(cuCtxCreate_v2(&context, 0, 1) == GM_CU_INVALID_DEVICE);
    OK(cuCtxCreate_v4(&context, NULL, 0, 0));
    OK(cuCtxPushCurrent_v2(context));
    OK(cuCtxPushCurrent_v2(context));
    OK(cuCtxSetCurrent(NULL));
    OK(cuCtxPopCurrent_v2(&popped));
    CHECK(popped == context && current() == context);
    OK(cuCtxPopCurrent_v2(NULL));
    CHECK(cuCtxPopCurrent_v2(&popped) == GM_CU_INVALID_CONTEXT);
    CHECK(cuCtxGetDevice(&device) == GM_CU_INVALID_CONTEXT);
    CHECK(cuCtxSynchronize_v2(NULL) == GM_CU_INVALID_CONTEXT);
    OK(cuCtxGetDevice_v2(&device, context));
    OK(cuCtxSynchronize_v2(context));
    CHECK(device == 0 && current() == NULL);
}

static void frees_a_destroyed_context(void) {
    begin();
    gm_cu_context context = current();
    OK(cuCtxDestroy_v2(context));
    CHECK(current() == NULL);
    CHECK(cuCtxDestroy_v2(context) == GM_CU_INVALID_CONTEXT);
    CHECK(cuCtxDestroy_v2(NULL) == GM_CU_INVALID_VALUE);
    size_t free_bytes;
    size_t total_bytes;
    OK(cuCtxCreate_v3(&context, NULL, 0, 0, 0));
    OK(cuMemGetInfo_v2(&free_bytes, &total_bytes));
    CHECK(free_bytes == total_bytes);
}

static void copies_and_fills(void) {
    gm_cu_ptr ptr = begin();
    char text[9] = {0};
    OK(cuMemsetD8_v2(ptr, '.', 8));
    OK(cuMemcpyHtoD_v2(ptr + 1, "ab", 2));
    OK(cuMemcpyDtoD_v2(ptr + 5, ptr + 1, 2));
    OK(cuMemcpyDtoH_v2(text, ptr, 8));
    CHECK(strcmp(text, ".ab..ab.") == 0);
}

static void frees_only_its_own_host_memory(void) {
    begin();
    void *host;
    CHECK(cuMemHostAlloc(&host, BYTES, 8) == GM_CU_INVALID_VALUE);
    OK(cuMemHostAlloc(&host, BYTES, GM_CU_MEMHOSTALLOC_PORTABLE));
    CHECK(cuMemFreeHost((char *)host + 1) == GM_CU_INVALID_VALUE);
    OK(cuMemFreeHost(host));
}

static void waits_for_a_pinned_copy(void) {
    gm_cu_ptr ptr = begin();
    void *host;
    OK(cuMemAllocHost_v2(&host, BYTES));
    memset(host, 0, BYTES);
    OK(cuMemcpyHtoD_v2(ptr, (char *)host + 1, BYTES - 1));
    fill_on_new_stream(ptr);
    OK(cuMemFreeHost(host));
}

/* Nothing waits for either write, so they run only when the process exits. */
static void does_not_wait_for_a_pageable_copy(void) {
    gm_cu_ptr ptr = begin();
    OK(cuMemcpyHtoD_v2(ptr, "pageable", 8));
    fill_on_new_stream(ptr);
}

static void names_errors(void) {
    const char *name;
    OK(cuGetErrorName(GM_CU_ILLEGAL_ADDRESS, &name));
    CHECK(strcmp(name, "CUDA_ERROR_ILLEGAL_ADDRESS") == 0);
    OK(cuGetErrorString(GM_CU_SUCCESS, &name));
    CHECK(strcmp(name, "CUDA_SUCCESS") == 0);
    CHECK(cuGetErrorName(-1, &name) == GM_CU_INVALID_VALUE && name == NULL);
}

static void says_where_a_kernel_failed(void) {
    gm_cu_module module;
    gm_cu_function kernel;
    const char *text;
    begin();
    OK(cuModuleLoadData(&module, ".version 8.0\n.target sm_75\n.address_size 64\n"
                                 ".visible .entry doomed() {\n"
                                 "    trap;\n"
                                 "}\n"));
    OK(cuModuleGetFunction(&kernel, module, "doomed"));
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    gm_cu_result fault = cuCtxSynchronize();
    CHECK(fault != GM_CU_SUCCESS);
    OK(cuGetErrorString(fault, &text));
    CHECK(strstr(text, "doomed") != NULL && strstr(text, "line 5") != NULL);
    OK(cuGetErrorString(GM_CU_ASSERT, &text));
    CHECK(strcmp(text, "CUDA_ERROR_ASSERT") == 0);
}

static void *look_up(const char *name, int version, int expected) {
    void *function;
    int status;
    OK(cuGetProcAddress_v2(name, &function, version, 0, &status));
    CHECK(status == expected);
    return function;
}

static void looks_calls_up_by_version(void) {
    int found = 0;
    CHECK(look_up("cuCtxSynchronize", 12090, found) == (void *)cuCtxSynchronize);
    CHECK(look_up("cuCtxSynchronize", 13000, found) == (void *)cuCtxSynchronize_v2);
    CHECK(look_up("cuCtxCreate", 12000, found) == (void *)cuCtxCreate_v3);
    CHECK(!look_up("cuMemAlloc", 2000, EMU_LOOKUP_TOO_OLD));
    CHECK(!look_up("cuMemAlloc_v2", 13000, EMU_LOOKUP_NOT_FOUND));
    void *function;
    CHECK(cuGetProcAddress_v2("cuInit", &function, 99000, 0, NULL) == GM_CU_INVALID_VALUE);
    OK(cuGetProcAddress_v2("cuMemcpyHtoD", &function, 13000, EMU_LOOKUP_PER_THREAD, NULL));
    CHECK(function == (void *)cuMemcpyHtoD_v2_ptds);
}

/* Runs the case, and gives what it wrote to the file of findings or else to standard error. */
static const char *output_of(void (*body)(void), bool to_file) {
    static char text[4096];
    char path[] = "standin_output_XXXXXX";
    int file = mkstemp(path);
    int saved = dup(STDERR_FILENO);
    CHECK(file >= 0 && saved >= 0);
    setenv("GPUMEM_STANDIN_FINDINGS", to_file ? path : "", 1);
    dup2(to_file ? saved : file, STDERR_FILENO);
    run_in_child(body);
    dup2(saved, STDERR_FILENO);
    ssize_t length = pread(file, text, sizeof text - 1, 0);
    CHECK(length >= 0 && close(file) == 0 && close(saved) == 0 && unlink(path) == 0);
    text[length] = '\0';
    return text;
}

static bool is_one_line(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0 && strcspn(text, "\n") + 1 == strlen(text);
}

static void print_new_memory(void) {
    uint64_t junk;
    OK(cuMemcpyDtoH_v2(&junk, begin(), sizeof junk));
    fprintf(stderr, "%016llx\n", (unsigned long long)junk);
}

static uint64_t junk_with_seed(const char *seed) {
    setenv("GPUMEM_STANDIN_SEED", seed, 1);
    const char *output = output_of(print_new_memory, false);
    CHECK(strstr(output, "UninitializedRead: ") == output);
    return strtoull(strchr(output, '\n'), NULL, 16);
}

int main(void) {
    void (*const clean[])(void) = {
        has_one_gpu_after_init,    keeps_a_stack_of_contexts,  frees_a_destroyed_context,
        copies_and_fills,          waits_for_a_pinned_copy,    names_errors,
        looks_calls_up_by_version, says_where_a_kernel_failed,
    };
    for (size_t i = 0; i < GM_COUNT(clean); i++) {
        CHECK(*output_of(clean[i], true) == '\0');
    }
    CHECK(is_one_line(output_of(does_not_wait_for_a_pageable_copy, true), "Race: "));
    CHECK(is_one_line(output_of(does_not_wait_for_a_pageable_copy, false), "Race: "));
    CHECK(is_one_line(output_of(frees_only_its_own_host_memory, true), "DriverMisuse: "));
    CHECK(is_one_line(output_of(is_dead_in_a_forked_child, true), "Race: "));
    CHECK(strstr(output_of(refuses_a_bad_seed, false), "GPUMEM_STANDIN_SEED is '-1'") != NULL);
    uint64_t junk = junk_with_seed("7");
    CHECK(junk_with_seed("7") == junk);
    CHECK(junk_with_seed("8") != junk);
    return 0;
}
