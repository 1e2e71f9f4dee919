#include "base/quota.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"

/* The word of that index on a file's first line; 0 if it is missing or no number, as "max" is. */
static long long read_number(const char *folder, const char *name, int index) {
    char text[2 * PATH_MAX];
    snprintf(text, sizeof text, "%s/%s", folder, name);
    FILE *file = fopen(text, "re");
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

static uint64_t quota_of_group(const char *folder, bool unified) {
    long long quota = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    long long period =
        unified ? read_number(folder, "cpu.max", 1) : read_number(folder, "cpu.cfs_period_us", 0);
    return quota > 0 && period > 0 ? (uint64_t)((quota - 1) / period + 1) : UINT64_MAX;
}

/* A container may have its own group mounted as the root, so missing folders are passed over. */
static uint64_t quota_with_ancestors(const char *root, bool unified, char *group) {
    uint64_t least = UINT64_MAX;
    for (;;) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s%s%s", root, unified ? "" : "/cpu", group);
        least = gm_min(least, quota_of_group(folder, unified));
        char *slash = strrchr(group, '/');
        if (!slash) {
            return least;
        }
        *slash = '\0';
    }
}

static bool lists_cpu(char *controllers) {
    for (const char *name; (name = strsep(&controllers, ",")) != NULL;) {
        if (strcmp(name, "cpu") == 0) {
            return true;
        }
    }
    return false;
}

uint64_t gm_quota_processors(const char *membership, const char *root) {
    uint64_t least = UINT64_MAX;
    FILE *file = fopen(membership, "re");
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
        if (unified || (group && lists_cpu(controllers))) {
            least = gm_min(least, quota_with_ancestors(root, unified, group));
        }
    }
    fclose(file);
    return least;
}
