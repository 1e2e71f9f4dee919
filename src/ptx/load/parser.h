/* The parser's state and internal functions. It reads the source once, and decodes each instruction
 * as it goes. The module owns whatever the parser allocates for it, even after a failure. */
#pragma once

#include "ptx/instructions/form.h"
#include "ptx/load/lexer.h"

/* These keep the time, memory and C stack that a load needs within bounds. */
enum {
    GM_PTX_MOST_SOURCE_BYTES = 64 << 20,
    GM_PTX_MOST_INSTRUCTIONS = 1 << 20,
    GM_PTX_MOST_OPERANDS = 1 << 23,
    GM_PTX_MOST_NAMES = 1 << 20, /* in scope at once */
    GM_PTX_MOST_FUNCTIONS = 1 << 16,
    GM_PTX_MOST_REGISTERS = 1 << 18, /* used in one function */
    GM_PTX_MOST_NESTING = 64,
    GM_PTX_MOST_ALIGNMENT = 1 << 16,
    GM_PTX_MOST_CONST_BYTES = 1 << 16,
    GM_PTX_MOST_PARAMETER_BYTES = 32764,
    GM_PTX_MOST_CALL_OPERANDS = 1024,
    GM_PTX_MOST_ARGUMENTS = 6, /* of an instruction */
    GM_PTX_MOST_WORDS = 24,    /* after an opcode */
    GM_PTX_MOST_DIMENSIONS = 8
};

#define GM_PTX_MOST_GLOBAL_BYTES (UINT64_C(1) << 36)

typedef enum {
    GM_PTX_SYMBOL_REGISTER,
    GM_PTX_SYMBOL_VARIABLE,
    GM_PTX_SYMBOL_EXTERNAL, /* a variable of some other module */
    GM_PTX_SYMBOL_FUNCTION,
    GM_PTX_SYMBOL_LABEL,
    GM_PTX_SYMBOL_TARGETS,  /* .branchtargets */
    GM_PTX_SYMBOL_PROTOTYPE /* .callprototype and .calltargets */
} gm_ptx_symbol_kind;

typedef struct {
    gm_text name;
    gm_ptx_symbol_kind kind;
    gm_ptx_type type;
    uint8_t elements;
    gm_ptx_space space;
    uint32_t range;         /* the 100 of %r<100>, or 0 */
    uint64_t bytes;         /* of one variable */
    gm_ptx_operand address; /* of a variable in its space, or of a function or a label */
    gm_ptx_operands targets;

    /* Set when it is declared. */
    uint32_t depth;
    uint32_t serial;
    uint32_t hidden; /* one more than the index of the earlier symbol with the same key, or 0 */
} gm_ptx_symbol;

/* A use of a label, which may come before the label does. */
typedef struct {
    gm_text name;
    uint32_t suffix; /* one more than a number that follows the name, or 0 */
    uint32_t operand;
    uint32_t line;
} gm_ptx_reference;

typedef struct {
    gm_ptx_module *module;
    gm_error *error;
    gm_ptx_lexer lexer;
    gm_ptx_token token; /* the next, not yet taken */
    uint32_t line;      /* of the last token taken */

    GM_ARRAY(gm_ptx_symbol) symbols; /* those in scope, outermost first */
    gm_map names;                    /* a name's hash to one more than its latest symbol's index */
    uint32_t depth;
    uint32_t serial;
    uint32_t reference_count;
    uint32_t frame_alignment; /* the strictest in the module */

    /* These describe the function being read. */
    uint32_t function;
    gm_map slots; /* a register gets its slot on first use, since most are never used */
    uint32_t register_count;
    uint32_t frame_top;
    uint32_t frame_floor; /* a scope's end frees its call parameters, but no local variable */
    uint32_t frame_bytes;
    GM_ARRAY(gm_ptx_reference) references;
    uint32_t source_file;
    uint32_t source_line;
    uint32_t own_file; /* that of the last .loc that was not inlined */
} gm_ptx_parser;

/* tokens.c */

