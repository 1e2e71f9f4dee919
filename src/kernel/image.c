#include "kernel/image.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernel/c_headers.h"

/* What the compiler's messages and failed asserts call the source. */
#define SOURCE_NAME "kernel.cu"

/* NVRTC's options, each with its NUL, end to end. */
typedef struct {
    gm_buffer text;
    size_t count;
} option_list;

void gm_image_free(gm_image *image) {
    free(image->ptx.items);
    free(image->cubin.items);
    free(image->log.items);
    free(image->names.items);
    free(image->types.items);
    *image = (gm_image){0};
}

bool gm_pairs_add(gm_buffer *pairs, const char *key, const char *value) {
    return gm_buffer_append(pairs, key, strlen(key) + 1) &&
           gm_buffer_append(pairs, value, strlen(value) + 1);
}

const char *gm_pairs_find(const gm_buffer *pairs, gm_text key) {
    for (size_t at = 0; at < pairs->count;) {
        size_t value = at + strlen(pairs->items + at) + 1;
        if (value >= pairs->count) {
            break;
        }
        if (gm_text_equals(key, pairs->items + at)) {
            return pairs->items + value;
        }
        at = value + strlen(pairs->items + value) + 1;
    }
    return NULL;
}

/* NVIDIA's libraries take C strings, and would silently drop all that follows a NUL. */
static gm_kind copy_as_string(gm_text text, const char *what, gm_buffer *copy, gm_error *error) {
    while (text.length > 0 && text.data[text.length - 1] == '\0') {
        text.length--;
    }
    size_t line = 1;
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] == '\0') {
            return gm_fail(error, GM_COMPILE, "%s line %zu: a zero byte, so this is not text", what,
                           line);
        }
        line += text.data[i] == '\n';
    }
    if (!gm_buffer_append(copy, text.data, text.length) || !GM_ARRAY_PUSH(copy, '\0')) {
        return gm_fail_host_memory(error);
    }
    copy->count--;
    return GM_OK;
}

gm_kind gm_image_of_ptx(gm_text ptx, gm_image *image, gm_error *error) {
    return copy_as_string(ptx, "PTX", &image->ptx, error);
}

static bool add_option(option_list *list, const char *flag, const char *value) {
    list->count++;
    return gm_buffer_append(&list->text, flag, strlen(flag)) &&
           gm_buffer_append(&list->text, value, strlen(value) + 1);
}

static bool add_options(option_list *list, const char *flag, gm_words values) {
    for (size_t i = 0; i < values.count; i++) {
        if (!add_option(list, flag, values.items[i])) {
            return false;
        }
    }
    return true;
}

static bool has_option(gm_words options, const char *start) {
    for (size_t i = 0; i < options.count; i++) {
        if (strncmp(options.items[i], start, strlen(start)) == 0) {
            return true;
        }
    }
    return false;
}

static bool list_options(const gm_nvrtc *nvrtc, int architecture, const gm_source *source,
                         option_list *list) {
    char target[24];
    snprintf(target, sizeof target, "%s_%d", source->skips_cubin ? "compute" : "sm", architecture);
    bool has_target =
        has_option(source->options, "-arch") || has_option(source->options, "--gpu-architecture");
    /* For its cache NVRTC starts NVIDIA's driver, even when the device is ours. Releases without
     * the cache refuse the option. */
    bool has_cache = nvrtc->major > 12 || nvrtc->minor >= 9;
    /* Findings and faults name lines of the source. A debug build has them already. */
    bool has_lines = has_option(source->options, "-lineinfo") ||
                     has_option(source->options, "--generate-line-info") ||
                     has_option(source->options, "-G") ||
                     has_option(source->options, "--device-debug");
    gm_words toolkit = {(const char **)nvrtc->header_folders.items, nvrtc->header_folders.count};
    return (has_target || add_option(list, "--gpu-architecture=", target)) &&
           (!has_cache || add_option(list, "--no-cache", "")) &&
           (has_lines || add_option(list, "--generate-line-info", "")) &&
           add_options(list, "--define-macro=", source->defines) &&
           add_options(list, "--include-path=", source->include_dirs) &&
           add_options(list, "--include-path=", toolkit) && add_options(list, "", source->options);
}

static gm_nvrtc_result run_compiler(const gm_nvrtc *nvrtc, gm_nvrtc_program program,
                                    const option_list *list) {
    const char **options = list->count < INT_MAX ? calloc(list->count + 1, sizeof *options) : NULL;
    if (options == NULL) {
        return GM_NVRTC_ERROR_OUT_OF_MEMORY;
    }
    const char *next = list->text.items;
    for (size_t i = 0; i < list->count; i++) {
        options[i] = next;
        next += strlen(next) + 1;
    }
    gm_nvrtc_result code = nvrtc->nvrtcCompileProgram(program, (int)list->count, options);
    free(options);
    return code;
}

/* Each of NVRTC's outputs has a call for its size and a call for its bytes. */
static gm_nvrtc_result fetch(gm_nvrtc_program program,
                             gm_nvrtc_result (*get_size)(gm_nvrtc_program, size_t *),
                             gm_nvrtc_result (*get)(gm_nvrtc_program, char *), gm_buffer *output) {
    size_t bytes = 0;
    gm_nvrtc_result code = get_size(program, &bytes);
    if (code != GM_NVRTC_SUCCESS || bytes == 0) {
        return code;
    }
    if (!GM_ARRAY_RESERVE(output, bytes)) {
        return GM_NVRTC_ERROR_OUT_OF_MEMORY;
    }
    code = get(program, output->items);
    output->count = code == GM_NVRTC_SUCCESS ? bytes : 0;
    return code;
}

