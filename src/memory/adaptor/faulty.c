/* Fails allocations on a schedule, to exercise a program's error paths. */
#include <inttypes.h>

#include "base/random.h"
#include "base/size.h"
#include "memory/layer.h"

typedef struct {
    gm_resource base;
    gm_faulty_options options;
    gm_random random;
    uint64_t attempts;
} faulty_resource;

static bool is_due(faulty_resource *self) {
    const gm_faulty_options *options = &self->options;
    if (self->attempts <= options->after) {
        return false;
    }
    if (options->every == 0 && options->probability < 0) {
        return true;
    }
    bool by_chance = gm_random_fraction(&self->random) < options->probability;
    return by_chance ||
           (options->every > 0 && (self->attempts - options->after) % options->every == 0);
}

static gm_kind allocate(gm_resource *base, const gm_request *request, gm_block **out,
                        gm_error *error) {
    faulty_resource *self = (faulty_resource *)base;
    self->attempts++;
    if (is_due(self)) {
        gm_error_set(error, GM_OUT_OF_MEMORY,
                     "%s asked; the faulty resource fails allocation %" PRIu64 " on purpose",
                     GM_SIZE(request->bytes), self->attempts);
        error->driver_code = GM_ON_PURPOSE;
        return GM_OUT_OF_MEMORY;
    }
    return gm_layer_allocate(base->inner, request, out, error);
}

static const gm_layer_type faulty_type = {.name = "faulty", .allocate = allocate};

gm_kind gm_faulty_create(gm_resource *inner, gm_faulty_options options, gm_resource **out,
                         gm_error *error) {
    faulty_resource *self = gm_adaptor_new(&faulty_type, sizeof *self, inner);
    if (self == NULL) {
        return gm_fail_host_memory(error);
    }
    self->options = options;
    self->random.state = options.seed;
    *out = &self->base;
    return GM_OK;
}
