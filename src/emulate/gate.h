/* How an exported call reaches its implementation.
 *
 * Every argument of CUDA's calls is an integer, a pointer or a struct of those, and no call takes
 * more than 14 words. So under the calling conventions of 64-bit Linux, one signature can pass on
 * the arguments of any call, and an export needs only its name. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

#define EMU_WORDS(X)                                                                               \
    X(0), X(1), X(2), X(3), X(4), X(5), X(6), X(7), X(8), X(9), X(10), X(11), X(12), X(13)
#define EMU_PARAMETER(i) uintptr_t word##i
#define EMU_ARGUMENT(i) word##i
#define EMU_WORD(i) words[i]

typedef uintptr_t emu_function(EMU_WORDS(EMU_PARAMETER));

static inline uintptr_t emu_invoke(emu_function *function, const uintptr_t *words) {
    return function(EMU_WORDS(EMU_WORD));
}

typedef struct {
    const char *name;
    int runtime;                         /* 12 or 13; 0 for the driver */
    const struct emu_call *_Atomic call; /* once it has been looked up */
} emu_gate;

#define EMU_EXPORT __attribute__((visibility("default")))

/* libcuda.so.1 exports this for the runtimes. */
EMU_EXPORT uintptr_t gm_standin_call(emu_gate *gate, const uintptr_t *words);

#define EMU_DEFINE_GATE(symbol, major, enter)                                                      \
    EMU_EXPORT emu_function symbol;                                                                \
    uintptr_t symbol(EMU_WORDS(EMU_PARAMETER)) {                                                   \
        static emu_gate gate = {.name = #symbol, .runtime = (major)};                              \
        return enter(&gate, (uintptr_t[]){EMU_WORDS(EMU_ARGUMENT)});                               \
    }

/* The runtime has this, and calls it in _exit. The driver sets it once it has started. */
EMU_EXPORT extern void (*_Atomic gm_standin_on_exit)(void);

/* A call of the C library that hands the program's buffers to the kernel. */
typedef struct {
    emu_function *function;
    const uintptr_t *words;
    const struct iovec *parts;
    size_t count;
    size_t unit; /* the bytes in each of what its result counts */
    bool fills;
} emu_io;

/* Likewise set by the driver. It makes the call, and gives its result. */
EMU_EXPORT extern uintptr_t (*_Atomic gm_standin_on_io)(const emu_io *io);