void gm_ptx_set_error(gm_ptx_parser *parser, const char *format, ...) GM_PRINTF(2, 3);
void gm_ptx_set_unexpected(gm_ptx_parser *parser, const char *wanted);

/* Both evaluate to GM_COMPILE. They are macros so that static analysis sees the value. */
#define gm_ptx_refuse(parser, ...) (gm_ptx_set_error((parser), __VA_ARGS__), (gm_kind)GM_COMPILE)
#define gm_ptx_unexpected(parser, wanted)                                                          \
    (gm_ptx_set_unexpected((parser), (wanted)), (gm_kind)GM_COMPILE)

/* Records something unsupported in the current function. The load goes on, and the kernels that
 * reach the function are refused. Fails only if the host is out of memory. */
gm_kind gm_ptx_refuse_function(gm_ptx_parser *parser, const char *format, ...) GM_PRINTF(2, 3);

gm_ptx_token gm_ptx_take(gm_ptx_parser *parser);
bool gm_ptx_sees(const gm_ptx_parser *parser, const char *text);
bool gm_ptx_accept(gm_ptx_parser *parser, const char *text);
gm_kind gm_ptx_expect(gm_ptx_parser *parser, const char *text);
gm_kind gm_ptx_expect_name(gm_ptx_parser *parser, gm_text *name);

/* Skips from an opening mark to the one that closes it. */
gm_kind gm_ptx_skip_group(gm_ptx_parser *parser, const char *open, const char *close);

static inline gm_text gm_ptx_without_dot(gm_text word) {
    return (gm_text){word.data + 1, word.length - 1};
}

/* expression.c */

typedef enum {
    GM_PTX_CONSTANT_SIGNED,
    GM_PTX_CONSTANT_UNSIGNED,
    GM_PTX_CONSTANT_DOUBLE,
    GM_PTX_CONSTANT_SINGLE /* 0f3F800000 */
} gm_ptx_constant_kind;

typedef struct {
    gm_ptx_constant_kind kind;
    uint64_t bits;
} gm_ptx_constant;

gm_kind gm_ptx_parse_constant(gm_ptx_parser *parser, gm_ptx_constant *constant);
gm_kind gm_ptx_parse_integer(gm_ptx_parser *parser, uint64_t *value);

/* One literal, from 0 to `most`. */
gm_kind gm_ptx_parse_count(gm_ptx_parser *parser, uint32_t most, uint32_t *count);

/* False for a real constant and a type that cannot hold one. */
bool gm_ptx_constant_as(gm_ptx_constant constant, gm_ptx_type type, uint64_t *bits);

/* symbols.c */

gm_kind gm_ptx_declare(gm_ptx_parser *parser, gm_ptx_symbol symbol);

/* Returns NULL, or a symbol valid until the next declaration. `index` gets the 7 of %r7. */
gm_ptx_symbol *gm_ptx_lookup(const gm_ptx_parser *parser, gm_text name, uint32_t *index);

/* The first slot of a register; a vector's elements follow it. */
gm_kind gm_ptx_slot_of(gm_ptx_parser *parser, const gm_ptx_symbol *symbol, uint32_t index,
                       uint32_t *slot);

gm_kind gm_ptx_push_operand(gm_ptx_parser *parser, gm_ptx_operand operand);

/* Reads a label's name, and pushes an operand that will hold its place. `L<3>` is L0, L1 and L2. */
gm_kind gm_ptx_parse_label_use(gm_ptx_parser *parser, bool may_be_range);

/* Resolves the references from `first_reference` on against the innermost scope's labels, and then
 * removes that scope's names. */
void gm_ptx_close_scope(gm_ptx_parser *parser, size_t first_reference);

/* variables.c and initializer.c */

typedef struct {
    gm_ptx_symbol symbol;
    const char *type_name;
    uint32_t alignment;
    uint64_t dimensions[GM_PTX_MOST_DIMENSIONS]; /* the first is 0 if the array has no size */
    uint32_t dimension_count;
} gm_ptx_declaration;

