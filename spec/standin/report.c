/* Writes findings out. A client of the Driver API has no call that would fetch them. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "standin.h"

/* Never loses the findings: without the file, they go to standard error. */
static FILE *open_report(void) {
    const char *path = getenv("GPUMEM_STANDIN_FINDINGS");
    if (path == NULL || *path == '\0') {
        return stderr;
    }
    FILE *file = fopen(path, "ae");
    if (file == NULL) {
        fprintf(stderr, "gpumem stand-in: cannot append to %s: %s\n", path, strerror(errno));
        return stderr;
    }
    return file;
}

void standin_report(gm_findings *findings) {
    uint64_t omitted;
    size_t count = gm_findings_count(findings, &omitted);
    if (count == 0 && omitted == 0) {
        return;
    }
    FILE *file = open_report();
    for (size_t i = 0; i < count; i++) {
        gm_finding *finding = gm_findings_copy(findings, i);
        if (finding == NULL) {
            omitted++;
            continue;
        }
        fprintf(file, "%.*s\n", (int)finding->message.length, finding->message.data);
        /* One write a line, so that processes that share the file do not mix theirs. */
        fflush(file);
        free(finding);
    }
    if (omitted > 0) {
        fprintf(file, "and %" PRIu64 " more findings\n", omitted);
    }
    if (file != stderr) {
        fclose(file);
    }
}
