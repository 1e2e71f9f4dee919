/* A pickle is a program for a stack machine; Python's pickletools module describes each opcode.
 * Here the stack, the memo and all containers hold 32-bit ids, so no value is ever copied. */
#include "format/pickle.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>

#include "format/locate.h"
#include "format/pickle_opcodes.h"
#include "format/scan.h"

#define UNSET UINT32_MAX

typedef struct {
    gm_pickle *pickle;
    gm_error *error;
    gm_text rest;
    uint32_t offset; /* of the opcode being run */
    GM_ARRAY(gm_pickle_id) stack;
    GM_ARRAY(gm_pickle_id) memo;
    GM_ARRAY(size_t) outer_floors;
    size_t floor; /* the height of the stack at the newest mark; no opcode reaches below it */
} machine;

static gm_kind corrupt(machine *run, const char *reason) {
    return gm_fail(run->error, GM_CORRUPT, "%s", reason);
}

static inline gm_kind take(machine *run, uint64_t length, const char **data) {
    if (length > run->rest.length) {
        return corrupt(run, "the file ends inside the pickle; was it cut short?");
    }
    *data = run->rest.data;
    run->rest = gm_text_from(run->rest, length);
    return GM_OK;
}

/* A little-endian number of up to eight bytes. */
static inline gm_kind take_number(machine *run, size_t width, uint64_t *number) {
    const char *data;
    GM_TRY(take(run, width, &data));
    uint64_t little = 0;
    memcpy(&little, data, width);
    *number = le64toh(little);
    return GM_OK;
}

static inline gm_kind push(machine *run, gm_pickle_id id) {
    return GM_ARRAY_PUSH(&run->stack, id) ? GM_OK : gm_fail_host_memory(run->error);
}

/* Each opcode makes at most one value, and the input is under 4 GiB, so ids cannot overflow. */
static inline gm_kind push_new(machine *run, gm_pickle_type type, gm_pickle_value value) {
    value.type = (uint8_t)type;
    value.offset = run->offset;
    if (!GM_ARRAY_PUSH(&run->pickle->values, value)) {
        return gm_fail_host_memory(run->error);
    }
    return push(run, (gm_pickle_id)(run->pickle->values.count - 1));
}

static inline gm_kind require_values(machine *run, size_t count) {
    if (run->stack.count - run->floor < count) {
        return corrupt(run, "an opcode needs more values than the pickle has made");
    }
    return GM_OK;
}

/* The value `depth` places below the top of the stack. */
static inline gm_pickle_id peek(const machine *run, size_t depth) {
    return run->stack.items[run->stack.count - 1 - depth];
}

static inline gm_kind push_unsigned(machine *run, size_t width) {
    uint64_t number;
    GM_TRY(take_number(run, width, &number));
    return push_new(run, GM_PICKLE_UNSIGNED, (gm_pickle_value){.integer = number});
}

/* Two's complement, little-endian, of any length. */
static gm_kind push_signed(machine *run, uint64_t length) {
    const char *data;
    GM_TRY(take(run, length, &data));
    bool negative = length > 0 && (data[length - 1] & 0x80) != 0;
    unsigned char padding = negative ? 0xFF : 0;
    while (length > 0 && (unsigned char)data[length - 1] == padding) {
        length--;
    }
    uint64_t number = negative ? UINT64_MAX : 0;
    for (size_t i = length; i > 0 && length <= sizeof number; i--) {
        number = number << 8 | (unsigned char)data[i - 1];
    }
    if (length > sizeof number || (negative && number <= INT64_MAX)) {
        return push_new(run, GM_PICKLE_HUGE, (gm_pickle_value){0});
    }
    return push_new(run, negative ? GM_PICKLE_NEGATIVE : GM_PICKLE_UNSIGNED,
                    (gm_pickle_value){.integer = number});
}

static inline gm_kind push_long(machine *run, size_t length_width) {
    uint64_t length;
    GM_TRY(take_number(run, length_width, &length));
    return push_signed(run, length);
}

static gm_kind push_real(machine *run) {
    uint64_t bits;
    GM_TRY(take_number(run, sizeof bits, &bits));
    /* The format's only big-endian field. */
    return push_new(run, GM_PICKLE_REAL, (gm_pickle_value){.integer = __builtin_bswap64(bits)});
}

static inline gm_kind push_text(machine *run, gm_pickle_type type, size_t length_width) {
    uint64_t length;
    const char *data;
    GM_TRY(take_number(run, length_width, &length));
    GM_TRY(take(run, length, &data));
    uint32_t first = (uint32_t)(data - run->pickle->input.data);
    return push_new(run, type, (gm_pickle_value){.first = first, .count = (uint32_t)length});
}

