/* Words the findings that concern one launch alone. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "sim/kernel.h"

const char *gm_source_file_of(const gm_running_kernel *kernel, const gm_ptx_access *access) {
    const char *file = gm_ptx_file_name(kernel->function->module, access->source_file);
    const char *slash = file ? strrchr(file, '/') : NULL;
    return slash ? slash + 1 : file ? file : "";
}

gm_place gm_place_of(const gm_running_kernel *kernel, const gm_ptx_access *access) {
    const char *file = gm_source_file_of(kernel, access);
    char source[128] = "";
    if (file[0] != '\0' && access->source_line != 0) {
        snprintf(source, sizeof source, ", %.100s:%u", file, access->source_line);
    }
    gm_place words;
    snprintf(words.text, sizeof words.text, "block (%u,%u,%u), thread (%u,%u,%u), PTX line %u%s",
             access->block[0], access->block[1], access->block[2], access->thread[0],
             access->thread[1], access->thread[2], access->line, source);
    return words;
}

static void add(const gm_running_kernel *kernel, const gm_ptx_finding *found) {
    const gm_actor *actor = &kernel->work->actor;
    gm_finding finding = {.kind = found->kind,
                          .streams = {actor->stream_id},
                          .stream_count = 1,
                          .kernel = gm_text_of(kernel->function->kernel->name),
                          .space = found->space,
                          .count = found->count};
    gm_sim_block *block = found->ptr ? gm_block_at(kernel->gpu, found->ptr, kernel->work) : NULL;
    char memory[400] = "";
    if (block) {
        block->raced |= found->kind == GM_FOUND_RACE;
        finding.tag = (gm_text){block->tag, block->tag_length};
        finding.offset = (int64_t)(found->ptr - block->node.key);
        finding.generation = block->generation;
        snprintf(memory, sizeof memory, "block '%.*s' (%" PRIu64 " bytes) at offset %" PRId64,
                 GM_TEXT_ARGS(finding.tag), block->bytes, finding.offset);
    } else if (found->ptr) {
        snprintf(memory, sizeof memory, "0x%" PRIx64, found->ptr);
    }
    char times[48] = "";
    if (found->count > 1) {
        snprintf(times, sizeof times, " (%" PRIu64 " times in this launch)", found->count);
    }
    bool has_origin = actor->origin[0] != '\0';
    gm_findings_add(kernel->gpu->findings, finding, "in the %s %s%s%s%s, %s%s%s%s",
                    kernel->work->name, gm_actor_whereabouts(actor).text, has_origin ? " (" : "",
                    actor->origin, has_origin ? ")" : "", found->opening, memory, found->rest,
                    times);
}

void gm_report_in_kernel(const gm_running_kernel *kernel, const gm_ptx_finding *found) {
    if (found->kind != GM_FOUND_OUT_OF_BOUNDS || kernel->gpu->options.strict) {
        add(kernel, found);
    }
}

static gm_ptx_finding finding_at(const gm_running_kernel *kernel, gm_finding_kind kind,
                                 const gm_ptx_access *access) {
    gm_ptx_finding found = {.kind = kind, .space = "global", .ptr = access->ptr, .count = 1};
    snprintf(found.opening, sizeof found.opening, "%s, %s ", gm_place_of(kernel, access).text,
             access->kind == GM_PTX_LOAD ? "reads" : "writes");
    return found;
}

void gm_report_bad_stores(const gm_running_kernel *kernel, const gm_buffer_argument *buffer) {
    gm_ptx_finding found = finding_at(kernel, GM_FOUND_ACCESS_MISUSE, &buffer->first_bad_store);
    found.count = buffer->bad_stores;
    snprintf(
        found.rest, sizeof found.rest,
        " through argument %zu, which the signature calls \"in\"; call it \"inout\" or \"out\"",
        buffer->position);
    add(kernel, &found);
}

void gm_report_unfilled(const gm_running_kernel *kernel, const gm_buffer_argument *buffer,
                        uint64_t first_unwritten) {
    gm_ptx_finding found = {GM_FOUND_ACCESS_MISUSE, "global", first_unwritten, 1,
                            "no thread writes ",    ""};
    snprintf(found.rest, sizeof found.rest,
             ", which is part of argument %zu; \"out\" promises to write all of its storage, so "
             "check the grid's size, or fill the storage first and pass it as \"inout\"",
             buffer->position);
    add(kernel, &found);
}

void gm_report_outside_argument(const gm_running_kernel *kernel, const gm_buffer_argument *buffer,
                                const gm_ptx_access *access) {
    gm_ptx_finding found = finding_at(kernel, GM_FOUND_OUT_OF_BOUNDS, access);
    snprintf(found.rest, sizeof found.rest,
             ", which is at offset %" PRId64 " of argument %zu, a slice or view of %" PRIu64
             " bytes; check the index against its size",
             (int64_t)(access->ptr - buffer->ptr), buffer->position, buffer->note.bytes);
    add(kernel, &found);
}
