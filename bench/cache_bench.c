/* cache_bench FOLDER: the key-value cache beside SQLite in WAL mode with synchronous=OFF, which
 * likewise survives a crash of the process but not of the machine. One put is one transaction. */
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/size.h"
#include "cache/cache.h"
#include "samples.h"

enum {
    ROUNDS = 5,
    LARGE_VALUE = 32 * 1024
};

typedef struct {
    int writers;
    size_t puts; /* by each */
    size_t value_bytes;
} workload;

static char path[4096];
static char value[LARGE_VALUE];
static gm_error error;

static void must(bool succeeded, const char *what) {
    if (!succeeded) {
        fprintf(stderr, "cache_bench: %s failed. %s\n", what, error.message);
        exit(1);
    }
}

static gm_text make_key(char key[32], int writer, size_t index) {
    return (gm_text){key, (size_t)snprintf(key, 32, "%d-%08zu", writer, index)};
}

static gm_cache *open_cache(void) {
    gm_cache *cache = NULL;
    must(gm_cache_open(path, 60 * GM_SECOND, &cache, &error) == GM_OK && !gm_cache_trouble(cache),
         "opening the cache");
    return cache;
}

static void fill_cache(workload work, int writer) {
    gm_cache *cache = open_cache();
    char key[32];
    for (size_t i = 0; i < work.puts; i++) {
        gm_text bytes = {value, work.value_bytes};
        must(gm_cache_put(cache, make_key(key, writer, i), bytes, &error) == GM_OK, "a put");
    }
    gm_cache_close(cache);
}

static sqlite3 *open_database(const char *statements) {
    sqlite3 *database;
    must(sqlite3_open(path, &database) == SQLITE_OK &&
             sqlite3_busy_timeout(database, 60000) == SQLITE_OK &&
             sqlite3_exec(database, statements, NULL, NULL, NULL) == SQLITE_OK,
         "opening the database");
    return database;
}

static void fill_database(workload work, int writer) {
    sqlite3 *database = open_database("PRAGMA synchronous=OFF");
    sqlite3_stmt *put;
    must(sqlite3_prepare_v2(database, "INSERT OR REPLACE INTO cache VALUES (?, ?)", -1, &put,
                            NULL) == SQLITE_OK,
         "preparing");
    char key[32];
    for (size_t i = 0; i < work.puts; i++) {
        sqlite3_bind_blob(put, 1, key, (int)make_key(key, writer, i).length, SQLITE_STATIC);
        sqlite3_bind_blob(put, 2, value, (int)work.value_bytes, SQLITE_STATIC);
        must(sqlite3_step(put) == SQLITE_DONE && sqlite3_reset(put) == SQLITE_OK, "an insert");
    }
    sqlite3_finalize(put);
    sqlite3_close(database);
}

static void await_child(struct rusage *usage) {
    int status;
    must(wait3(&status, 0, usage) > 0 && status == 0, "a child process");
}

static double puts_a_second(workload work, void (*fill)(workload, int)) {
    unlink(path);
    if (fill == fill_database) {
        /* WITHOUT ROWID is SQLite's faster layout for small rows, and its slower for large. */
        char schema[256];
        snprintf(schema, sizeof schema,
                 "PRAGMA synchronous=OFF; PRAGMA journal_mode=WAL; "
                 "CREATE TABLE cache (key BLOB PRIMARY KEY, value BLOB) %s",
                 work.value_bytes < LARGE_VALUE ? "WITHOUT ROWID" : "");
        sqlite3_close(open_database(schema));
    }
    uint64_t start = gm_clock_steady();
    for (int writer = 0; writer < work.writers; writer++) {
        if (fork() == 0) {
            fill(work, writer);
            _exit(0);
        }
    }
    for (int writer = 0; writer < work.writers; writer++) {
        await_child(NULL);
    }
    return (double)work.puts * work.writers * 1e9 / (double)(gm_clock_steady() - start);
}

static void compare(workload work) {
    double ours[ROUNDS];
    double theirs[ROUNDS];
    double ratios[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        ours[round] = puts_a_second(work, fill_cache);
        theirs[round] = puts_a_second(work, fill_database);
        ratios[round] = ours[round] / theirs[round];
    }
    double ratio = sort_for_median(ratios, ROUNDS);
    printf("%9d %9s %12.0f %12.0f %7.1f (%.1f-%.1f)\n", work.writers, GM_SIZE(work.value_bytes),
           sort_for_median(ours, ROUNDS), sort_for_median(theirs, ROUNDS), ratio, ratios[0],
           ratios[ROUNDS - 1]);
}

static void measure_opening(size_t entries, size_t value_bytes) {
    puts_a_second((workload){1, entries, value_bytes}, fill_cache);
    double times[ROUNDS];
    struct rusage usage;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start = gm_clock_steady();
        if (fork() == 0) {
            size_t count = 0;
            _exit(gm_cache_count(open_cache(), &count, &error) != GM_OK || count != entries);
        }
        await_child(&usage);
        times[round] = (double)(gm_clock_steady() - start) / 1e6;
    }
    struct stat status;
    must(stat(path, &status) == 0, "stat");
    printf("%9zu %9s %12s %9.1f %12s\n", entries, GM_SIZE(value_bytes),
           GM_SIZE((uint64_t)status.st_size), sort_for_median(times, ROUNDS),
           GM_SIZE((uint64_t)usage.ru_maxrss * 1024));
}

int main(int count, char **words) {
    must(count == 2, "reading the arguments (usage: cache_bench FOLDER)");
    snprintf(path, sizeof path, "%s/cache_bench.data", words[1]);
    setvbuf(stdout, NULL, _IOLBF, 0);
    gm_random random = {1};
    for (size_t i = 0; i < sizeof value; i++) {
        value[i] = (char)gm_random_next(&random);
    }
    printf("puts a second, beside SQLite %s: medians of %d\n%9s %9s %12s %12s %7s (range)\n",
           sqlite3_libversion(), ROUNDS, "processes", "value", "gpumem", "SQLite", "ratio");
    compare((workload){1, 80000, 100});
    compare((workload){8, 10000, 100});
    compare((workload){1, 4000, LARGE_VALUE});
    compare((workload){8, 500, LARGE_VALUE});
    printf("\nopening, in a new process\n%9s %9s %12s %9s %12s\n", "entries", "value", "file", "ms",
           "peak memory");
    measure_opening(100000, 100);
    measure_opening(1000000, 100);
    measure_opening(10000, LARGE_VALUE);
    unlink(path);
    return 0;
}