/* Moves a container's items to the end of the array, with room for `wanted` in all. The first fill
 * is nearly always the only one and gets an exact fit; later ones double. */
static gm_kind make_room(machine *run, gm_pickle_value *container, size_t wanted) {
    gm_pickle *pickle = run->pickle;
    size_t room = wanted;
    if (container->count > 0) {
        container->room_log2 = (uint8_t)(64 - __builtin_clzll(wanted));
        room = (size_t)1 << container->room_log2;
    }
    if (room > UINT32_MAX - pickle->items.count) {
        return gm_fail(run->error, GM_UNSUPPORTED, "the pickle has too many items");
    }
    if (!GM_ARRAY_RESERVE(&pickle->items, room)) {
        return gm_fail_host_memory(run->error);
    }
    memcpy(pickle->items.items + pickle->items.count, pickle->items.items + container->first,
           container->count * sizeof(gm_pickle_id));
    container->first = (uint32_t)pickle->items.count;
    pickle->items.count += room;
    return GM_OK;
}

/* Moves the top `count` values of the stack into a container. */
static gm_kind move_items(machine *run, gm_pickle_value *container, size_t count) {
    if (count == 0) {
        return GM_OK;
    }
    if (container->type == GM_PICKLE_DICT && count % 2 != 0) {
        return corrupt(run, "a dict has a key with no value");
    }
    size_t wanted = container->count + count;
    if (container->room_log2 == 0 || wanted > (size_t)1 << container->room_log2) {
        GM_TRY(make_room(run, container, wanted));
    }
    run->stack.count -= count;
    memcpy(run->pickle->items.items + container->first + container->count,
           run->stack.items + run->stack.count, count * sizeof(gm_pickle_id));
    container->count = (uint32_t)wanted;
    return GM_OK;
}

/* Adds the top `count` values to the container below them. */
static gm_kind extend(machine *run, gm_pickle_type type, size_t count) {
    GM_TRY(require_values(run, count + 1));
    gm_pickle_value *container = &run->pickle->values.items[peek(run, count)];
    if (container->type != type) {
        return corrupt(run, "items are added to a value that cannot take them");
    }
    return move_items(run, container, count);
}

/* Replaces the top `count` values with a container of them. */
static gm_kind collect(machine *run, gm_pickle_type type, size_t count) {
    GM_TRY(require_values(run, count));
    gm_pickle_value container = {.type = (uint8_t)type};
    GM_TRY(move_items(run, &container, count));
    return push_new(run, type, container);
}

static inline gm_kind set_mark(machine *run) {
    if (!GM_ARRAY_PUSH(&run->outer_floors, run->floor)) {
        return gm_fail_host_memory(run->error);
    }
    run->floor = run->stack.count;
    return GM_OK;
}

/* Removes the newest mark, and counts the values above it. */
static gm_kind end_mark(machine *run, size_t *count) {
    if (run->outer_floors.count == 0) {
        return corrupt(run, "a group of values ends that never began");
    }
    *count = run->stack.count - run->floor;
    run->floor = run->outer_floors.items[--run->outer_floors.count];
    return GM_OK;
}

static gm_kind extend_from_mark(machine *run, gm_pickle_type type) {
    size_t count;
    GM_TRY(end_mark(run, &count));
    return extend(run, type, count);
}

static gm_kind collect_from_mark(machine *run, gm_pickle_type type) {
    size_t count;
    GM_TRY(end_mark(run, &count));
    return collect(run, type, count);
}

static gm_kind drop(machine *run, bool to_mark) {
    size_t count = 1;
    if (to_mark || run->stack.count == run->floor) {
        GM_TRY(end_mark(run, &count));
    }
    run->stack.count -= count;
    return GM_OK;
}

static gm_kind duplicate(machine *run) {
    GM_TRY(require_values(run, 1));
    return push(run, peek(run, 0));
}

static inline gm_kind remember(machine *run, uint64_t index) {
    GM_TRY(require_values(run, 1));
    /* Writers count up from zero, so this refuses only what would blow the memo up. */
    if (index > run->pickle->input.length) {
        return corrupt(run, "a memo index is larger than the file");
    }
    while (run->memo.count <= index) {
        if (!GM_ARRAY_PUSH(&run->memo, UNSET)) {
            return gm_fail_host_memory(run->error);
        }
    }
    run->memo.items[index] = peek(run, 0);
    return GM_OK;
}

