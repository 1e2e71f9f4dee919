/* Finds a module's kernels and variables by name, and lists them. */
#include <stdio.h>
#include <string.h>

#include "kernel/module.h"

enum {
    LIST_BYTES = 512
};

typedef struct {
    const gm_module *module;
    const gm_ptx_variable *variables; /* NULL for the kernels */
    size_t count;
} symbols;

static symbols kernels_of(const gm_module *module) {
    return (symbols){module, NULL, gm_ptx_kernel_count(module->signatures)};
}

static const gm_symbol *symbol_at(symbols all, size_t index) {
    return all.variables ? &all.variables[index].symbol
                         : &gm_ptx_kernel_at(all.module->signatures, index)->symbol;
}

/* Takes `start` off the text, if that starts with it when spaces are ignored. */
static bool take(gm_text *text, const char *start) {
    for (;; start++) {
        start += strspn(start, " ");
        *text = gm_text_strip(*text, " ");
        if (*start == '\0' || text->length == 0 || text->data[0] != *start) {
            return *start == '\0';
        }
        *text = (gm_text){text->data + 1, text->length - 1};
    }
}

/* Parameters are optional, and tell overloads apart. */
static bool is_called(const gm_symbol *symbol, gm_text name) {
    return take(&name, symbol->name) &&
           (name.length == 0 || (take(&name, symbol->parameters) && name.length == 0));
}

/* Counts the symbols with that C++ name, and gives the index of the last. */
static size_t count_called(symbols all, gm_text name, size_t *index) {
    size_t count = 0;
    for (size_t i = 0; i < all.count; i++) {
        if (is_called(symbol_at(all, i), name)) {
            *index = i;
            count++;
        }
    }
    return count;
}

/* The compiler makes variables of its own, for string literals and its headers' constants. */
static bool is_listed(symbols all, const gm_symbol *symbol, const gm_text *name) {
    if (name) {
        return is_called(symbol, *name);
    }
    return all.variables == NULL ||
           !(strchr(symbol->name, '$') || strncmp(symbol->name, "__", 2) == 0 ||
             strncmp(symbol->name, "nv::", 4) == 0 || strncmp(symbol->name, "cuda::", 6) == 0);
}

/* Lists those with that name, or all if it is NULL. An overload is shown with its parameters. */
static void list(symbols all, const gm_text *name, char *text, size_t size) {
    static const size_t room_for_the_rest = sizeof ", and 18446744073709551615 more";
    size_t used = 0;
    size_t omitted = 0;
    snprintf(text, size, "no %s", all.variables ? "variables" : "kernels");
    for (size_t i = 0, last; i < all.count; i++) {
        const gm_symbol *symbol = symbol_at(all, i);
        if (!is_listed(all, symbol, name)) {
            continue;
        }
        char shown[LIST_BYTES];
        bool is_overload = omitted == 0 && count_called(all, gm_text_of(symbol->name), &last) > 1;
        snprintf(shown, sizeof shown, "%s%s%s", used > 0 ? ", " : "", symbol->name,
                 is_overload ? symbol->parameters : "");
        size_t room = size - used - room_for_the_rest;
        if (omitted > 0 || (used > 0 && strlen(shown) > room)) {
            omitted++;
        } else {
            used += (size_t)snprintf(text + used, size - used, "%.*s", (int)room, shown);
        }
    }
    if (omitted > 0) {
        snprintf(text + used, size - used, ", and %zu more", omitted);
    }
}

static gm_kind find(symbols all, gm_text name, size_t *index, gm_error *error) {
    const char *lowered = gm_pairs_find(&all.module->image.names, name);
    for (*index = 0; *index < all.count; ++*index) {
        if (gm_text_equals(lowered ? gm_text_of(lowered) : name, symbol_at(all, *index)->linked)) {
            return GM_OK;
        }
    }
    size_t count = count_called(all, name, index);
    if (count == 1) {
        return GM_OK;
    }
    const char *what = all.variables ? "variable" : "kernel";
    char names[LIST_BYTES];
    list(all, count > 0 ? &name : NULL, names, sizeof names);
    if (count > 0) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "%zu %ss are named '%.*s'; give one of %s",
                       count, what, GM_TEXT_ARGS(name), names);
    }
    bool may_be_template = all.count == 0 || memchr(name.data, '<', name.length);
    return gm_fail(error, GM_INVALID_ARGUMENT, "no %s is named '%.*s'; the module has %s%s", what,
                   GM_TEXT_ARGS(name), names,
                   may_be_template && all.variables == NULL
                       ? ". A template is compiled only if compile's option kernels names it"
                       : "");
}

gm_kind gm_module_find_kernel(const gm_module *module, gm_text name, const gm_ptx_kernel **out,
                              gm_error *error) {
    size_t index;
    GM_TRY(find(kernels_of(module), name, &index, error));
    *out = gm_ptx_kernel_at(module->signatures, index);
    return GM_OK;
}

gm_kind gm_module_find_variable(const gm_module *module, gm_text name, const gm_symbol **out,
                                gm_error *error) {
    static const gm_ptx_variable none;
    symbols all = {.module = module};
    all.variables = gm_ptx_variables(module->signatures, &all.count);
    all.variables = all.variables ? all.variables : &none;
    size_t index;
    GM_TRY(find(all, name, &index, error));
    *out = symbol_at(all, index);
    return GM_OK;
}

void gm_module_list_kernels(const gm_module *module, char *text, size_t size) {
    list(kernels_of(module), NULL, text, size);
}