/* Reads `.align 8 .v2 .b32`, and then `name[4]`. */
gm_kind gm_ptx_parse_type(gm_ptx_parser *parser, gm_ptx_declaration *declaration);
gm_kind gm_ptx_parse_declarator(gm_ptx_parser *parser, gm_ptx_declaration *declaration);

gm_kind gm_ptx_place_in_frame(gm_ptx_parser *parser, gm_ptx_declaration *declaration);

/* Extends constant memory to `end`, with zeros. */
gm_kind gm_ptx_grow_constants(gm_ptx_parser *parser, uint64_t end);

/* Adds a global or constant variable to those that the host can ask for. */
gm_kind gm_ptx_list_variable(gm_ptx_parser *parser, const gm_ptx_symbol *symbol);

/* Puts constant memory after the global variables, once all are declared. */
void gm_ptx_place_constants(gm_ptx_module *module);

bool gm_ptx_sees_variables(const gm_ptx_parser *parser);
gm_kind gm_ptx_parse_variables(gm_ptx_parser *parser, bool is_external);

/* Reads what follows the `=`, and gives an array that has no size its size. */
gm_kind gm_ptx_parse_initializer(gm_ptx_parser *parser, gm_ptx_declaration *declaration);

/* operands.c */

/* A scalar as it was written, before its instruction gives it a type. */
typedef struct {
    gm_ptx_operand operand;
    bool is_constant;
    gm_ptx_constant constant;
    gm_ptx_space space; /* of a variable, or else generic */
    bool is_whole;      /* a variable's bare name */
    gm_ptx_selector selector;
} gm_ptx_term;

typedef enum {
    GM_PTX_SCALAR,
    GM_PTX_VECTOR,
    GM_PTX_PAIR,    /* p|q */
    GM_PTX_ADDRESS, /* [a + 4] */
    GM_PTX_ELEMENT  /* a[4]: an address or, for mov, a scalar */
} gm_ptx_shape;

typedef struct {
    gm_ptx_shape shape;
    size_t count;
    gm_ptx_term terms[GM_PTX_MOST_ELEMENTS];
} gm_ptx_argument;

gm_kind gm_ptx_parse_argument(gm_ptx_parser *parser, gm_ptx_argument *argument);

/* bind.c: pushes the instruction's operands if the arguments match its form. Otherwise it fails
 * with Compile, and `progress` says how far the match got. */
gm_kind gm_ptx_bind(gm_ptx_parser *parser, gm_ptx_instruction *instruction,
                    const gm_ptx_argument *arguments, size_t count, size_t *progress);

/* decode.c: reads the rest of an instruction, whose guard is in `instruction` already. */
gm_kind gm_ptx_parse_instruction(gm_ptx_parser *parser, gm_text opcode,
                                 gm_ptx_instruction instruction);
gm_kind gm_ptx_emit_return(gm_ptx_parser *parser);

/* transfer.c: reads the operands of a branch or a call. */
gm_kind gm_ptx_parse_transfer(gm_ptx_parser *parser, gm_ptx_instruction *instruction);

/* functions.c: both start after their directive. */
gm_kind gm_ptx_parse_function(gm_ptx_parser *parser, bool is_kernel);
gm_kind gm_ptx_parse_alias(gm_ptx_parser *parser);

/* body.c */
gm_kind gm_ptx_skip_statement(gm_ptx_parser *parser);
gm_kind gm_ptx_parse_body(gm_ptx_parser *parser);
gm_kind gm_ptx_parse_pragma(gm_ptx_parser *parser);
gm_kind gm_ptx_parse_file(gm_ptx_parser *parser);

/* order.c: ranks a function's instructions and marks their join points. */
gm_kind gm_ptx_order(gm_ptx_module *module, const gm_ptx_function *function, gm_error *error);

/* traits.c: fills in the `traits` of a function's instructions. */
gm_kind gm_ptx_assign_traits(gm_ptx_module *module, const gm_ptx_function *function,
                             gm_error *error);

/* link.c: checks the calls, finds what each kernel reaches, and lays out its shared memory. */
gm_kind gm_ptx_link(gm_ptx_parser *parser);