static inline gm_kind remember_at(machine *run, size_t width) {
    uint64_t index;
    GM_TRY(take_number(run, width, &index));
    return remember(run, index);
}

static inline gm_kind recall(machine *run, size_t width) {
    uint64_t index;
    GM_TRY(take_number(run, width, &index));
    if (index >= run->memo.count || run->memo.items[index] == UNSET) {
        return corrupt(run, "the pickle refers to a value that it has not stored");
    }
    return push(run, run->memo.items[index]);
}

static gm_kind check_protocol(machine *run) {
    uint64_t protocol;
    GM_TRY(take_number(run, 1, &protocol));
    if (protocol < 2 || protocol > 5) {
        return gm_fail(run->error, GM_UNSUPPORTED,
                       "the pickle has protocol %" PRIu64 "; only 2 to 5 are read", protocol);
    }
    return GM_OK;
}

/* A frame only helps a reader to buffer. */
static gm_kind check_frame(machine *run) {
    uint64_t length;
    const char *data;
    GM_TRY(take_number(run, 8, &length));
    gm_text contents = run->rest;
    GM_TRY(take(run, length, &data));
    run->rest = contents;
    return GM_OK;
}

static gm_kind refuse_global(machine *run, bool named_on_stack) {
    gm_text module;
    gm_text name;
    if (named_on_stack) {
        GM_TRY(require_values(run, 2));
        module = gm_pickle_text(run->pickle, &run->pickle->values.items[peek(run, 1)]);
        name = gm_pickle_text(run->pickle, &run->pickle->values.items[peek(run, 0)]);
    } else {
        module = gm_text_take_line(&run->rest);
        name = gm_text_take_line(&run->rest);
    }
    return gm_fail(run->error, GM_UNSUPPORTED,
                   "the pickle names the global %s.%s; only plain data is read, and nothing is run",
                   GM_EXCERPT(module), GM_EXCERPT(name));
}

static gm_kind refuse_opcode(machine *run, unsigned char opcode) {
    if (opcode == OP_GLOBAL || opcode == OP_INST || opcode == OP_STACK_GLOBAL) {
        return refuse_global(run, opcode == OP_STACK_GLOBAL);
    }
    if (memchr(OBJECT_OPCODES, opcode, sizeof OBJECT_OPCODES - 1) != NULL) {
        return gm_fail(run->error, GM_UNSUPPORTED,
                       "opcode 0x%02x asks for a Python object; only plain data is read", opcode);
    }
    return gm_fail(run->error, GM_CORRUPT, "0x%02x is no opcode of pickle protocols 2 to 5",
                   opcode);
}

static inline gm_kind run_scalar_opcode(machine *run, unsigned char opcode) {
    switch (opcode) {
    case OP_NONE:
        return push_new(run, GM_PICKLE_NONE, (gm_pickle_value){0});
    case OP_NEWTRUE:
    case OP_NEWFALSE:
        return push_new(run, GM_PICKLE_BOOLEAN, (gm_pickle_value){.integer = opcode == OP_NEWTRUE});
    case OP_BININT1:
        return push_unsigned(run, 1);
    case OP_BININT2:
        return push_unsigned(run, 2);
    case OP_BININT:
        return push_signed(run, 4);
    case OP_LONG1:
        return push_long(run, 1);
    case OP_LONG4:
        return push_long(run, 4);
    case OP_BINFLOAT:
        return push_real(run);
    case OP_SHORT_BINUNICODE:
    case OP_SHORT_BINSTRING:
        return push_text(run, GM_PICKLE_STRING, 1);
    case OP_BINUNICODE:
    case OP_BINSTRING:
        return push_text(run, GM_PICKLE_STRING, 4);
    case OP_BINUNICODE8:
        return push_text(run, GM_PICKLE_STRING, 8);
    case OP_SHORT_BINBYTES:
        return push_text(run, GM_PICKLE_BYTES, 1);
    case OP_BINBYTES:
        return push_text(run, GM_PICKLE_BYTES, 4);
    case OP_BINBYTES8:
    case OP_BYTEARRAY8:
        return push_text(run, GM_PICKLE_BYTES, 8);
    default:
        return refuse_opcode(run, opcode);
    }
}

