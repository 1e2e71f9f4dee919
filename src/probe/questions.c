/* The list of questions. docs/doctor.md says what depends on each answer. */
#include "probe/inside.h"

#define RELIED_ON .is_relied_on = true
#define FAULTS .faults = true

static const gm_question questions[] = {
    {"basics", "Do a write, a kernel from PTX and a read work?", .ask = gm_ask_basics, RELIED_ON},
    {"bad_ptx", "What does loading faulty PTX give?", .ask = gm_ask_bad_ptx, RELIED_ON},
    {"future_ptx", "What does PTX from a later CUDA give?", .ask = gm_ask_future_ptx},
    {"oversized_block", "What does a launch of 2,048 threads a block give?",
     .ask = gm_ask_oversized_block},
    {"shared_memory", "Can a kernel have all the shared memory that the device offers?",
     .ask = gm_ask_shared_memory, RELIED_ON},

    {"alignment", "Are small allocations aligned to 256 bytes?", .ask = gm_ask_alignment,
     RELIED_ON},
    {"impossible_size", "What does allocating an exbibyte give?", .ask = gm_ask_impossible_size},
    {"granularity", "How large is the smallest page?", .ask = gm_ask_granularity},
    {"address_space", "Is there address space for 16 pools of twice the device's memory?",
     .ask = gm_ask_address_space},
    {"across_pages", "Do fills and copies work across two mappings, and after a page has moved?",
     .ask = gm_ask_across_pages, RELIED_ON},
    {"pool_trim", "Does a driver pool keep freed memory until it is trimmed?",
     .ask = gm_ask_pool_trim},
    {"pages_outlive_context", "Can mapped pages be released after their context has ended?",
     .ask = gm_ask_pages_outlive_context},
    {"pool_outlives_context", "Can a driver pool's memory be freed after its context has ended?",
     .ask = gm_ask_pool_outlives_context},

    {"pinned", "Do kernels, fills and copies reach pinned memory at the host's address?",
     .ask = gm_ask_pinned, RELIED_ON},
    {"managed", "Do prefetches, kernels, fills and copies work on managed memory?",
     .ask = gm_ask_managed, RELIED_ON},
    {"odd_pitch", "Does a copy of rows work with any pitch?", .ask = gm_ask_odd_pitch, RELIED_ON},
    {"across_gpus", "Do a wait and copies reach a second device's pages, with no access granted?",
     .ask = gm_ask_across_gpus, RELIED_ON},
    {"priority", "What is the most urgent priority of a stream?", .ask = gm_ask_priority},

    {"pageable_write", "Has a copy from ordinary host memory taken its bytes when it returns?",
     .ask = gm_ask_pageable_write, RELIED_ON},
    {"small_write_waits", "Does a copy of 64 KiB from ordinary host memory wait for its stream?",
     .ask = gm_ask_small_write_waits},
    {"large_write_waits", "Does a copy of 4 MiB from ordinary host memory wait for its stream?",
     .ask = gm_ask_large_write_waits},
    {"pinned_copy_waits", "Does a copy from or to pinned memory wait for its stream?",
     .ask = gm_ask_pinned_copy_waits},
    {"host_copy_waits", "Does a copy within pinned memory wait for its stream?",
     .ask = gm_ask_host_copy_waits},
    {"page_lock_waits", "Does cuMemHostAlloc wait for queued work?", .ask = gm_ask_page_lock_waits},
    {"free_waits", "Does cuMemFree wait for queued work?", .ask = gm_ask_free_waits},
    {"unmap_waits", "Does cuMemUnmap wait for queued work?", .ask = gm_ask_unmap_waits},
    {"set_access_waits", "Does cuMemSetAccess wait for queued work?",
     .ask = gm_ask_set_access_waits},
    {"load_waits", "Does loading a kernel wait for queued work?", .ask = gm_ask_load_waits},
    {"unload_waits", "Does cuModuleUnload wait for queued work?", .ask = gm_ask_unload_waits},

    {"illegal_address", "What does a store through a null pointer give?",
     .ask = gm_ask_illegal_address, RELIED_ON, FAULTS},
    {"misaligned", "What does a misaligned store give?", .ask = gm_ask_misaligned, RELIED_ON,
     FAULTS},
    {"trap", "What does a trap give?", .ask = gm_ask_trap, FAULTS},
    {"calls_after_fault", "Which calls do not repeat a fault's code?",
     .ask = gm_ask_calls_after_fault, FAULTS},
    {"set_current_after_fault", "What does cuCtxSetCurrent give after a fault?",
     .ask = gm_ask_set_current_after_fault, FAULTS},
    {"callback_after_fault", "Does a host function run that is queued behind a fault?",
     .ask = gm_ask_callback_after_fault, FAULTS},
    {"retain_after_fault", "Does releasing and retaining the context cure an illegal address?",
     .ask = gm_ask_retain_after_fault, FAULTS},
    {"retain_after_assert", "Does releasing and retaining the context cure a failed assert?",
     .ask = gm_ask_retain_after_assert, FAULTS},
    {"other_device_after_fault", "Does a second device of the process still work after a fault?",
     .ask = gm_ask_other_device_after_fault, FAULTS},
};

const gm_question *gm_question_at(size_t index) {
    return index < GM_COUNT(questions) ? &questions[index] : NULL;
}
