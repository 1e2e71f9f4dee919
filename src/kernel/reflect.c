/* A mangled name has a kernel's types, but an extern "C" name does not. So the source is compiled
 * once more, with a variable template at its end. The instance for a kernel's type has a mangled
 * name, which NVRTC gives. That code is dropped, so the module holds only what its source says. */
#include "kernel/reflect.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptx/ptx.h"

#define TEMPLATE "template <class gpumem_T> __device__ char gpumem_type;\n"
#define QUESTION "&gpumem_type<decltype(%.*s)>"

typedef struct {
    const gm_nvrtc *nvrtc;
    int architecture;
    const gm_source *source;
    gm_buffer *types;
    GM_ARRAY(const char *) kernels; /* their names in the PTX */
    GM_ARRAY(char *) questions;     /* one name expression for each */
} inquiry;

static bool append(gm_buffer *text, const char *more) {
    return gm_buffer_append(text, more, strlen(more));
}

static bool set_question(inquiry *self, size_t index, gm_text name) {
    char *question = NULL;
    if (asprintf(&question, QUESTION, (int)name.length, name.data) < 0) {
        return false;
    }
    free(self->questions.items[index]);
    self->questions.items[index] = question;
    return true;
}

/* The name by which to ask about the kernel, or NULL if there is no need. An instance's mangled
 * name does not resolve a type such as `typename T::type`. */
static const char *name_to_ask(const gm_ptx_kernel *kernel) {
    const gm_symbol *symbol = &kernel->symbol;
    if (strncmp(symbol->linked, "_Z", 2) != 0) {
        return kernel->parameter_count > 0 ? symbol->linked : NULL;
    }
    bool may_depend = strstr(symbol->parameters, "::") || strstr(symbol->parameters, "decltype");
    return may_depend && strchr(symbol->name, '<') ? symbol->name : NULL;
}

static bool list_questions(inquiry *self, const gm_ptx_module *ptx) {
    for (size_t i = 0; i < gm_ptx_kernel_count(ptx); i++) {
        const gm_ptx_kernel *kernel = gm_ptx_kernel_at(ptx, i);
        const char *name = name_to_ask(kernel);
        if (name && !(GM_ARRAY_PUSH(&self->kernels, kernel->symbol.linked) &&
                      GM_ARRAY_PUSH(&self->questions, NULL) &&
                      set_question(self, self->questions.count - 1, gm_text_of(name)))) {
            return false;
        }
    }
    return true;
}

/* Compiles the source with more text at its end. */
static gm_kind compile_with(const inquiry *self, gm_text more, gm_words questions, gm_image *image,
                            gm_error *error) {
    gm_source source = *self->source;
    while (source.text.length > 0 && source.text.data[source.text.length - 1] == '\0') {
        source.text.length--;
    }
    gm_buffer text = {0};
    bool has_text = gm_buffer_append(&text, source.text.data, source.text.length) &&
                    append(&text, "\n\n") && gm_buffer_append(&text, more.data, more.length);
    source.text = (gm_text){text.items, text.count};
    source.kernels = questions;
    source.skips_cubin = true;
    gm_kind kind = has_text
                       ? gm_image_compile(self->nvrtc, self->architecture, &source, image, error)
                       : gm_fail_host_memory(error);
    free(text.items);
    return kind;
}

static gm_kind ask(inquiry *self, size_t first, size_t count, gm_error *error) {
    gm_words questions = {(const char **)self->questions.items + first, count};
    gm_image answers = {0};
    gm_kind kind = compile_with(self, GM_TEXT(TEMPLATE), questions, &answers, error);
    for (size_t i = 0; kind == GM_OK && i < count; i++) {
        const char *answer = gm_pairs_find(&answers.names, gm_text_of(questions.items[i]));
        if (!gm_pairs_add(self->types, self->kernels.items[first + i], answer)) {
            kind = gm_fail_host_memory(error);
        }
    }
    gm_image_free(&answers);
    return kind;
}

/* Takes each quoted name in the log that is a kernel's with its namespaces. */
static bool take_scopes(inquiry *self, const char *log) {
    static const char mark[] = "previous \"";
    for (const char *at = log; (at = strstr(at, mark));) {
        at += strlen(mark);
        gm_text name = {at, strcspn(at, "\"")};
        const char *colon = memrchr(at, ':', name.length);
        for (size_t i = 0; colon && i < self->kernels.count; i++) {
            gm_text last = {colon + 1, (size_t)(at + name.length - colon - 1)};
            if (gm_text_equals(last, self->kernels.items[i]) && !set_question(self, i, name)) {
                return false;
            }
        }
    }
    return true;
}

/* An extern "C" kernel may be in a namespace, which its name does not show. The compiler names that
 * when it refuses another declaration of the kernel. */
static gm_kind find_scopes(inquiry *self, gm_error *error) {
    gm_buffer clashes = {0};
    bool has_memory = true;
    for (size_t i = 0; has_memory && i < self->kernels.count; i++) {
        has_memory = append(&clashes, "extern \"C\" __global__ void ") &&
                     append(&clashes, self->kernels.items[i]) &&
                     append(&clashes, "(struct gpumem_clash *);\n");
    }
    gm_image refusal = {0};
    gm_text more = {clashes.items, clashes.count};
    has_memory = has_memory &&
                 compile_with(self, more, (gm_words){0}, &refusal, error) != GM_OUT_OF_MEMORY &&
                 (refusal.log.count == 0 || take_scopes(self, refusal.log.items));
    gm_image_free(&refusal);
    free(clashes.items);
    return has_memory ? GM_OK : gm_fail_host_memory(error);
}

/* One name that cannot be asked about, such as an overloaded one, must not cost the others theirs.
 */
static gm_kind ask_in_parts(inquiry *self, size_t first, size_t count, gm_error *error) {
    gm_kind kind = ask(self, first, count, error);
    if (kind != GM_COMPILE || count == 1) {
        return kind == GM_COMPILE ? GM_OK : kind;
    }
    GM_TRY(ask_in_parts(self, first, count / 2, error));
    return ask_in_parts(self, first + count / 2, count - count / 2, error);
}

static gm_kind ask_all(inquiry *self, gm_error *error) {
    size_t count = self->kernels.count;
    gm_kind kind = count > 0 ? ask(self, 0, count, error) : GM_OK;
    if (kind != GM_COMPILE) {
        return kind;
    }
    GM_TRY(find_scopes(self, error));
    return ask_in_parts(self, 0, count, error);
}

gm_kind gm_image_reflect(const gm_nvrtc *nvrtc, int architecture, const gm_source *source,
                         gm_image *image, gm_error *error) {
    gm_ptx_module *ptx = NULL;
    GM_TRY(gm_ptx_load_signatures((gm_text){image->ptx.items, image->ptx.count}, &ptx, error));
    inquiry self = {nvrtc, architecture, source, .types = &image->types};
    gm_kind kind = list_questions(&self, ptx) ? ask_all(&self, error) : gm_fail_host_memory(error);
    for (size_t i = 0; i < self.questions.count; i++) {
        free(self.questions.items[i]);
    }
    free(self.questions.items);
    free(self.kernels.items);
    gm_ptx_free(ptx);
    return kind;
}
