/* cache_side (put | sqlite | open) FILE PROCESSES ENTRIES VALUE_BYTES
 *
 * Times puts into a new key-value cache, or into SQLite in WAL mode with synchronous=OFF, which
 * likewise survives a crash of the process but not of the machine; one put is one transaction.
 * `open` times a new process that opens a full cache. The work is done by child processes, so the
 * time is always the wall clock's. */
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef WITH_SQLITE
#include <sqlite3.h>
#endif

#include "base/random.h"
#include "cache/cache.h"
#include "side.h"

enum {
    LARGE_VALUE = 32 * 1024
};

static const char *path;
static size_t processes;
static size_t entries; /* from all the processes together */
static size_t value_bytes;
static char value[LARGE_VALUE];
static gm_error error;

static gm_text make_key(char key[48], size_t process, size_t index) {
    return (gm_text){key, (size_t)snprintf(key, 48, "%zu-%08zu", process, index)};
}

static gm_cache *open_cache(void) {
    gm_cache *cache = NULL;
    must_succeed(gm_cache_open(path, 60 * GM_SECOND, &cache, &error), &error);
    must(!gm_cache_write_error(cache), "opening the cache");
    return cache;
}

static void remove_file(void) {
    unlink(path);
}

static void fill_cache(size_t process) {
    gm_cache *cache = open_cache();
    char key[48];
    for (size_t i = 0; i < entries / processes; i++) {
        gm_text bytes = {value, value_bytes};
        must_succeed(gm_cache_put(cache, make_key(key, process, i), bytes, &error), &error);
    }
    gm_cache_close(cache);
}

static void count_entries(size_t process) {
    (void)process;
    size_t count = 0;
    must_succeed(gm_cache_count(open_cache(), &count, &error), &error);
    must(count == entries, "counting the entries");
}

/* Runs `job` in each of the processes, and gives the time until all have ended. */
static double time_children(void (*job)(size_t process), struct rusage *usage) {
    uint64_t start = gm_clock_steady();
    for (size_t process = 0; process < processes; process++) {
        if (fork() == 0) {
            job(process);
            _exit(0);
        }
    }
    for (size_t process = 0; process < processes; process++) {
        int status;
        must(wait3(&status, 0, usage) > 0 && status == 0, "a child process");
    }
    return (double)(gm_clock_steady() - start) / 1e9;
}

static void serve(const char *version, void (*prepare)(void), void (*job)(size_t process)) {
    printf("{\"version\": \"%s\"}\n", version);
    while (await_request()) {
        if (prepare) {
            prepare();
        }
        struct rusage usage = {0};
        double seconds = time_children(job, &usage);
        printf("{\"seconds\": %.9e, \"units\": %zu, \"peak_bytes\": %ld}\n", seconds, entries,
               usage.ru_maxrss * 1024);
    }
    remove_file();
}

#ifdef WITH_SQLITE
static sqlite3 *open_database(const char *statements) {
    sqlite3 *database;
    must(sqlite3_open(path, &database) == SQLITE_OK &&
             sqlite3_busy_timeout(database, 60000) == SQLITE_OK &&
             sqlite3_exec(database, statements, NULL, NULL, NULL) == SQLITE_OK,
         "opening the database");
    return database;
}

/* WITHOUT ROWID is SQLite's faster layout for small rows, and its slower for large. */
static void create_database(void) {
    char schema[256];
    snprintf(schema, sizeof schema,
             "PRAGMA synchronous=OFF; PRAGMA journal_mode=WAL; "
             "CREATE TABLE cache (key BLOB PRIMARY KEY, value BLOB) %s",
             value_bytes < LARGE_VALUE ? "WITHOUT ROWID" : "");
    remove_file();
    sqlite3_close(open_database(schema));
}

static void fill_database(size_t process) {
    sqlite3 *database = open_database("PRAGMA synchronous=OFF");
    sqlite3_stmt *put;
    must(sqlite3_prepare_v2(database, "INSERT OR REPLACE INTO cache VALUES (?, ?)", -1, &put,
                            NULL) == SQLITE_OK,
         "preparing");
    char key[48];
    for (size_t i = 0; i < entries / processes; i++) {
        sqlite3_bind_blob(put, 1, key, (int)make_key(key, process, i).length, SQLITE_STATIC);
        sqlite3_bind_blob(put, 2, value, (int)value_bytes, SQLITE_STATIC);
        must(sqlite3_step(put) == SQLITE_DONE && sqlite3_reset(put) == SQLITE_OK, "an insert");
    }
    sqlite3_finalize(put);
    sqlite3_close(database);
}

static void serve_sqlite(void) {
    serve("SQLite " SQLITE_VERSION, create_database, fill_database);
}
#else
static void serve_sqlite(void) {
    report_missing("the build found no SQLite");
}
#endif

int main(int count, char **words) {
    must(count == 6, "reading the arguments");
    path = words[2];
    processes = whole_number(words[3]);
    entries = whole_number(words[4]);
    value_bytes = whole_number(words[5]);
    must(processes > 0 && value_bytes <= sizeof value, "reading the arguments");
    gm_random random = {1};
    for (size_t i = 0; i < sizeof value; i++) {
        value[i] = (char)gm_random_next(&random);
    }
    if (strcmp(words[1], "sqlite") == 0) {
        serve_sqlite();
    } else if (strcmp(words[1], "put") == 0) {
        serve("", remove_file, fill_cache);
    } else {
        time_children(fill_cache, NULL);
        serve("", NULL, count_entries);
    }
    return 0;
}
