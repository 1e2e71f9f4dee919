/* Counts problems by their pair of lines while a launch runs, and words them when it ends. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "ptx/check/checker.h"
#include "ptx/instructions/form.h"

enum {
    MOST_NOTES = 1000
};

typedef struct {
    char text[256];
} phrase;

static bool is_race(gm_ptx_problem problem) {
    return problem <= GM_PTX_RACE_WITH_COPY;
}

static uint64_t line_of(const gm_ptx_machine *machine, uint32_t pc) {
    const gm_ptx_instruction *instruction = &machine->module->code.items[pc];
    return instruction->source_line == 0
               ? instruction->line
               : ((uint64_t)instruction->source_file + 1) << 32 | instruction->source_line;
}

void gm_ptx_note_problem(gm_ptx_machine *machine, gm_ptx_note note) {
    gm_ptx_checker *checker = machine->checker;
    if (machine->allowance.is_spent) {
        return;
    }
    uint64_t a = line_of(machine, note.first.pc);
    uint64_t b = line_of(machine, note.second.pc);
    uint64_t sort = (is_race(note.problem) ? GM_PTX_RACE : note.problem) * 8U + note.space;
    uint64_t key = gm_mix(gm_mix(gm_mix(sort) + gm_min(a, b)) + gm_max(a, b));
    gm_map_entry *entry = gm_map_find(&checker->note_of_lines, key);
    if (!entry && checker->notes.count < MOST_NOTES && GM_ARRAY_RESERVE(&checker->notes, 1) &&
        (entry = gm_map_insert(&checker->note_of_lines, key))) {
        entry->number = checker->notes.count;
        checker->notes.items[checker->notes.count++] = note;
    }
    if (entry) {
        checker->notes.items[entry->number].count++;
    }
    checker->has_lost_notes |= !entry;
}

/* "thread (3,0,0) of block (1,0,0) at kernel.cu:7" */
static phrase name_party(const gm_ptx_machine *machine, gm_ptx_party party) {
    const gm_ptx_instruction *instruction = &machine->module->code.items[party.pc];
    const char *file = gm_map_pointer(&machine->module->files, instruction->source_file);
    char line[128];
    if (file && instruction->source_line != 0) {
        const char *slash = strrchr(file, '/');
        snprintf(line, sizeof line, "%.100s:%u", slash ? slash + 1 : file,
                 instruction->source_line);
    } else {
        snprintf(line, sizeof line, "PTX line %u", instruction->line);
    }
    const uint32_t *grid = machine->launch->grid;
    phrase words;
    snprintf(words.text, sizeof words.text, "thread (%u,%u,%u) of block (%u,%u,%u) at %s",
             machine->thread_index[0][party.thread], machine->thread_index[1][party.thread],
             machine->thread_index[2][party.thread], party.block % grid[0],
             party.block / grid[0] % grid[1], party.block / grid[0] / grid[1], line);
    return words;
}

/* A variable declared in a function is mangled as in _ZZ6kernelE4tile, perhaps with a _0 after. */
static gm_text plain_name(const char *name) {
    const char *end = name + strlen(name);
    for (const char *at = end; strncmp(name, "_Z", 2) == 0 && at-- > name;) {
        char *after;
        size_t length = *at >= '1' && *at <= '9' ? strtoul(at, &after, 10) : 0;
        if (length > 0 && length <= (size_t)(end - after) && at[-1] == 'E' &&
            (after[length] == '\0' || after[length] == '_')) {
            return (gm_text){after, length};
        }
    }
    return gm_text_of(name);
}

/* "shared variable 'tile' (256 bytes) at offset 16" */
static phrase name_memory(const gm_ptx_machine *machine, const gm_ptx_note *note) {
    phrase words = {""};
    if (note->space == GM_PTX_GLOBAL) {
        return words; /* the launch's `report` knows the block */
    }
    snprintf(words.text, sizeof words.text, "%s memory at offset %" PRIu64,
             note->space == GM_PTX_SHARED ? "shared" : "local", note->detail);
    uint32_t meant = machine->module->code.items[note->first.pc].traits.variable;
    for (size_t i = 0; note->space == GM_PTX_SHARED && i < machine->entry->placements.count; i++) {
        gm_ptx_placement placement = machine->entry->placements.items[i];
        const gm_ptx_shared_variable *variable =
            &machine->module->shared_variables.items[placement.variable];
        uint32_t bytes = variable->is_dynamic ? machine->launch->shared_bytes : variable->bytes;
        if (meant ? meant - 1 == placement.variable : note->detail - placement.offset < bytes) {
            gm_text name = plain_name(variable->name);
            snprintf(words.text, sizeof words.text,
                     "shared variable '%.*s' (%u bytes) at offset %" PRId64,
                     (int)gm_min(name.length, 100), name.data, bytes,
                     (int64_t)note->detail - placement.offset);
        }
    }
    return words;
}

