/* Finds the form of an instruction, and adds the instruction to the module. */
#include "base/size.h"
#include "ptx/load/parser.h"
#include "ptx/run/machine.h"

/* The native forms are fast cases of later ones, and so come first. */
static const gm_ptx_form *const families[] = {
    gm_ptx_native_forms,     gm_ptx_move_forms,    gm_ptx_integer_forms,  gm_ptx_load_store_forms,
    gm_ptx_memory_forms,     gm_ptx_bit_forms,     gm_ptx_compare_forms,  gm_ptx_control_forms,
    gm_ptx_float_forms,      gm_ptx_convert_forms, gm_ptx_atomic_forms,   gm_ptx_barrier_forms,
    gm_ptx_collective_forms, gm_ptx_video_forms,   gm_ptx_mbarrier_forms, gm_ptx_matrix_move_forms,
    gm_ptx_mma_forms,
};

typedef struct {
    gm_text opcode;
    gm_text words[GM_PTX_MOST_WORDS];
    size_t word_count;
    gm_text whole;
} mnemonic;

typedef struct {
    size_t family;
    const gm_ptx_form *form; /* NULL before the family's first */
} search;

static bool group_has(const char *group, gm_text word) {
    for (const char *next = group + (*group == '[');; next++) {
        size_t length = strcspn(next, "|] ");
        if (length == word.length && memcmp(next, word.data, length) == 0) {
            return true;
        }
        next += length;
        if (*next != '|') {
            return false;
        }
    }
}

/* Each group matches the first unused modifier that it lists. Types must be in the groups'
 * order. */
static bool words_fit(const char *groups, const mnemonic *name) {
    uint32_t taken = 0;
    size_t first_type = 0;
    for (const char *group = groups; *group;) {
        size_t i = 0;
        while (i < name->word_count && ((taken >> i & 1) || !group_has(group, name->words[i]))) {
            i++;
        }
        gm_ptx_type type;
        if (i < name->word_count && gm_ptx_type_find(name->words[i], &type)) {
            if (i < first_type) {
                return false;
            }
            first_type = i;
        }
        if (i < name->word_count) {
            taken |= 1U << i;
        } else if (*group != '[') {
            return false;
        }
        group += strcspn(group, " ");
        group += *group == ' ';
    }
    return taken == (1U << name->word_count) - 1;
}

static const gm_ptx_form *next_form(search *place, const mnemonic *name) {
    for (; place->family < GM_COUNT(families); place->family++, place->form = NULL) {
        const gm_ptx_form *form = place->form ? place->form + 1 : families[place->family];
        for (; form->opcode; form++) {
            if (form->opcode[0] == name->opcode.data[0] &&
                gm_text_equals(name->opcode, form->opcode) && words_fit(form->words, name)) {
                place->form = form;
                return form;
            }
        }
    }
    return NULL;
}

static gm_kind emit(gm_ptx_parser *parser, gm_ptx_instruction instruction) {
    const gm_ptx_form *form = instruction.form;
    bool is_wide = gm_ptx_host_is_wide();
    gm_ptx_execute *compute = is_wide ? gm_ptx_compute_wide : gm_ptx_compute;
    instruction.execute = form->execute ? form->execute : compute;
    if (is_wide && form->execute_wide) {
        instruction.execute = form->execute_wide;
    }
    instruction.loop = form->loops ? form->loops[is_wide] : NULL;
    instruction.function = parser->function;
    instruction.source_file = parser->source_file;
    instruction.source_line = parser->source_line;
    if (parser->module->code.count == GM_PTX_MOST_INSTRUCTIONS) {
        return gm_ptx_refuse(parser, "the module has over %d instructions",
                             GM_PTX_MOST_INSTRUCTIONS);
    }
    bool pushed = GM_ARRAY_PUSH(&parser->module->code, instruction);
    return pushed ? GM_OK : gm_fail_host_memory(parser->error);
}

gm_kind gm_ptx_emit_return(gm_ptx_parser *parser) {
    search place = {0};
    const gm_ptx_form *form = next_form(&place, &(mnemonic){.opcode = GM_TEXT("ret")});
    assert(form != NULL);
    return emit(parser, (gm_ptx_instruction){.form = form, .line = parser->line});
}

