/* The share of the processors that a container or a service manager allows this process. */
#pragma once

#include <stdint.h>

/* The tightest CPU quota of its control groups and their ancestors, of version 1 or 2, in whole
 * processors rounded up; UINT64_MAX if there is none. `membership` is /proc/self/cgroup, and `root`
 * is where the groups are mounted. */
uint64_t gm_quota_processors(const char *membership, const char *root);
