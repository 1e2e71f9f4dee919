#include "base/findings.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_FINDINGS = 1000
};

void gm_findings_init(gm_findings *findings) {
    *findings = (gm_findings){0};
    pthread_mutex_init(&findings->lock, NULL);
}

void gm_findings_destroy(gm_findings *findings) {
    gm_findings_clear(findings);
    free(findings->list.items);
    free(findings->followers.items);
    pthread_mutex_destroy(&findings->lock);
}

const char *gm_finding_name(gm_finding_kind kind) {
    static const char *const names[] = {
        "Race",         "UseAfterFree",  "OutOfBounds", "UninitializedRead",
        "DriverMisuse", "BarrierMisuse", "AccessMisuse"};
    return names[kind];
}

static gm_finding *duplicate(const gm_finding *finding) {
    gm_finding *copy = malloc(sizeof *copy + finding->message.length + finding->tag.length +
                              finding->kernel.length);
    if (copy == NULL) {
        return NULL;
    }
    *copy = *finding;
    char *texts = (char *)(copy + 1);
    copy->message.data = memcpy(texts, finding->message.data, finding->message.length);
    if (finding->tag.data) {
        copy->tag.data =
            memcpy(texts + finding->message.length, finding->tag.data, finding->tag.length);
    }
    if (finding->kernel.data) {
        copy->kernel.data = memcpy(texts + finding->message.length + finding->tag.length,
                                   finding->kernel.data, finding->kernel.length);
    }
    return copy;
}

/* `finding` is NULL if it could not be allocated. */
static void keep(gm_findings *findings, const gm_finding *finding) {
    pthread_mutex_lock(&findings->lock);
    gm_finding *copy = NULL;
    if (finding) {
        uint64_t of_kind = findings->counts[finding->kind]++;
        uint64_t kept = findings->caps_each_kind ? of_kind : findings->list.count;
        copy = kept < MOST_FINDINGS ? duplicate(finding) : NULL;
    }
    if (copy == NULL || !GM_ARRAY_PUSH(&findings->list, copy)) {
        free(copy);
        findings->omitted++;
    }
    for (size_t i = 0; i < findings->followers.count; i++) {
        keep(findings->followers.items[i], finding);
    }
    pthread_mutex_unlock(&findings->lock);
}

void gm_findings_add(gm_findings *findings, gm_finding finding, const char *format, ...) {
    char message[3 * GM_MESSAGE_CAPACITY];
    size_t used = (size_t)snprintf(message, sizeof message, "%s: ", gm_finding_name(finding.kind));
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + used, sizeof message - used, format, arguments);
    va_end(arguments);
    finding.message = gm_text_of(message);
    keep(findings, &finding);
}

bool gm_findings_follow(gm_findings *findings, gm_findings *follower) {
    pthread_mutex_lock(&findings->lock);
    bool added = GM_ARRAY_PUSH(&findings->followers, follower);
    pthread_mutex_unlock(&findings->lock);
    return added;
}

void gm_findings_unfollow(gm_findings *findings, gm_findings *follower) {
    pthread_mutex_lock(&findings->lock);
    for (size_t i = 0; i < findings->followers.count; i++) {
        if (findings->followers.items[i] == follower) {
            findings->followers.items[i] = findings->followers.items[--findings->followers.count];
        }
    }
    pthread_mutex_unlock(&findings->lock);
}

bool gm_findings_has(gm_findings *findings, gm_finding_kind kind, uint64_t generation) {
    bool found = false;
    pthread_mutex_lock(&findings->lock);
    for (size_t i = 0; i < findings->list.count && !found; i++) {
        const gm_finding *finding = findings->list.items[i];
        found = finding->kind == kind && finding->generation == generation;
    }
    pthread_mutex_unlock(&findings->lock);
    return found;
}

void gm_findings_omit(gm_findings *findings) {
    keep(findings, NULL);
}

gm_finding *gm_findings_copy(gm_findings *findings, size_t index) {
    pthread_mutex_lock(&findings->lock);
    gm_finding *copy = index < findings->list.count ? duplicate(findings->list.items[index]) : NULL;
    pthread_mutex_unlock(&findings->lock);
    return copy;
}

size_t gm_findings_count(gm_findings *findings, uint64_t *omitted) {
    pthread_mutex_lock(&findings->lock);
    size_t count = findings->list.count;
    *omitted = findings->omitted;
    pthread_mutex_unlock(&findings->lock);
    return count;
}

uint64_t gm_findings_count_kind(gm_findings *findings, gm_finding_kind kind) {
    pthread_mutex_lock(&findings->lock);
    uint64_t count = findings->counts[kind];
    pthread_mutex_unlock(&findings->lock);
    return count;
}

void gm_findings_clear(gm_findings *findings) {
    pthread_mutex_lock(&findings->lock);
    for (size_t i = 0; i < findings->list.count; i++) {
        free(findings->list.items[i]);
    }
    findings->list.count = 0;
    findings->omitted = 0;
    memset(findings->counts, 0, sizeof findings->counts);
    pthread_mutex_unlock(&findings->lock);
}
