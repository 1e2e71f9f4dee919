/* A C program's end of the exchange that bench/harness/side.lua describes. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/status.h"

static inline void must(bool succeeded, const char *what) {
    if (!succeeded) {
        fprintf(stderr, "bench: %s failed\n", what);
        exit(1);
    }
}

static inline void must_succeed(gm_kind kind, const gm_error *error) {
    if (kind != GM_OK) {
        fprintf(stderr, "bench: %s\n", error->message);
        exit(1);
    }
}

static inline size_t whole_number(const char *word) {
    char *end;
    size_t number = strtoull(word, &end, 10);
    must(end > word && *end == '\0', "reading a number");
    return number;
}

static inline double seconds_now(void) {
    bool by_processor = getenv("GPUMEM_BENCH_CPU_TIME") != NULL;
    return (double)gm_clock_read(by_processor ? CLOCK_PROCESS_CPUTIME_ID : CLOCK_MONOTONIC) / 1e9;
}

/* Sends the reply that has been printed, and waits for a request. False at the end. */
static inline bool await_request(void) {
    char line[64];
    fflush(stdout);
    return fgets(line, sizeof line, stdin) != NULL && strcmp(line, "time\n") == 0;
}

static inline _Noreturn void report_missing(const char *why) {
    printf("{\"missing\": \"%s\"}\n", why);
    exit(0);
}