static gm_kind parse_mnemonic(gm_ptx_parser *parser, gm_text opcode, mnemonic *name) {
    *name = (mnemonic){.opcode = opcode, .whole = opcode};
    while (parser->token.kind == GM_PTX_TOKEN_WORD) {
        gm_text word = gm_ptx_take(parser).text;
        name->whole.length = (size_t)(word.data + word.length - opcode.data);
        if (name->word_count == GM_PTX_MOST_WORDS) {
            return gm_ptx_refuse(parser, "'%.*s' is not supported", GM_TEXT_ARGS(name->whole));
        }
        name->words[name->word_count++] = gm_ptx_without_dot(word);
    }
    return GM_OK;
}

static gm_kind parse_arguments(gm_ptx_parser *parser, gm_ptx_argument *arguments, size_t *count) {
    *count = 0;
    if (gm_ptx_sees(parser, ";")) {
        return GM_OK;
    }
    do {
        if (*count == GM_PTX_MOST_ARGUMENTS) {
            return gm_ptx_refuse(parser, "there are too many operands");
        }
        GM_TRY(gm_ptx_parse_argument(parser, &arguments[(*count)++]));
    } while (gm_ptx_accept(parser, ","));
    return gm_ptx_sees(parser, ";") ? GM_OK : gm_ptx_unexpected(parser, "',' or ';'");
}

/* Tries each form whose modifiers match. If none fits, the closest one gives the error. */
static gm_kind choose_form(gm_ptx_parser *parser, const mnemonic *name, search place,
                           gm_ptx_instruction *instruction) {
    gm_ptx_argument arguments[GM_PTX_MOST_ARGUMENTS];
    size_t count;
    GM_TRY(parse_arguments(parser, arguments, &count));
    size_t first_operand = parser->module->operands.count;
    const gm_ptx_form *nearest = place.form;
    size_t furthest = 0;
    size_t progress;
    for (const gm_ptx_form *form = place.form; form; form = next_form(&place, name)) {
        gm_ptx_instruction attempt = *instruction;
        attempt.form = form;
        gm_kind kind = gm_ptx_bind(parser, &attempt, arguments, count, &progress);
        if (kind != GM_COMPILE) {
            *instruction = attempt;
            return kind;
        }
        parser->module->operands.count = first_operand;
        nearest = progress > furthest ? form : nearest;
        furthest = gm_max(furthest, progress);
    }
    instruction->form = nearest;
    gm_kind kind = gm_ptx_bind(parser, instruction, arguments, count, &progress);
    if (kind == GM_COMPILE) {
        gm_error_append(parser->error, " in '%.*s'", GM_TEXT_ARGS(name->whole));
    }
    return kind;
}

gm_kind gm_ptx_parse_instruction(gm_ptx_parser *parser, gm_text opcode,
                                 gm_ptx_instruction instruction) {
    instruction.line = parser->line;
    mnemonic name;
    GM_TRY(parse_mnemonic(parser, opcode, &name));
    search place = {0};
    instruction.form = next_form(&place, &name);
    instruction.mode.elements = 1;
    for (size_t i = 0; i < name.word_count; i++) {
        gm_ptx_mode_add(&instruction.mode, name.words[i]);
    }
    if (!instruction.form ||
        instruction.mode.types[0].bits / 8 * instruction.mode.elements > GM_PTX_WIDEST_ACCESS) {
        GM_TRY(gm_ptx_refuse_function(parser, "the instruction '%.*s' is unknown or not supported",
                                      GM_TEXT_ARGS(name.whole)));
        GM_TRY(gm_ptx_skip_statement(parser));
        instruction.form = &gm_ptx_unsupported_form;
        return emit(parser, instruction);
    }
    GM_TRY(instruction.form->operands ? choose_form(parser, &name, place, &instruction)
                                      : gm_ptx_parse_transfer(parser, &instruction));
    GM_TRY(gm_ptx_expect(parser, ";"));
    return emit(parser, instruction);
}
