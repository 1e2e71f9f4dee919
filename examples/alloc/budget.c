/* A program without Lua that allocates under a budget, and logs to budget.csv: budget [DEVICE].
 * docs/c-allocators.md says how to build it. */
#include <gpumem_alloc.h>
#include <stdio.h>
#include <stdlib.h>

#define MIB ((size_t)1 << 20)

static void check(gpumem_status status) {
    if (status != GPUMEM_OK) {
        fprintf(stderr, "%s\n", gpumem_last_error());
        exit(1);
    }
}

int main(int count, char **arguments) {
    gpumem_device *device;
    gpumem_resource *pool;
    gpumem_resource *budget;
    gpumem_resource *memory;
    check(gpumem_device_open(count > 1 ? arguments[1] : NULL, &device));
    check(gpumem_pool_create(device, 0, &pool));
    check(gpumem_budget_create(pool, 256 * MIB, &budget));
    check(gpumem_logging_create(budget, "budget.csv", GPUMEM_LOG_CSV, &memory));
    check(gpumem_resource_close(pool));
    check(gpumem_resource_close(budget));

    void *stream = NULL; /* or any cudaStream_t of yours */
    void *weights;
    void *scratch;
    check(gpumem_allocate(memory, 200 * MIB, stream, "weights", &weights));
    if (gpumem_allocate(memory, 100 * MIB, stream, "scratch", &scratch) == GPUMEM_OUT_OF_BUDGET) {
        puts(gpumem_last_error());
    }
    check(gpumem_free(memory, weights, stream));
    check(gpumem_resource_close(memory));
    return 0;
}