/* The size of a text counts its NUL. */
static void end_at_nul(gm_buffer *text) {
    text->count = text->count > 0 ? strnlen(text->items, text->count - 1) : 0;
}

static gm_kind add_names(const gm_nvrtc *nvrtc, gm_nvrtc_program program, gm_words kernels,
                         gm_error *error) {
    for (size_t i = 0; i < kernels.count; i++) {
        gm_nvrtc_result code = nvrtc->nvrtcAddNameExpression(program, kernels.items[i]);
        if (code != GM_NVRTC_SUCCESS) {
            return gm_nvrtc_fail(nvrtc, "nvrtcAddNameExpression", code, error);
        }
    }
    return GM_OK;
}

static gm_kind fetch_names(const gm_nvrtc *nvrtc, gm_nvrtc_program program, gm_words kernels,
                           gm_buffer *names, gm_error *error) {
    for (size_t i = 0; i < kernels.count; i++) {
        const char *lowered = NULL;
        gm_nvrtc_result code = nvrtc->nvrtcGetLoweredName(program, kernels.items[i], &lowered);
        if (code != GM_NVRTC_SUCCESS || lowered == NULL) {
            code = code == GM_NVRTC_SUCCESS ? GM_NVRTC_ERROR_NAME_EXPRESSION_NOT_VALID : code;
            return gm_nvrtc_fail(nvrtc, "nvrtcGetLoweredName", code, error);
        }
        if (!gm_pairs_add(names, kernels.items[i], lowered)) {
            return gm_fail_host_memory(error);
        }
    }
    return GM_OK;
}

static gm_kind build(const gm_nvrtc *nvrtc, gm_nvrtc_program program, const option_list *options,
                     gm_image *image, gm_error *error) {
    gm_nvrtc_result code = run_compiler(nvrtc, program, options);
    /* Failing to fetch the log must not hide the compiler's result. */
    (void)fetch(program, nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog, &image->log);
    end_at_nul(&image->log);
    if (code != GM_NVRTC_SUCCESS) {
        return gm_nvrtc_fail(nvrtc, "nvrtcCompileProgram", code, error);
    }
    code = fetch(program, nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX, &image->ptx);
    if (code != GM_NVRTC_SUCCESS) {
        return gm_nvrtc_fail(nvrtc, "nvrtcGetPTX", code, error);
    }
    end_at_nul(&image->ptx);
    if (image->ptx.count == 0) {
        return gm_fail(error, GM_COMPILE, "with these options NVRTC makes no PTX");
    }
    code = fetch(program, nvrtc->nvrtcGetCUBINSize, nvrtc->nvrtcGetCUBIN, &image->cubin);
    return code == GM_NVRTC_SUCCESS ? GM_OK : gm_nvrtc_fail(nvrtc, "nvrtcGetCUBIN", code, error);
}

static gm_kind attempt(const gm_nvrtc *nvrtc, const char *text, gm_words kernels,
                       const option_list *options, const gm_c_headers *headers, gm_image *image,
                       gm_error *error) {
    gm_nvrtc_program program = NULL;
    gm_nvrtc_result code = nvrtc->nvrtcCreateProgram(&program, text, SOURCE_NAME, headers->count,
                                                     headers->texts, headers->names);
    if (code != GM_NVRTC_SUCCESS) {
        return gm_nvrtc_fail(nvrtc, "nvrtcCreateProgram", code, error);
    }
    gm_kind kind = add_names(nvrtc, program, kernels, error);
    kind = kind == GM_OK ? build(nvrtc, program, options, image, error) : kind;
    kind = kind == GM_OK ? fetch_names(nvrtc, program, kernels, &image->names, error) : kind;
    nvrtc->nvrtcDestroyProgram(&program);
    return kind;
}

/* Compiles again for as long as the log names something that our C headers have. */
static gm_kind compile_string(const gm_nvrtc *nvrtc, const char *text, gm_words kernels,
                              option_list *options, gm_image *image, gm_error *error) {
    gm_c_headers headers;
    gm_c_headers_begin(&headers, &nvrtc->header_folders);
    for (;;) {
        gm_image made = {0};
        gm_kind kind = attempt(nvrtc, text, kernels, options, &headers, &made, error);
        const char *option = NULL;
        if (kind != GM_COMPILE || made.log.count == 0 ||
            !gm_c_headers_add_missing(&headers, made.log.items, &option)) {
            *image = made;
            return kind;
        }
        gm_image_free(&made);
        if (option && !add_option(options, option, "")) {
            return gm_fail_host_memory(error);
        }
    }
}

gm_kind gm_image_compile(const gm_nvrtc *nvrtc, int architecture, const gm_source *source,
                         gm_image *image, gm_error *error) {
    gm_buffer text = {0};
    option_list options = {0};
    gm_kind kind = copy_as_string(source->text, SOURCE_NAME, &text, error);
    if (kind == GM_OK) {
        /* NVRTC 12.0 appends a directive for each name, which must start a line of its own. */
        const char *end = source->kernels.count > 0 ? "\n\n" : "";
        kind = gm_buffer_append(&text, end, strlen(end) + 1) &&
                       list_options(nvrtc, architecture, source, &options)
                   ? compile_string(nvrtc, text.items, source->kernels, &options, image, error)
                   : gm_fail_host_memory(error);
    }
    free(options.text.items);
    free(text.items);
    return kind;
}
