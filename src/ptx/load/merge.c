/* Links units of PTX as text. All declarations come first and all bodies after them, so that any
 * function sees any variable. The first definition of a weak name stays, a private name that is
 * already taken gets a suffix, and each unit's source files get numbers of their own. */
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/map.h"
#include "ptx/load/lexer.h"
#include "ptx/ptx.h"

enum {
    FILES_IN_A_UNIT = 1024
};

/* One item at the top level. */
typedef struct {
    gm_text text;
    gm_text first; /* token */
    gm_text name;  /* that it declares, if any */
    bool is_function;
    bool has_body;
} statement;

typedef struct {
    gm_buffer declarations;
    gm_buffer bodies;
    gm_map defined; /* by the hash of each name, one more than the unit that defined it */
    gm_map renamed; /* the hashes of the current unit's names that get a suffix */
    size_t unit;
    bool fits;
} linker;

static bool is_one_line(gm_text word) {
    return gm_text_equals(word, ".version") || gm_text_equals(word, ".target") ||
           gm_text_equals(word, ".address_size") || gm_text_equals(word, ".file");
}

static int change_of_depth(gm_ptx_token token) {
    char mark = *(token.kind == GM_PTX_TOKEN_PUNCTUATION ? token.text.data : "");
    return gm_is_one_of(mark, "({") - gm_is_one_of(mark, ")}");
}

static bool next_statement(gm_ptx_lexer *lexer, statement *out) {
    gm_ptx_token token = gm_ptx_lexer_next(lexer);
    *out = (statement){.text = token.text, .first = token.text};
    bool has_value = false;
    for (int depth = 0; token.kind != GM_PTX_TOKEN_END; token = gm_ptx_lexer_next(lexer)) {
        depth += change_of_depth(token);
        out->text.length = (size_t)(lexer->next - out->text.data);
        if (depth > 0) {
            continue;
        }
        out->name = token.kind == GM_PTX_TOKEN_NAME && !out->name.data ? token.text : out->name;
        out->is_function |=
            gm_text_equals(token.text, ".func") || gm_text_equals(token.text, ".entry");
        has_value |= gm_text_equals(token.text, "=");
        out->has_body = !has_value && gm_text_equals(token.text, "}");
        gm_ptx_lexer ahead = *lexer;
        if (is_one_line(out->first) ? gm_ptx_lexer_next(&ahead).line != token.line
                                    : out->has_body || gm_text_equals(token.text, ";")) {
            break;
        }
    }
    return out->text.length > 0;
}

static void append(linker *self, gm_buffer *to, const char *from, const char *end) {
    self->fits &= gm_buffer_append(to, from, (size_t)(end - from));
}

static void copy(linker *self, gm_buffer *to, gm_text text) {
    gm_ptx_lexer lexer = gm_ptx_lexer_start(text);
    const char *copied = text.data;
    bool is_file = false;
    for (gm_ptx_token token; (token = gm_ptx_lexer_next(&lexer)).kind != GM_PTX_TOKEN_END;) {
        char added[32];
        if (is_file && token.kind == GM_PTX_TOKEN_NUMBER) {
            size_t number = self->unit * FILES_IN_A_UNIT + strtoul(token.text.data, NULL, 10);
            append(self, to, copied, token.text.data);
            append(self, to, added, added + sprintf(added, "%zu", number));
            copied = lexer.next;
        } else if (token.kind == GM_PTX_TOKEN_NAME && self->renamed.count > 0 &&
                   gm_map_find(&self->renamed, gm_hash(token.text, 0))) {
            append(self, to, copied, lexer.next);
            append(self, to, added, added + sprintf(added, "$%zu", self->unit));
            copied = lexer.next;
        }
        is_file = gm_text_equals(token.text, ".loc") || gm_text_equals(token.text, ".file") ||
                  gm_text_equals(token.text, "inlined_at");
    }
    append(self, to, copied, text.data + text.length);
    self->fits &= gm_buffer_append(to, "\n", 1);
}

static bool is_definition(const statement *item) {
    return item->name.data && !gm_text_equals(item->first, ".extern") &&
           !gm_text_equals(item->first, ".alias") && !is_one_line(item->first) &&
           (item->has_body || !item->is_function);
}

static bool is_weak(const statement *item) {
    return gm_text_equals(item->first, ".weak") || gm_text_equals(item->first, ".common");
}

/* True if an earlier unit has defined the name. If none has, this one now does. */
static bool is_taken(linker *self, gm_text name) {
    gm_map_entry *entry = gm_map_insert(&self->defined, gm_hash(name, 0));
    self->fits &= entry != NULL;
    if (entry && entry->number == 0) {
        entry->number = self->unit + 1;
    }
    return entry && entry->number != self->unit + 1;
}

static void add_unit(linker *self, gm_text unit) {
    statement item;
    gm_map_free(&self->renamed);
    self->renamed = (gm_map){0};
    for (gm_ptx_lexer lexer = gm_ptx_lexer_start(unit); next_statement(&lexer, &item);) {
        if (is_definition(&item) && is_taken(self, item.name) && !is_weak(&item) &&
            !gm_text_equals(item.first, ".visible")) {
            self->fits &= gm_map_insert(&self->renamed, gm_hash(item.name, 0)) != NULL;
        }
    }
    for (gm_ptx_lexer lexer = gm_ptx_lexer_start(unit); next_statement(&lexer, &item);) {
        bool is_needless = gm_text_equals(item.first, ".section") ||
                           (gm_text_equals(item.first, ".version") && self->unit > 0) ||
                           (is_definition(&item) && is_weak(&item) && is_taken(self, item.name));
        if (!is_needless) {
            bool is_late = item.has_body || gm_text_equals(item.first, ".alias");
            copy(self, is_late ? &self->bodies : &self->declarations, item.text);
        }
    }
}

bool gm_ptx_merge(const gm_text *units, size_t count, gm_buffer *merged) {
    linker self = {.declarations = *merged, .fits = true};
    for (; self.unit < count; self.unit++) {
        add_unit(&self, units[self.unit]);
    }
    *merged = self.declarations;
    self.fits &= gm_buffer_append(merged, self.bodies.items, self.bodies.count);
    free(self.bodies.items);
    gm_map_free(&self.defined);
    gm_map_free(&self.renamed);
    return self.fits;
}
