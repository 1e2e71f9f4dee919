/* The program's own accesses to watched pages: its faults, and the buffers of its system calls.
 * An access that is no race takes neither the calls' lock nor the simulator's. */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/size.h"
#include "emulate/emulate.h"
#include "emulate/gate.h"

/* A page that an innocent access has opened is protected again this many times while the watches
 * stay armed, and in the whole process. Then it stays open until they are next armed. */
enum {
    MOST_CLOSINGS_IN_TURN = 1 << 10,
    MOST_CLOSINGS = 1 << 14
};

static struct sigaction programs_handler;

static bool may_close_again(uint64_t turn) {
    static _Atomic uint64_t last_turn;
    static _Atomic uint64_t in_turn;
    static _Atomic uint64_t in_all;
    if (atomic_exchange(&last_turn, turn) != turn) {
        in_turn = 0;
    }
    return in_turn++ < MOST_CLOSINGS_IN_TURN && in_all++ < MOST_CLOSINGS;
}

static bool is_handled_by(int number, void (*handler)(int, siginfo_t *, void *)) {
    struct sigaction now;
    return sigaction(number, NULL, &now) == 0 && now.sa_sigaction == handler;
}

static void die_of(int number) {
    signal(number, SIG_DFL);
    raise(number);
}

#ifdef __x86_64__
/* With this flag set, the processor traps after one instruction. */
#define TRAP_FLAG 0x100

static _Thread_local gm_extent stepped;

static void on_trap(int number, siginfo_t *info, void *context) {
    (void)info;
    if (stepped.end == 0) {
        die_of(number);
        return;
    }
    int saved = errno;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
    gm_sim_close_pages(emu_simulator(), stepped);
    stepped = (gm_extent){0};
    errno = saved;
}

/* Not in the C library, which may go on to make a system call on the address, as a mutex does. */
static void close_after_instruction(ucontext_t *context, const gm_sim_host_use *use) {
    greg_t *registers = context->uc_mcontext.gregs;
    if (may_close_again(use->turn) && !sigismember(&context->uc_sigmask, SIGTRAP) &&
        is_handled_by(SIGTRAP, on_trap) && emu_is_programs_code((uintptr_t)registers[REG_RIP])) {
        stepped.first = gm_min(stepped.end ? stepped.first : UINT64_MAX, use->extent.first);
        stepped.end = gm_max(stepped.end, use->extent.end);
        registers[REG_EFL] |= TRAP_FLAG;
    }
}

static void catch_traps(void) {
    if (is_handled_by(SIGTRAP, NULL)) {
        sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO},
                  NULL);
    }
}
#else
#define close_after_instruction(context, use) ((void)0)
#define catch_traps() ((void)0)
#endif

static void check(const gm_sim_host_use *use) {
    if (emu_is_in_call() || emu_is_forked() || !gm_sim_check_host(emu_simulator(), use, NULL)) {
        return;
    }
    gm_sim_origin origin = emu_call_site(1);
    gm_sim_check_host(emu_simulator(), use, &origin);
    /* That tells the finding at once, and the program may be polling for the result. */
    emu_run_unasked("host", &origin, emu_run_ahead, NULL);
}

/* True if the access can be tried again. */
static bool let_through(uint64_t ptr, void *context) {
    /* A fault says nothing unless the watches have stayed as they were when it happened. */
    static _Thread_local uint64_t last_turn;
    gm_sim *gpu = emu_simulator();
    gm_sim_host_use use = {{ptr, ptr + 1}, GM_HOST_FAULTS, gm_sim_watch_turn(gpu)};
    if (use.turn == last_turn) {
        check(&use);
        if (gm_sim_watch_turn(gpu) == use.turn && gm_sim_open_pages(gpu, use.extent)) {
            close_after_instruction(context, &use);
            return true;
        }
    }
    uint64_t earlier = last_turn;
    last_turn = gm_sim_watch_turn(gpu);
    return last_turn != earlier;
}

static void explain_crash(void *address) {
    gm_sim_explain_crash(emu_simulator(), (uintptr_t)address);
}

static void on_fault(int number, siginfo_t *info, void *context) {
    int saved = errno;
    bool is_sent = info->si_code <= 0;
    if (!is_sent && let_through((uintptr_t)info->si_addr, context)) {
        errno = saved;
        return;
    }
    gm_sim_origin origin = emu_call_site(1);
    if (!is_sent && !emu_is_forked()) {
        emu_run_unasked("host", &origin, explain_crash, info->si_addr);
    }
    errno = saved;
    if (programs_handler.sa_flags & SA_SIGINFO) {
        programs_handler.sa_sigaction(number, info, context);
    } else if (programs_handler.sa_handler != SIG_DFL && programs_handler.sa_handler != SIG_IGN) {
        programs_handler.sa_handler(number);
    } else {
        emu_tell("crash", "%s", origin.text);
        die_of(number);
    }
}

static gm_extent extent_of(struct iovec part, uint64_t most_bytes) {
    uint64_t first = (uintptr_t)part.iov_base;
    return (gm_extent){first, first + gm_min(gm_min(part.iov_len, most_bytes), ~first)};
}

/* The kernel does not fault on a protected page, but fails the call. Only the bytes that the call
 * did move are checked. */
static uintptr_t run_io(const emu_io *io) {
    gm_sim *gpu = emu_simulator();
    gm_extent hull = {UINT64_MAX, 0};
    for (size_t i = 0; i < io->count; i++) {
        gm_extent part = extent_of(io->parts[i], UINT64_MAX);
        if (part.first < part.end) {
            hull = (gm_extent){gm_min(hull.first, part.first), gm_max(hull.end, part.end)};
        }
    }
    if (hull.end == 0 || emu_is_forked()) {
        return emu_invoke(io->function, io->words);
    }
    int loan = gm_sim_begin_loan(gpu, hull);
    gm_sim_host_use use = {.kind = io->fills ? GM_HOST_WRITES : GM_HOST_READS,
                           .turn = gm_sim_watch_turn(gpu)};
    bool is_watched = gm_sim_open_pages(gpu, hull);
    uintptr_t result = emu_invoke(io->function, io->words);
    int saved = errno;
    gm_sim_end_loan(gpu, loan);
    uint64_t moved = (intptr_t)result > 0 ? result * io->unit : 0;
    for (size_t i = 0; is_watched && moved > 0 && i < io->count; i++) {
        use.extent = extent_of(io->parts[i], moved);
        moved -= use.extent.end - use.extent.first;
        check(&use);
    }
    if (is_watched && may_close_again(use.turn)) {
        gm_sim_close_pages(gpu, hull);
    }
    errno = saved;
    return result;
}

void emu_catch_faults(void) {
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER};
    sigaction(SIGSEGV, &action, &programs_handler);
    catch_traps();
    __typeof__(gm_standin_on_io) *hook = dlsym(RTLD_DEFAULT, "gm_standin_on_io");
    if (hook) {
        *hook = run_io;
    }
}

bool emu_can_watch(void) {
    return emu_run_folder() && is_handled_by(SIGSEGV, on_fault);
}
