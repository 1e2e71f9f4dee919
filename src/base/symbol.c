#include "base/symbol.h"

#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_MANGLED = 1024, /* the demangler's stack grows with the name */
    DEMANGLER_LACKS_MEMORY = -1
};

/* The Itanium C++ ABI defines it, in a header that C cannot include. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
char *__cxa_demangle(const char *mangled, char *buffer, size_t *length, int *status);

const char *gm_symbol_find_last(gm_text text, char wanted) {
    int round = 0;
    int angle = 0;
    for (size_t i = text.length; i-- > 0;) {
        char byte = text.data[i];
        round += gm_is_one_of(byte, ")]}") - gm_is_one_of(byte, "([{");
        /* The demangler puts a comparison in parentheses. */
        angle += round == 0 ? (byte == '>') - (byte == '<') : 0;
        if (byte == wanted && round == 0 && angle == 0) {
            return text.data + i;
        }
    }
    return NULL;
}

/* Removes each scope that starts so. */
static void drop_scopes(char *text, const char *start) {
    for (char *at, *end; (at = strstr(text, start)) && (end = strstr(at, "::"));) {
        memmove(at, end + 2, strlen(end + 2) + 1);
    }
}

/* NVIDIA's compilers put what is static in a namespace that no source can name. */
static void drop_unnamed_scopes(char *text) {
    if (strncmp(text, "_INTERNAL_", strlen("_INTERNAL_")) == 0) {
        drop_scopes(text, "_INTERNAL_");
    }
    drop_scopes(text, "(anonymous namespace)");
}

static const char *put(char **next, gm_text text) {
    char *start = memcpy(*next, text.data, text.length);
    start[text.length] = '\0';
    *next += text.length + 1;
    return start;
}

bool gm_symbol_create(gm_text linked, gm_symbol *symbol) {
    char *readable = NULL;
    int status = 0;
    if (linked.length > 2 && linked.length < LONGEST_MANGLED && memcmp(linked.data, "_Z", 2) == 0) {
        char mangled[LONGEST_MANGLED];
        readable = __cxa_demangle(put(&(char *){mangled}, linked), NULL, NULL, &status);
    }
    gm_text name = linked;
    gm_text parameters = GM_TEXT("");
    if (readable) {
        drop_unnamed_scopes(readable);
        name = gm_text_of(readable);
        const char *open = gm_symbol_find_last(name, '(');
        if (open && name.data[name.length - 1] == ')') {
            parameters = gm_text_of(open);
            /* The result type of a template's instance comes first. */
            const char *space =
                gm_symbol_find_last((gm_text){readable, (size_t)(open - readable)}, ' ');
            name.data = space ? space + 1 : readable;
            name.length = (size_t)(open - name.data);
        }
    }
    char *next = status == DEMANGLER_LACKS_MEMORY
                     ? NULL
                     : malloc(linked.length + name.length + parameters.length + 3);
    *symbol = (gm_symbol){.linked = next};
    if (next) {
        put(&next, linked);
        symbol->name = put(&next, name);
        symbol->parameters = put(&next, parameters);
    }
    free(readable);
    return next != NULL;
}