static inline gm_kind run_container_opcode(machine *run, unsigned char opcode) {
    switch (opcode) {
    case OP_EMPTY_LIST:
        return collect(run, GM_PICKLE_LIST, 0);
    case OP_LIST:
        return collect_from_mark(run, GM_PICKLE_LIST);
    case OP_APPEND:
        return extend(run, GM_PICKLE_LIST, 1);
    case OP_APPENDS:
        return extend_from_mark(run, GM_PICKLE_LIST);
    case OP_EMPTY_DICT:
        return collect(run, GM_PICKLE_DICT, 0);
    case OP_DICT:
        return collect_from_mark(run, GM_PICKLE_DICT);
    case OP_SETITEM:
        return extend(run, GM_PICKLE_DICT, 2);
    case OP_SETITEMS:
        return extend_from_mark(run, GM_PICKLE_DICT);
    case OP_EMPTY_TUPLE:
        return collect(run, GM_PICKLE_TUPLE, 0);
    case OP_TUPLE1:
    case OP_TUPLE2:
    case OP_TUPLE3:
        return collect(run, GM_PICKLE_TUPLE, (size_t)opcode - OP_TUPLE1 + 1);
    case OP_TUPLE:
        return collect_from_mark(run, GM_PICKLE_TUPLE);
    case OP_EMPTY_SET:
        return collect(run, GM_PICKLE_SET, 0);
    case OP_FROZENSET:
        return collect_from_mark(run, GM_PICKLE_SET);
    case OP_ADDITEMS:
        return extend_from_mark(run, GM_PICKLE_SET);
    default:
        return run_scalar_opcode(run, opcode);
    }
}

static inline gm_kind run_opcode(machine *run, unsigned char opcode) {
    switch (opcode) {
    case OP_BINGET:
        return recall(run, 1);
    case OP_LONG_BINGET:
        return recall(run, 4);
    case OP_MEMOIZE:
        return remember(run, run->memo.count);
    case OP_BINPUT:
        return remember_at(run, 1);
    case OP_LONG_BINPUT:
        return remember_at(run, 4);
    case OP_MARK:
        return set_mark(run);
    case OP_POP:
    case OP_POP_MARK:
        return drop(run, opcode == OP_POP_MARK);
    case OP_DUP:
        return duplicate(run);
    case OP_PROTO:
        return check_protocol(run);
    case OP_FRAME:
        return check_frame(run);
    default:
        return run_container_opcode(run, opcode);
    }
}

static gm_kind run_to_stop(machine *run) {
    gm_pickle *pickle = run->pickle;
    for (;;) {
        run->offset = (uint32_t)(pickle->input.length - run->rest.length);
        const char *opcode;
        GM_TRY(take(run, 1, &opcode));
        if (*opcode == OP_STOP) {
            break;
        }
        GM_TRY(run_opcode(run, (unsigned char)*opcode));
    }
    if (run->stack.count != 1 || run->outer_floors.count != 0) {
        return corrupt(run, "the pickle stops without making exactly one value");
    }
    pickle->root = peek(run, 0);
    pickle->end = (size_t)run->offset + 1;
    return GM_OK;
}

bool gm_looks_like_pickle(gm_text start) {
    return start.length > 0 && (unsigned char)start.data[0] == OP_PROTO;
}

gm_kind gm_pickle_read(gm_pickle *pickle, gm_text input, gm_error *error) {
    *pickle = (gm_pickle){.input = input};
    if (input.length > GM_PICKLE_MOST_BYTES) {
        return gm_fail(error, GM_UNSUPPORTED, "a pickle of 4 GiB or more is not read");
    }
    if (!GM_ARRAY_PUSH(&pickle->values, (gm_pickle_value){.type = GM_PICKLE_NONE})) {
        return gm_fail_host_memory(error);
    }
    machine run = {.pickle = pickle, .error = error, .rest = input};
    gm_kind kind = run_to_stop(&run);
    if (kind != GM_OK) {
        gm_error_locate(error, "offset %" PRIu32, run.offset);
    }
    free(run.stack.items);
    free(run.memo.items);
    free(run.outer_floors.items);
    return kind;
}

void gm_pickle_free(gm_pickle *pickle) {
    free(pickle->values.items);
    free(pickle->items.items);
    *pickle = (gm_pickle){0};
}

const gm_pickle_value *gm_pickle_get(const gm_pickle *pickle, const gm_pickle_value *dict,
                                     gm_text key) {
    /* From the end, because the last value set for a key is the one that Python keeps. */
    for (size_t end = dict->type == GM_PICKLE_DICT ? dict->count : 0; end > 0; end -= 2) {
        const gm_pickle_value *name = gm_pickle_item(pickle, dict, end - 2);
        if (name->type == GM_PICKLE_STRING && name->count == key.length &&
            gm_text_starts_with(gm_pickle_text(pickle, name), key)) {
            return gm_pickle_item(pickle, dict, end - 1);
        }
    }
    return &pickle->values.items[0];
}
