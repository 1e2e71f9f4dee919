/* Preloaded, this makes flock what it is on NFS: a byte-range lock over the whole file. */
#include <fcntl.h>
#include <sys/file.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) int flock(int file, int operation) {
    struct flock range = {.l_type = F_UNLCK};
    if (operation & LOCK_EX) {
        range.l_type = F_WRLCK;
    } else if (operation & LOCK_SH) {
        range.l_type = F_RDLCK;
    }
    return fcntl(file, operation & LOCK_NB ? F_OFD_SETLK : F_OFD_SETLKW, &range);
}
