#include "base/quota.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/io.h"
#include "base/size.h"

static FILE *open_for_reading(const char *path) {
    int descriptor = gm_open(path, O_RDONLY, 0);
    FILE *file = descriptor >= 0 ? fdopen(descriptor, "r") : NULL;
    if (descriptor >= 0 && !file) {
        close(descriptor);
    }
    return file;
}

/* The word of that index on a file's first line; 0 if it is missing or no number, as "max" is. */
static long long read_number(const char *folder, const char *name, int index) {
    char text[2 * PATH_MAX];
    snprintf(text, sizeof text, "%s/%s", folder, name);
    FILE *file = open_for_reading(text);
    if (!file) {
        return 0;
    }
    const char *word = fgets(text, sizeof text, file);
    fclose(file);
    if (word && index > 0) {
        word = strchr(word, ' ');
    }
    return word ? strtoll(word, NULL, 10) : 0;
}

/* What one group allows, or UINT64_MAX. */
typedef uint64_t limit_reader(const char *folder, bool unified);

static uint64_t processors_of_group(const char *folder, bool unified) {
    long long quota = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    long long period =
        unified ? read_number(folder, "cpu.max", 1) : read_number(folder, "cpu.cfs_period_us", 0);
    return quota > 0 && period > 0 ? (uint64_t)((quota - 1) / period + 1) : UINT64_MAX;
}

static uint64_t memory_of_group(const char *folder, bool unified) {
    long long bytes = read_number(folder, unified ? "memory.max" : "memory.limit_in_bytes", 0);
    return bytes > 0 ? (uint64_t)bytes : UINT64_MAX;
}

/* A container may have its own group mounted as the root, so missing folders are passed over. */
static uint64_t limit_with_ancestors(const char *root, const char *controller, char *group,
                                     limit_reader *limit_of) {
    uint64_t least = UINT64_MAX;
    for (;;) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s/%s%s", root, controller, group);
        least = gm_min(least, limit_of(folder, *controller == '\0'));
        char *slash = strrchr(group, '/');
        if (!slash) {
            return least;
        }
        *slash = '\0';
    }
}

static bool lists(char *controllers, const char *controller) {
    for (const char *name; (name = strsep(&controllers, ",")) != NULL;) {
        if (strcmp(name, controller) == 0) {
            return true;
        }
    }
    return false;
}

static uint64_t tightest_limit(const char *membership, const char *root, const char *controller,
                               limit_reader *limit_of) {
    uint64_t least = UINT64_MAX;
    FILE *file = open_for_reading(membership);
    if (!file) {
        return least;
    }
    /* A line is ID:CONTROLLERS:GROUP, and that of version 2 names no controller. */
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        bool unified = group && *controllers == '\0';
        if (unified || (group && lists(controllers, controller))) {
            least = gm_min(least,
                           limit_with_ancestors(root, unified ? "" : controller, group, limit_of));
        }
    }
    fclose(file);
    return least;
}

uint64_t gm_quota_processors(const char *membership, const char *root) {
    return tightest_limit(membership, root, "cpu", processors_of_group);
}

uint64_t gm_quota_memory(const char *membership, const char *root) {
    return tightest_limit(membership, root, "memory", memory_of_group);
}

static uint64_t host_memory;

static void measure_host_memory(void) {
    host_memory = gm_min((uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE),
                         gm_quota_memory("/proc/self/cgroup", "/sys/fs/cgroup"));
}

uint64_t gm_quota_host_memory(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, measure_host_memory);
    return host_memory;
}

uint64_t gm_quota_address_space(void) {
    struct rlimit space;
    struct rlimit data;
    if (getrlimit(RLIMIT_AS, &space) != 0 || getrlimit(RLIMIT_DATA, &data) != 0) {
        return UINT64_MAX;
    }
    rlim_t least = gm_min(space.rlim_cur, data.rlim_cur);
    return least == RLIM_INFINITY ? UINT64_MAX : least;
}
