/* The functions that the driver supplies to kernels: vprintf, __assertfail, malloc and free. */
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "ptx/instructions/form.h"
#include "ptx/run/access.h"
#include "ptx/run/heap.h"

enum {
    LONGEST_TEXT = 8192, /* of a format, of one string, and of one call's output */
    MOST_ARGUMENTS = 32, /* CUDA prints any further conversions as they are written */
    WIDEST_FIELD = 1024,
    PRINTF_COST = 256 /* in instructions, for each thread, besides one for each byte */
};

typedef struct {
    gm_ptx_machine *machine;
    unsigned lane;
    uint64_t next_argument;
    int argument_count;
    size_t length;
    char output[LONGEST_TEXT];
    char format[LONGEST_TEXT];
    char string[LONGEST_TEXT];
} printer;

typedef struct {
    char flags[8];
    int width;
    int precision; /* negative if not given */
    unsigned bits;
    char letter;
} conversion;

/* Reads no further than the NUL, or than fits. */
static void read_string(gm_ptx_machine *machine, unsigned lane, uint64_t address, char *text,
                        size_t capacity) {
    if (address == 0) {
        snprintf(text, capacity, "%s", "(null)");
        return;
    }
    size_t length = 0;
    uint64_t byte;
    while (length + 1 < capacity && gm_ptx_peek(machine, lane, address + length, 1, &byte) &&
           byte) {
        text[length++] = (char)byte;
    }
    text[length] = '\0';
}

static uint64_t take_argument(printer *print, uint32_t bytes) {
    uint64_t address = gm_round_up(print->next_argument, bytes);
    uint64_t value = 0;
    gm_ptx_peek(print->machine, print->lane, address, bytes, &value);
    print->next_argument = address + bytes;
    print->argument_count++;
    return value;
}

static int parse_number(printer *print, const char **cursor) {
    int64_t number = 0;
    if (**cursor == '*') {
        ++*cursor;
        number = gm_ptx_signed(take_argument(print, 4), 32);
    }
    for (; **cursor >= '0' && **cursor <= '9'; ++*cursor) {
        number = llabs(number) > WIDEST_FIELD ? number : number * 10 + (**cursor - '0');
    }
    return (int)(number > WIDEST_FIELD    ? WIDEST_FIELD
                 : number < -WIDEST_FIELD ? -WIDEST_FIELD
                                          : number);
}

/* Starts after the percent sign, and stops at the letter. */
static conversion parse_conversion(printer *print, const char **cursor) {
    conversion field = {.precision = -1, .bits = 32};
    for (size_t count = 0; **cursor && strchr("-+ #0", **cursor); ++*cursor) {
        if (!strchr(field.flags, **cursor)) {
            field.flags[count++] = **cursor;
        }
    }
    field.width = parse_number(print, cursor);
    if (**cursor == '.') {
        ++*cursor;
        field.precision = parse_number(print, cursor);
    }
    for (; **cursor && strchr("hlzjtL", **cursor); ++*cursor) {
        field.bits = **cursor != 'h' ? 64 : field.bits == 32 ? 16 : 8;
    }
    field.letter = **cursor;
    return field;
}

/* The host's printf sees only formats made here, whose arguments are known to match. False for a
 * conversion that CUDA does not have, %n among them. */
static bool convert(printer *print, conversion field) {
    char *end = print->output + print->length;
    size_t room = sizeof print->output - print->length;
    char format[24];
    if (field.letter && strchr("diouxX", field.letter)) {
        gm_ptx_type type = {strchr("di", field.letter) ? GM_PTX_SIGNED : GM_PTX_UNSIGNED,
                            (uint8_t)field.bits, 1, 0};
        uint64_t value = gm_ptx_extend(take_argument(print, field.bits == 64 ? 8 : 4), type);
        snprintf(format, sizeof format, "%%%s*.*ll%c", field.flags, field.letter);
        snprintf(end, room, format, field.width, field.precision, (unsigned long long)value);
    } else if (field.letter && strchr("eEfFgGaA", field.letter)) {
        double value = gm_double_of(take_argument(print, 8));
        snprintf(format, sizeof format, "%%%s*.*%c", field.flags, field.letter);
        snprintf(end, room, format, field.width, field.precision, value);
    } else if (field.letter && strchr("scp", field.letter)) {
        uint64_t value = take_argument(print, field.letter == 'c' ? 4 : 8);
        if (field.letter == 's') {
            size_t capacity =
                field.precision < 0 ? sizeof print->string : (size_t)field.precision + 1;
            read_string(print->machine, print->lane, value, print->string, capacity);
        } else if (field.letter == 'c') {
            snprintf(print->string, sizeof print->string, "%c", (char)value);
        } else {
            snprintf(print->string, sizeof print->string, value ? "0x%llx" : "(nil)",
                     (unsigned long long)value);
        }
        int width = strchr(field.flags, '-') ? -abs(field.width) : field.width;
        snprintf(end, room, "%*.*s", width, (int)room - 1, print->string);
    } else {
        return false;
    }
    print->length += strlen(end);
    return true;
}

