/* When one stack runs out of memory, the device's other stacks release what they hold idle. */
#include "memory/layer.h"

void gm_stack_join_device(gm_stack *stack) {
    gm_device *device = stack->device;
    pthread_mutex_lock(&device->stacks_lock);
    stack->next = device->stacks;
    stack->link = &device->stacks;
    if (stack->next) {
        stack->next->link = &stack->next;
    }
    device->stacks = stack;
    pthread_mutex_unlock(&device->stacks_lock);
}

void gm_stack_leave_device(gm_stack *stack) {
    pthread_mutex_lock(&stack->device->stacks_lock);
    *stack->link = stack->next;
    if (stack->next) {
        stack->next->link = stack->link;
    }
    pthread_mutex_unlock(&stack->device->stacks_lock);
}

static bool release_idle(gm_stack *stack) {
    gm_lock_acquire(&stack->lock);
    gm_resource *leaf = stack->leaf;
    uint64_t before = stack->returned_bytes;
    /* A leaf that has never allocated holds nothing, and its constructor may still be running. */
    if (leaf->stats.allocations > 0) {
        gm_error ignored; /* what the driver would not take stays with its stack */
        (void)(leaf->type->release_idle ? leaf->type->release_idle(leaf, &ignored)
                                        : gm_layer_reclaim(leaf, GM_RECLAIM_TRIM, &ignored));
    }
    bool released = stack->returned_bytes != before;
    gm_lock_release(&stack->lock);
    return released;
}

bool gm_stack_ask_others(gm_stack *stack) {
    gm_device *device = stack->device;
    bool released = false;
    gm_lock_release(&stack->lock);
    gm_observer_hide();
    pthread_mutex_lock(&device->stacks_lock);
    for (gm_stack *other = device->stacks; other; other = other->next) {
        released |= other != stack && other->provider == stack->provider && release_idle(other);
    }
    pthread_mutex_unlock(&device->stacks_lock);
    gm_observer_unhide();
    gm_lock_acquire(&stack->lock);
    return released;
}
