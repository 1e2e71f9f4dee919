/* The share of the machine that a container, a service manager or a shell allows this process. */
#pragma once

#include <stdint.h>

/* The tightest CPU quota of its control groups and their ancestors, of version 1 or 2, in whole
 * processors rounded up; UINT64_MAX if there is none. `membership` is /proc/self/cgroup, and `root`
 * is where the groups are mounted. */
uint64_t gm_quota_processors(const char *membership, const char *root);

/* Likewise their tightest limit on memory, in bytes. */
uint64_t gm_quota_memory(const char *membership, const char *root);

/* The host's memory, within this process's control groups. */
uint64_t gm_quota_host_memory(void);

/* The bytes that it may map, used or not, by `ulimit -v` and `ulimit -d`; or UINT64_MAX. */
uint64_t gm_quota_address_space(void);
