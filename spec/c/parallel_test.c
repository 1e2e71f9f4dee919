#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/parallel.h"
#include "base/quota.h"
#include "base/size.h"
#include "check.h"

enum {
    WORKERS = 4,
    MOST_ITEMS = 1000
};

typedef struct {
    uint64_t grain;
    int visits[MOST_ITEMS];
    atomic_bool busy[WORKERS];
} ledger;

static void visit(void *context, uint64_t first, uint64_t end, uint32_t worker) {
    ledger *self = context;
    CHECK(worker < WORKERS && !atomic_exchange(&self->busy[worker], true));
    CHECK(first % self->grain == 0 && first < end && end - first <= self->grain);
    for (uint64_t i = first; i < end; i++) {
        self->visits[i]++;
    }
    atomic_store(&self->busy[worker], false);
}

static void *every_item_is_done_once(void *unused) {
    for (uint64_t count = 0; count <= MOST_ITEMS; count += 25) {
        ledger self = {.grain = count % 11 + 1};
        gm_parallel_for(count, self.grain, visit, &self);
        for (uint64_t i = 0; i < MOST_ITEMS; i++) {
            CHECK(self.visits[i] == (i < count));
        }
    }
    return unused;
}

static void run_inner_loops(void *context, uint64_t first, uint64_t end, uint32_t worker) {
    (void)first, (void)end, (void)worker;
    every_item_is_done_once(context);
}

static void callers_share_the_pool(void) {
    pthread_t threads[3];
    for (size_t i = 0; i < GM_COUNT(threads); i++) {
        CHECK(pthread_create(&threads[i], NULL, every_item_is_done_once, NULL) == 0);
    }
    gm_parallel_for(8, 1, run_inner_loops, NULL);
    for (size_t i = 0; i < GM_COUNT(threads); i++) {
        CHECK(pthread_join(threads[i], NULL) == 0);
    }
}

static void meet(void *barrier, uint64_t first, uint64_t end, uint32_t worker) {
    (void)first, (void)end, (void)worker;
    pthread_barrier_wait(barrier);
}

static void all_workers_run_at_once(void) {
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, WORKERS);
    gm_parallel_for(WORKERS, 1, meet, &barrier);
    pthread_barrier_destroy(&barrier);
}

/* Sanitizers do not support new threads in the child of a process that has several. */
static void a_child_starts_its_own_workers(void) {
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
    pid_t child = fork();
    if (child == 0) {
        alarm(200);
        all_workers_run_at_once();
        exit(0);
    }
    int status = 1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
#endif
}

static void put(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void quotas_are_read(void) {
    char root[] = "/tmp/gpumem-quota-XXXXXX";
    CHECK(mkdtemp(root) && chdir(root) == 0);
    CHECK(mkdir("outer", 0700) == 0 && mkdir("outer/inner", 0700) == 0 && mkdir("cpu", 0700) == 0);
    CHECK(gm_quota_processors("membership", ".") == UINT64_MAX);

    put("membership", "0::/outer/inner\n");
    put("outer/inner/cpu.max", "max 100000\n");
    CHECK(gm_quota_processors("membership", ".") == UINT64_MAX);
    put("outer/cpu.max", "250000 100000\n");
    CHECK(gm_quota_processors("membership", ".") == 3);

    put("membership", "nonsense\n5:cpuset:/\n4:cpu,cpuacct:/not/mounted\n");
    put("cpu/cpu.cfs_period_us", "100000\n");
    put("cpu/cpu.cfs_quota_us", "-1\n");
    CHECK(gm_quota_processors("membership", ".") == UINT64_MAX);
    put("cpu/cpu.cfs_quota_us", "200000\n");
    CHECK(gm_quota_processors("membership", ".") == 2);

    CHECK(mkdir("memory", 0700) == 0 && mkdir("memory/job", 0700) == 0);
    put("membership", "0::/outer/inner\n");
    put("outer/inner/memory.max", "max\n");
    CHECK(gm_quota_memory("membership", ".") == UINT64_MAX);
    put("outer/memory.max", "8589934592\n");
    CHECK(gm_quota_memory("membership", ".") == 8 * GM_GIB);
    put("outer/inner/memory.max", "1073741824\n");
    CHECK(gm_quota_memory("membership", ".") == GM_GIB);

    put("membership", "4:cpu:/\n3:memory:/job\n0::/\n");
    put("memory/job/memory.limit_in_bytes", "9223372036854771712\n");
    put("memory/memory.limit_in_bytes", "2147483648\n");
    CHECK(gm_quota_memory("membership", ".") == 2 * GM_GIB);

    const char *made[] = {"memory/job/memory.limit_in_bytes",
                          "memory/job",
                          "memory/memory.limit_in_bytes",
                          "memory",
                          "outer/inner/memory.max",
                          "outer/memory.max",
                          "cpu/cpu.cfs_quota_us",
                          "cpu/cpu.cfs_period_us",
                          "cpu",
                          "membership",
                          "outer/inner/cpu.max",
                          "outer/inner",
                          "outer/cpu.max",
                          "outer",
                          root};
    for (size_t i = 0; i < GM_COUNT(made); i++) {
        CHECK(remove(made[i]) == 0);
    }
    CHECK(chdir("/") == 0);
}

int main(void) {
    CHECK(setenv("GPUMEM_THREADS", "4", 1) == 0 && gm_parallel_workers() == WORKERS);
    all_workers_run_at_once();
    callers_share_the_pool();
    a_child_starts_its_own_workers();
    quotas_are_read();
    return 0;
}
