/* A list of the bugs that the simulator and guards have found in a program. Each device has one.
 *
 * A list has its own lock. While that is held, the only other locks taken are its followers'. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "base/array.h"
#include "base/status.h"
#include "base/text.h"

typedef enum {
    GM_FOUND_RACE,
    GM_FOUND_USE_AFTER_FREE,
    GM_FOUND_OUT_OF_BOUNDS,
    GM_FOUND_UNINITIALIZED_READ,
    GM_FOUND_DRIVER_MISUSE,
    GM_FOUND_BARRIER_MISUSE,
    GM_FOUND_ACCESS_MISUSE,
    GM_FINDING_KIND_COUNT
} gm_finding_kind;

typedef struct {
    gm_finding_kind kind;
    gm_text message;
    gm_text tag;    /* NULL data if it concerns no block */
    int64_t offset; /* from the block's start; negative before it */
    uint64_t streams[2];
    size_t stream_count;
    uint64_t generation; /* the block's, or 0 */

    /* These are set for a bug inside one launch. */
    gm_text kernel;
    const char *space; /* a static string, or NULL */
    uint64_t count;
} gm_finding;

typedef struct gm_findings {
    pthread_mutex_t lock;
    GM_ARRAY(gm_finding *) list;
    uint64_t omitted;                       /* over the cap, or perhaps missed */
    uint64_t counts[GM_FINDING_KIND_COUNT]; /* by kind, listed or not */
    bool caps_each_kind;                    /* so that many of one kind cannot hide another */
    GM_ARRAY(struct gm_findings *) followers;
} gm_findings;

void gm_findings_init(gm_findings *findings);
void gm_findings_destroy(gm_findings *findings);
const char *gm_finding_name(gm_finding_kind kind);

/* Copies the finding. Its message is the kind's name, a colon and the formatted text. */
void gm_findings_add(gm_findings *findings, gm_finding finding, const char *format, ...)
    GM_PRINTF(3, 4);

/* From now on, whatever is added to `findings` is also added to `follower`, even if `findings` is
 * full. Returns false if the host is out of memory. */
bool gm_findings_follow(gm_findings *findings, gm_findings *follower);
void gm_findings_unfollow(gm_findings *findings, gm_findings *follower);

/* Returns true if the list has a finding of this kind for the block of that generation. */
bool gm_findings_has(gm_findings *findings, gm_finding_kind kind, uint64_t generation);

/* Counts a finding that could not be allocated, or that the checks may have missed because they
 * reached a limit. Either fails a scenario. */
void gm_findings_omit(gm_findings *findings);

/* Returns a copy that the caller frees, or NULL if `index` is past the end or the host is out of
 * memory. */
gm_finding *gm_findings_copy(gm_findings *findings, size_t index);

size_t gm_findings_count(gm_findings *findings, uint64_t *omitted);
uint64_t gm_findings_count_kind(gm_findings *findings, gm_finding_kind kind);
void gm_findings_clear(gm_findings *findings);
