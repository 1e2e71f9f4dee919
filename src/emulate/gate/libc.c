/* The calls of the C library that would behave differently because watched pages are protected.
 * This is preloaded into every process, and passes the calls on unchanged until CUDA starts. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "emulate/gate.h"

/* clang-format off */

/* X(name, whether it fills the buffer, how its arguments give that) */
#define TRANSFERS(X) \
    X(read, true, BYTES) X(__read_chk, true, BYTES) X(write, false, BYTES) \
    X(pread, true, BYTES) X(__pread_chk, true, BYTES) X(pwrite, false, BYTES) \
    X(pread64, true, BYTES) X(__pread64_chk, true, BYTES) X(pwrite64, false, BYTES) \
    X(recv, true, BYTES) X(__recv_chk, true, BYTES) X(send, false, BYTES) \
    X(recvfrom, true, BYTES) X(__recvfrom_chk, true, BYTES) X(sendto, false, BYTES) \
    X(fread, true, ITEMS) X(__fread_chk, true, CHECKED_ITEMS) X(fwrite, false, ITEMS) \
    X(fread_unlocked, true, ITEMS) X(__fread_unlocked_chk, true, CHECKED_ITEMS) \
    X(fwrite_unlocked, false, ITEMS) \
    X(readv, true, VECTOR) X(writev, false, VECTOR) \
    X(preadv, true, VECTOR) X(pwritev, false, VECTOR) \
    X(preadv64, true, VECTOR) X(pwritev64, false, VECTOR) \
    X(preadv2, true, VECTOR) X(pwritev2, false, VECTOR) \
    X(preadv64v2, true, VECTOR) X(pwritev64v2, false, VECTOR) \
    X(recvmsg, true, MESSAGE) X(sendmsg, false, MESSAGE)

#define MASKS(X) X(sigprocmask, ) X(pthread_sigmask, )

/* clang-format on */

typedef enum {
    BYTES,
    ITEMS,
    CHECKED_ITEMS,
    VECTOR,
    MESSAGE
} shape;

typedef struct {
    const char *name;
    emu_function *_Atomic function;
} original;

#define ORIGINAL(call, ...) static original original_##call = {.name = #call};
TRANSFERS(ORIGINAL)
MASKS(ORIGINAL)

uintptr_t (*_Atomic gm_standin_on_io)(const emu_io *io);

static emu_function *find(original *call) {
    if (call->function == NULL) {
        call->function = (emu_function *)(uintptr_t)dlsym(RTLD_NEXT, call->name);
    }
    return call->function;
}

/* Now, because the first use may be in a signal handler. */
__attribute__((constructor)) static void find_all(void) {
#define FIND(name, ...) find(&original_##name);
    TRANSFERS(FIND)
    MASKS(FIND)
    dlerror();
}

static uintptr_t transfer(original *call, bool fills, shape form, const uintptr_t *words) {
    uintptr_t (*run)(const emu_io *) = gm_standin_on_io;
    struct iovec only = {(void *)words[1], words[2]};
    emu_io io = {find(call), words, &only, .count = 1, .unit = 1, .fills = fills};
    if (io.function == NULL) {
        errno = ENOSYS;
        return (uintptr_t)-1;
    }
    if (run == NULL) {
        return emu_invoke(io.function, words);
    }
    const struct msghdr *message = only.iov_base;
    if (form == ITEMS || form == CHECKED_ITEMS) {
        const uintptr_t *sizes = words + (form == ITEMS ? 1 : 2);
        io.unit = sizes[0];
        only = (struct iovec){(void *)words[0], sizes[0] * sizes[1]};
    } else if (form == VECTOR) {
        io.parts = only.iov_base;
        io.count = (unsigned)words[2];
    } else if (form == MESSAGE) {
        io.parts = message ? message->msg_iov : NULL;
        io.count = message ? message->msg_iovlen : 0;
    }
    io.count = io.parts && io.count <= IOV_MAX ? io.count : 0;
    return run(&io);
}

/* A fault in a thread that blocks its signal would end the process. Threads inherit their masks, so
 * this cannot wait until CUDA starts. */
static uintptr_t mask(original *call, const uintptr_t *words) {
    sigset_t set;
    uintptr_t passed[] = {EMU_WORDS(EMU_WORD)};
    if (words[1] != 0 && (int)words[0] != SIG_UNBLOCK) {
        set = *(const sigset_t *)words[1];
        sigdelset(&set, SIGSEGV);
        passed[1] = (uintptr_t)&set;
    }
    return emu_invoke(find(call), passed);
}

/* The label gives it the name, which the C library's headers declare with other types. */
#define DEFINE(name, call)                                                                         \
    EMU_EXPORT emu_function own_##name __asm__(#name);                                             \
    uintptr_t own_##name(EMU_WORDS(EMU_PARAMETER)) {                                               \
        const uintptr_t words[] = {EMU_WORDS(EMU_ARGUMENT)};                                       \
        return call;                                                                               \
    }
#define TRANSFER(name, fills, form) DEFINE(name, transfer(&original_##name, fills, form, words))
#define MASK(name, ...) DEFINE(name, mask(&original_##name, words))
TRANSFERS(TRANSFER)
MASKS(MASK)
