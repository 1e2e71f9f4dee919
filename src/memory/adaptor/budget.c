/* Caps the bytes outstanding. The core charges each block to it and releases the charge when the
 * block retires, so other users of the inner resource cannot disturb the sum. */
#include "base/size.h"
#include "memory/layer.h"

typedef struct {
    gm_resource base;
    uint64_t limit;
    uint64_t claimed; /* by allocations now under way below */
} budget_resource;

static uint64_t bytes_left(const budget_resource *self) {
    return self->limit - self->base.stats.live_bytes - self->base.stats.pending_bytes -
           self->claimed;
}

static gm_kind refuse(const budget_resource *self, uint64_t bytes, gm_error *error) {
    uint64_t left = bytes_left(self);
    gm_error_set(error, GM_OUT_OF_BUDGET, "%s asked, %s of %s left", GM_SIZE(bytes), GM_SIZE(left),
                 GM_SIZE(self->limit));
    if (gm_text_equals(gm_text_of(GM_SIZE(bytes)), GM_SIZE(left))) {
        gm_error_append(error, " (%s short)", GM_SIZE(bytes - left));
    }
    return GM_OUT_OF_BUDGET;
}

static gm_kind allocate(gm_resource *base, const gm_request *request, gm_block **out,
                        gm_error *error) {
    budget_resource *self = (budget_resource *)base;
    if (request->bytes > bytes_left(self)) {
        GM_TRY(gm_layer_make_room(base->inner, error));
    }
    if (request->bytes > bytes_left(self)) {
        return refuse(self, request->bytes, error);
    }
    self->claimed += request->bytes;
    gm_kind kind = gm_layer_allocate(base->inner, request, out, error);
    self->claimed -= request->bytes;
    return kind;
}

static const gm_layer_type budget_type = {.name = "budget", .allocate = allocate};

gm_kind gm_budget_create(gm_resource *inner, uint64_t limit, gm_resource **out, gm_error *error) {
    budget_resource *self = gm_adaptor_new(&budget_type, sizeof *self, inner);
    if (self == NULL) {
        return gm_fail_host_memory(error);
    }
    self->limit = limit;
    self->base.capacity = gm_min(self->base.capacity, limit);
    *out = &self->base;
    return GM_OK;
}
