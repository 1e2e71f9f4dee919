/* Runs a launch on the caller's thread and, if it is unchecked and long enough, on others too. */
#include "base/parallel.h"
#include "ptx/run/grid.h"

enum {
    STEPS_ALONE = 2048 /* a launch that ends within so many is not worth waking other threads for */
};

typedef struct {
    gm_ptx_common common;
    const gm_ptx_module *module;
    const gm_ptx_entry *entry;
    const gm_ptx_launch *launch;
    gm_ptx_outcome *outcome;
    gm_ptx_grid *first; /* already started by the caller */
} job;

/* Each thread holds at least one block, so large blocks limit the number of threads. */
static uint64_t count_threads(const gm_ptx_entry *entry, const gm_ptx_launch *launch) {
    if (!launch->map || entry->needs_one_thread) {
        return 1;
    }
    return gm_min(gm_min(gm_parallel_workers(), gm_ptx_block_count(launch)),
                  gm_ptx_blocks_that_fit(entry, launch));
}

/* Piece 0 is handed out first, so the blocks that the others may wait for do run. A thread that
 * gets no memory leaves the work to the rest. */
static void run_piece(void *context, uint64_t piece, uint64_t end, uint32_t worker) {
    (void)end;
    (void)worker;
    job *self = context;
    gm_ptx_grid *run =
        piece == 0 ? self->first
                   : gm_ptx_grid_create(&self->common, self->module, self->entry, self->launch);
    if (run) {
        gm_ptx_grid_run(run, UINT64_MAX);
        gm_ptx_grid_finish(run, self->outcome);
    }
}

void gm_ptx_run(const gm_ptx_module *module, const gm_ptx_kernel *kernel,
                const gm_ptx_launch *launch, gm_ptx_outcome *outcome) {
    outcome->ending = GM_PTX_FINISHED;
    outcome->instructions = 0;
    outcome->has_unchecked_part = false;
    outcome->message[0] = '\0';
    const char *refusal = module->can_run ? kernel->refusal : "only its signature was loaded";
    if (refusal) {
        gm_ptx_fail_launch(kernel, outcome, GM_PTX_ILLEGAL_INSTRUCTION, refusal);
        return;
    }
    job self = {
        .common = {.memory_lock = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER},
        .module = module,
        .entry = (const gm_ptx_entry *)kernel,
        .launch = launch,
        .outcome = outcome};
    self.first = gm_ptx_grid_create(&self.common, module, self.entry, launch);
    uint64_t threads = count_threads(self.entry, launch);
    if (!self.first) {
        gm_ptx_fail_launch(kernel, outcome, GM_PTX_HOST_MEMORY, "the host is out of memory");
    } else if (gm_ptx_grid_run(self.first, threads > 1 ? STEPS_ALONE : UINT64_MAX)) {
        gm_ptx_grid_finish(self.first, outcome);
    } else {
        self.common.is_parallel = true;
        gm_parallel_for(threads, 1, run_piece, &self);
    }
    pthread_mutex_destroy(&self.common.memory_lock);
    pthread_mutex_destroy(&self.common.lock);
}
