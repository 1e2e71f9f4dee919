/* What depends on the machine and on NVRTC's release: where it is found, which architecture it is
 * given, and with which options. The folders and the compiler are made up here. */
#include <ftw.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/size.h"
#include "check.h"
#include "kernel/image.h"

static void make_file(const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", name);
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        CHECK(access(path, F_OK) == 0 || mkdir(path, 0700) == 0);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    CHECK(file && fclose(file) == 0);
}

static void finds_libraries_in_order(void) {
    static const char *const expected[] = {
        "odd [name]*{a,b}/lib64/libnvrtc.so.13",
        "path/lib/libnvrtc.so.13",
        "conda/targets/sbsa-linux/lib/libnvrtc.so.13",
        "conda/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.13",
        "venv/lib/python3.11/site-packages/nvidia/cu13/lib/libnvrtc.so.13",
    };
    for (size_t i = 0; i < GM_COUNT(expected); i++) {
        make_file(expected[i]);
    }
    make_file("path/lib/libnvrtc.so.12");
    setenv("CUDA_HOME", "odd [name]*{a,b}", 1);
    setenv("CUDA_PATH", "path", 1);
    setenv("CONDA_PREFIX", "conda", 1);
    setenv("VIRTUAL_ENV", "venv", 1);
    gm_paths found = {0};
    CHECK(gm_nvrtc_find_libraries(13, &found) && found.count >= GM_COUNT(expected));
    for (size_t i = 0; i < GM_COUNT(expected); i++) {
        CHECK(strcmp(found.items[i], expected[i]) == 0);
    }
    gm_paths_free(&found);
}

/* The include path for a library in that folder, from the test's own folder. */
static void check_headers(const char *library_folder, const char *expected) {
    char here[PATH_MAX];
    char joined[PATH_MAX] = "";
    gm_paths found = {0};
    CHECK(getcwd(here, sizeof here) && gm_nvrtc_find_headers(library_folder, &found));
    for (size_t i = 0; i < found.count; i++) {
        char real[PATH_MAX];
        CHECK(realpath(found.items[i], real) && strncmp(real, here, strlen(here)) == 0);
        size_t used = strlen(joined);
        snprintf(joined + used, sizeof joined - used, "%.200s;", real + strlen(here) + 1);
    }
    CHECK(strcmp(joined, expected) == 0);
    gm_paths_free(&found);
}

static void finds_the_nearest_headers(void) {
    make_file("path/targets/x86_64-linux/include/cuda_fp16.h");
    make_file("toolkit/lib64/libnvrtc.so.13");
    check_headers("toolkit/lib64", "path/targets/x86_64-linux/include;");
    make_file("toolkit/include/cuda_fp16.h");
    make_file("toolkit/include/cccl/cuda/atomic");
    check_headers("toolkit/lib64", "toolkit/include;toolkit/include/cccl;");
    make_file("nvidia/cuda_nvrtc/lib/libnvrtc.so.12");
    make_file("nvidia/cuda_nvrtc/include/nvrtc.h");
    make_file("nvidia/cuda_runtime/include/cuda_fp16.h");
    make_file("nvidia/cuda_cccl/include/cuda/atomic");
    check_headers("nvidia/cuda_nvrtc/lib", "nvidia/cuda_runtime/include;nvidia/cuda_cccl/include;");
}

static const int architectures[] = {75, 80, 86, 90};

static gm_nvrtc_result count_architectures(int *count) {
    *count = (int)GM_COUNT(architectures);
    return GM_NVRTC_SUCCESS;
}

static gm_nvrtc_result list_architectures(int *list) {
    memcpy(list, architectures, sizeof architectures);
    return GM_NVRTC_SUCCESS;
}

static void picks_the_newest_architecture_that_runs(void) {
    static const int cases[][2] = {{75, 75}, {86, 86}, {89, 86}, {120, 90}};
    gm_nvrtc nvrtc = {.nvrtcGetNumSupportedArchs = count_architectures,
                      .nvrtcGetSupportedArchs = list_architectures};
    gm_error error;
    int picked = 0;
    for (size_t i = 0; i < GM_COUNT(cases); i++) {
        CHECK(gm_nvrtc_architecture(&nvrtc, cases[i][0], &picked, &error) == GM_OK);
        CHECK(picked == cases[i][1]);
    }
    CHECK(gm_nvrtc_architecture(&nvrtc, 70, &picked, &error) == GM_UNSUPPORTED);
    CHECK(strstr(error.message, "sm_75 and later, and the GPU is sm_70"));
}

/* A compiler that refuses everything, and whose log is its options. */
static char options_seen[256];

static gm_nvrtc_result create(gm_nvrtc_program *program, const char *source, const char *name,
                              int count, const char *const *headers, const char *const *names) {
    (void)program, (void)source, (void)name, (void)count, (void)headers, (void)names;
    options_seen[0] = '\0';
    return GM_NVRTC_SUCCESS;
}

static gm_nvrtc_result destroy(gm_nvrtc_program *program) {
    (void)program;
    return GM_NVRTC_SUCCESS;
}

static gm_nvrtc_result compile(gm_nvrtc_program program, int count, const char *const *options) {
    (void)program;
    for (int i = 0; i < count; i++) {
        size_t used = strlen(options_seen);
        snprintf(options_seen + used, sizeof options_seen - used, "%s;", options[i]);
    }
    return GM_NVRTC_ERROR_COMPILATION;
}

static gm_nvrtc_result log_size(gm_nvrtc_program program, size_t *bytes) {
    (void)program;
    *bytes = strlen(options_seen) + 1;
    return GM_NVRTC_SUCCESS;
}

static gm_nvrtc_result get_log(gm_nvrtc_program program, char *log) {
    (void)program;
    memcpy(log, options_seen, strlen(options_seen) + 1);
    return GM_NVRTC_SUCCESS;
}

static void check_options(int major, int minor, const char *expected) {
    gm_nvrtc nvrtc = {.nvrtcCreateProgram = create,
                      .nvrtcDestroyProgram = destroy,
                      .nvrtcCompileProgram = compile,
                      .nvrtcGetProgramLogSize = log_size,
                      .nvrtcGetProgramLog = get_log,
                      .major = major,
                      .minor = minor};
    gm_image image = {0};
    gm_error error;
    CHECK(gm_image_compile(&nvrtc, 86, &(gm_source){0}, &image, &error) == GM_COMPILE);
    CHECK(gm_text_equals((gm_text){image.log.items, image.log.count}, expected));
    gm_image_free(&image);
}

static void turns_the_cache_off_where_there_is_one(void) {
    check_options(12, 8, "--gpu-architecture=sm_86;--generate-line-info;");
    check_options(12, 9, "--gpu-architecture=sm_86;--no-cache;--generate-line-info;");
    check_options(13, 0, "--gpu-architecture=sm_86;--no-cache;--generate-line-info;");
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int main(void) {
    char folder[] = "nvrtc_test.XXXXXX";
    CHECK(mkdtemp(folder) && chdir(folder) == 0);
    finds_libraries_in_order();
    finds_the_nearest_headers();
    CHECK(chdir("..") == 0 && nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0);
    picks_the_newest_architecture_that_runs();
    turns_the_cache_off_where_there_is_one();
    return 0;
}
