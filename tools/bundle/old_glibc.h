/* What gpumem uses and glibc 2.17 lacks. The bundle's build includes it ahead of every file. The
 * numbers are those of Linux on x86-64; where the kernel lacks a call, its caller sees ENOSYS. */
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define F_OFD_GETLK 36
#define F_OFD_SETLK 37
#define MFD_CLOEXEC 1U
#define RENAME_EXCHANGE 2U
#define STATX_NLINK 0x4U
#define STATX_INO 0x100U
#define STATX_SIZE 0x200U
#define SYS_pidfd_open 434

static inline int memfd_create(const char *name, unsigned flags) {
    return (int)syscall(319, name, flags);
}

static inline int renameat2(int from_folder, const char *from, int to_folder, const char *to,
                            unsigned flags) {
    return (int)syscall(316, from_folder, from, to_folder, to, flags);
}

/* Not the kernel's layout: only the fields that gpumem reads, filled in on any kernel. */
struct statx {
    uint32_t stx_nlink;
    uint64_t stx_ino;
    uint64_t stx_size;
    uint32_t stx_dev_major;
    uint32_t stx_dev_minor;
};

static inline int statx(int folder, const char *path, int flags, unsigned wanted,
                        struct statx *out) {
    (void)wanted;
    struct stat status;
    if (fstatat(folder, path, &status, flags) != 0) {
        return -1;
    }
    *out = (struct statx){(uint32_t)status.st_nlink, status.st_ino, (uint64_t)status.st_size,
                          major(status.st_dev), minor(status.st_dev)};
    return 0;
}