static void expand(printer *print) {
    const char *cursor = print->format;
    while (*cursor && print->length + 1 < sizeof print->output &&
           !gm_ptx_has_failed(print->machine)) {
        const char *start = cursor++;
        if (*start == '%' && *cursor == '%') {
            cursor++;
        } else if (*start == '%' && print->argument_count < MOST_ARGUMENTS) {
            if (convert(print, parse_conversion(print, &cursor))) {
                cursor++;
                continue;
            }
            cursor = start + 1;
        }
        print->output[print->length++] = *start;
    }
}

/* Gives the number of arguments, or -1 for a NULL format, as CUDA's printf does. */
static int print_for_lane(printer *print, unsigned lane) {
    gm_ptx_machine *machine = print->machine;
    uint64_t format = gm_ptx_passed_get(machine, &machine->sources[1], lane);
    if (format == 0) {
        return -1;
    }
    print->lane = lane;
    print->next_argument = gm_ptx_passed_get(machine, &machine->sources[2], lane);
    print->argument_count = 0;
    print->length = 0;
    read_string(machine, lane, format, print->format, sizeof print->format);

    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* the host's may use commas */
    if (!plain) {
        gm_ptx_fault(machine, GM_PTX_HOST_MEMORY, lane, "the host is out of memory");
        return -1;
    }
    locale_t hosts = uselocale(plain);
    expand(print);
    uselocale(hosts);
    freelocale(plain);

    machine->clock += PRINTF_COST + print->length;
    if (machine->launch->print && !gm_ptx_has_failed(machine)) {
        machine->launch->print(machine->launch->context, (gm_text){print->output, print->length});
    }
    return print->argument_count;
}

static void print_formatted(gm_ptx_machine *machine) {
    printer print;
    print.machine = machine;
    gm_ptx_lanes counts = {0};
    GM_PTX_EACH_LANE(lane, machine->active) {
        if (!gm_ptx_has_failed(machine)) {
            counts[lane] = (uint64_t)print_for_lane(&print, lane);
        }
    }
    if (machine->instruction->results.count > 0) {
        gm_ptx_passed_set(machine, machine->results, counts);
    }
}

static void fail_assertion(gm_ptx_machine *machine) {
    const gm_ptx_operand *arguments = machine->sources + 1;
    unsigned lane = gm_ptx_first_lane(machine->active);
    char condition[200];
    char file[120];
    char function[120];
    read_string(machine, lane, gm_ptx_passed_get(machine, &arguments[0], lane), condition,
                sizeof condition);
    read_string(machine, lane, gm_ptx_passed_get(machine, &arguments[1], lane), file, sizeof file);
    read_string(machine, lane, gm_ptx_passed_get(machine, &arguments[3], lane), function,
                sizeof function);
    gm_ptx_fault(machine, GM_PTX_ASSERT, lane, "the assertion `%s` failed at %s:%u, in %s",
                 condition, file, (uint32_t)gm_ptx_passed_get(machine, &arguments[2], lane),
                 function);
}

static void allocate(gm_ptx_machine *machine) {
    gm_ptx_heap *heap = machine->launch->heap;
    gm_ptx_lanes addresses = {0};
    GM_PTX_EACH_LANE(lane, heap ? machine->active : 0) {
        uint64_t bytes = gm_ptx_passed_get(machine, &machine->sources[1], lane);
        addresses[lane] = gm_ptx_heap_allocate(heap, bytes, &machine->clock);
        machine->clock++;
    }
    if (machine->instruction->results.count > 0) {
        gm_ptx_passed_set(machine, machine->results, addresses);
    }
}

static void release(gm_ptx_machine *machine) {
    gm_ptx_heap *heap = machine->launch->heap;
    GM_PTX_EACH_LANE(lane, machine->active) {
        uint64_t address = gm_ptx_passed_get(machine, &machine->sources[1], lane);
        if (address != 0 && !(heap && gm_ptx_heap_release(heap, address, &machine->clock))) {
            gm_ptx_fault(machine, GM_PTX_ILLEGAL_ADDRESS, lane,
                         "a free of 0x%llx, which is not from malloc or was already freed",
                         (unsigned long long)address);
            return;
        }
        machine->clock++;
    }
}

const gm_ptx_builtin *gm_ptx_builtin_find(const char *name, size_t parameter_count) {
    static const gm_ptx_builtin builtins[] = {
        {"vprintf", 2, .execute = print_formatted, .needs_one_thread = true},
        {"__assertfail", 5, .execute = fail_assertion},
        {"malloc", 1, .execute = allocate, .uses_heap = true, .needs_one_thread = true},
        {"free", 1, .execute = release, .uses_heap = true, .needs_one_thread = true},
    };
    for (size_t i = 0; i < GM_COUNT(builtins); i++) {
        if (strcmp(name, builtins[i].name) == 0 && parameter_count == builtins[i].parameter_count) {
            return &builtins[i];
        }
    }
    return NULL;
}