static const char *cure_for_race(const gm_ptx_machine *machine, const gm_ptx_note *note) {
    const gm_ptx_instruction *first = &machine->module->code.items[note->first.pc];
    const gm_ptx_instruction *second = &machine->module->code.items[note->second.pc];
    if (note->problem == GM_PTX_RACE_WITH_COPY) {
        return "the first is an asynchronous copy, so its thread must wait for it "
               "(cp.async.wait_group), and then meet the readers at a barrier";
    }
    if (first->traits.strength == GM_PTX_INDIVISIBLE &&
        second->traits.strength == GM_PTX_INDIVISIBLE) {
        return "an atomic of block scope does not cover another block, so use device scope";
    }
    if (note->first.block != note->second.block) {
        return "no barrier orders two blocks, so use atomics for both, or a second kernel, or "
               "__threadfence() and then an atomic flag";
    }
    return note->first.thread / GM_PTX_LANES == note->second.thread / GM_PTX_LANES
               ? "a warp's lanes need not run in step, so put __syncwarp() or __syncthreads() "
                 "between them, or use atomics for both"
               : "put __syncthreads() between them, or use atomics for both";
}

static const char *const verbs[] = {
    [GM_PTX_LOAD] = "reads", [GM_PTX_STORE] = "writes", [GM_PTX_ATOMIC] = "atomically updates"};

#define WORD(text, ...) snprintf((text), sizeof(text), __VA_ARGS__)

static void word_access(const gm_ptx_machine *machine, const gm_ptx_note *note,
                        gm_ptx_finding *finding) {
    phrase second = name_party(machine, note->second);
    WORD(finding->opening, "%s %s %s", name_party(machine, note->first).text,
         verbs[note->first.kind], name_memory(machine, note).text);
    if (is_race(note->problem)) {
        finding->kind = GM_FOUND_RACE;
        WORD(finding->rest, ", and %s %s it, with nothing to order them; %s", second.text,
             verbs[note->second.kind], cure_for_race(machine, note));
    } else if (note->problem == GM_PTX_SHARED_OVERRUN) {
        finding->kind = GM_FOUND_OUT_OF_BOUNDS;
        WORD(finding->rest, ", which is outside it; check the index against the array's size");
    } else {
        finding->kind = GM_FOUND_UNINITIALIZED_READ;
        WORD(finding->rest,
             ", which nothing has written, and %s uses the result; that memory is not cleared, so "
             "write it first",
             second.text);
    }
}

static void word_misuse(const gm_ptx_machine *machine, const gm_ptx_note *note,
                        gm_ptx_finding *finding) {
    phrase second = name_party(machine, note->second);
    unsigned detail = (unsigned)note->detail;
    finding->kind = GM_FOUND_BARRIER_MISUSE;
    WORD(finding->opening, "%s", name_party(machine, note->first).text);
    if (note->problem == GM_PTX_ABSENT_LANE_USED) {
        WORD(finding->rest,
             " shuffles from lane %u, which takes no part, and %s uses the result; keep that lane "
             "running and in the mask, or ignore what comes from it",
             detail, second.text);
    } else if (note->problem == GM_PTX_BARRIER_SKIPPED) {
        WORD(finding->rest,
             " waits for %s, which has passed that point by and gone on working; move the "
             "synchronization out of the branch or loop, so that all its threads reach it",
             second.text);
    } else if (note->problem == GM_PTX_BARRIERS_DIFFER) {
        WORD(finding->rest,
             " waits at one barrier, and %s at another; move __syncthreads() out of the branch, so "
             "that all threads reach the same one",
             second.text);
    } else if (note->problem == GM_PTX_NOT_IN_MASK) {
        WORD(finding->rest, " is not in its own mask 0x%08x; the mask must name every caller",
             detail);
    } else if (note->problem == GM_PTX_MASKS_DIFFER) {
        WORD(finding->rest,
             " gives the mask 0x%08x, and %s another; all its lanes must give the same", detail,
             second.text);
    } else {
        WORD(finding->rest, " waits for threads that never come; every thread that a barrier "
                            "counts or a mask names must reach it");
    }
}

void gm_ptx_report_notes(const gm_ptx_machine *machine) {
    const gm_ptx_note *notes = machine->checker->notes.items;
    size_t count = machine->checker->notes.count;
    /* A read that comes too early, or a write that goes astray, explains unwritten memory. */
    bool is_explained = false;
    for (size_t i = 0; i < count; i++) {
        is_explained |=
            notes[i].space == GM_PTX_SHARED && notes[i].problem != GM_PTX_UNWRITTEN_USED;
    }
    for (size_t i = 0; i < count; i++) {
        const gm_ptx_note *note = &notes[i];
        if (is_explained && note->space == GM_PTX_SHARED &&
            note->problem == GM_PTX_UNWRITTEN_USED) {
            continue;
        }
        gm_ptx_finding finding = {.count = note->count};
        if (note->space == GM_PTX_GENERIC) {
            word_misuse(machine, note, &finding);
        } else {
            finding.space = note->space == GM_PTX_GLOBAL   ? "global"
                            : note->space == GM_PTX_SHARED ? "shared"
                                                           : "local";
            finding.ptr = note->space == GM_PTX_GLOBAL ? note->detail : 0;
            word_access(machine, note, &finding);
        }
        machine->launch->report(machine->launch->context, &finding);
    }
}
