#include "trace/roles.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/size.h"
#include "format/scan.h"

/* The first row that matches wins. A Python frame matches if its path contains `path`, and `name`
 * is its name or empty. */
static const struct {
    const char *path;
    const char *name;
    gm_clue clue;
} python_clues[] = {
    {"", "zero_grad", GM_CLUE_ZERO_GRAD},
    {"torch/distributed/", "", GM_CLUE_OPAQUE},
    {"torch/nn/parallel/", "", GM_CLUE_OPAQUE},
    {"torch/nn/parameter.py", "", GM_CLUE_OPAQUE},
    {"torch/_dynamo/convert_frame.py", "", GM_CLUE_OPAQUE},
    {"deepspeed/", "", GM_CLUE_OPAQUE},
    {"torch/optim/", "_init_group", GM_CLUE_STATE},
    {"torch/optim/optimizer.py", "load_state_dict", GM_CLUE_STATE},
    {"torch/optim/optimizer.py", "wrapper", GM_CLUE_STEP},
    {"torch/autograd/__init__.py", "_make_grads", GM_CLUE_SEED},
    {"", "backward", GM_CLUE_BACKWARD},
    {"torch/nn/modules/", "__init__", GM_CLUE_WEIGHTS},
    {"torch/nn/modules/module.py", "_apply", GM_CLUE_WEIGHTS},
    {"transformers/models/", "__init__", GM_CLUE_WEIGHTS},
    {"transformers/", "_load_state_dict_into_meta_model", GM_CLUE_WEIGHTS},
    {"accelerate/", "set_module_tensor_to_device", GM_CLUE_WEIGHTS},
    {"transformers/cache_utils.py", "", GM_CLUE_KV_CACHE},
    {"torch/nn/modules/module.py", "_call_impl", GM_CLUE_FORWARD},
    {"", "forward", GM_CLUE_FORWARD},
};

/* These match the start of a C++ function's name, or of a profiler's event's. */
static const struct {
    const char *start;
    gm_clue clue;
} other_clues[] = {
    {"at::cuda::getCurrentCUDABlas", GM_CLUE_OPAQUE},
    {"at::cuda::getCUDABlasLtWorkspace", GM_CLUE_OPAQUE},
    {"c10d::", GM_CLUE_OPAQUE},
    {"FSDP::", GM_CLUE_OPAQUE},
    {"FullyShardedDataParallel.", GM_CLUE_OPAQUE},
    {"DistributedDataParallel.", GM_CLUE_OPAQUE},
    {"torch::autograd::AccumulateGrad", GM_CLUE_ACCUMULATE},
    {"torch::autograd::Engine::evaluate_function", GM_CLUE_BACKWARD},
    {"autograd::engine::evaluate_function", GM_CLUE_BACKWARD},
    {"Optimizer.step#", GM_CLUE_STEP},
    {"Optimizer.zero_grad#", GM_CLUE_ZERO_GRAD},
    {"nn.Module: ", GM_CLUE_FORWARD},
};

gm_clue gm_clue_of(gm_text path, gm_text name) {
    for (size_t i = 0; i < GM_COUNT(other_clues) && path.length == 0; i++) {
        if (gm_text_starts_with(name, gm_text_of(other_clues[i].start))) {
            return other_clues[i].clue;
        }
    }
    char slashed[200];
    gm_text end = gm_text_from(path, path.length - gm_min(path.length, sizeof slashed));
    for (size_t i = 0; i < end.length; i++) {
        slashed[i] = (char)(end.data[i] == '\\' ? '/' : end.data[i]);
    }
    for (size_t i = 0; i < GM_COUNT(python_clues) && path.length > 0; i++) {
        if ((python_clues[i].name[0] == '\0' || gm_text_equals(name, python_clues[i].name)) &&
            gm_text_find((gm_text){slashed, end.length}, gm_text_of(python_clues[i].path))) {
            return python_clues[i].clue;
        }
    }
    return GM_CLUE_NONE;
}

/* A phase is a backward pass, an optimizer's step, or what lies between them. */
typedef struct {
    gm_trace *trace;
    gm_map weight_sizes;
    uint32_t *phases; /* by block, the one in which it was allocated; 0 once it is freed */
    uint32_t phase;
    gm_clue activity; /* of the present phase */
    size_t seeds;     /* that are live */
} finder;

/* Gradients and optimizer state have the sizes of weights. An optimizer that frees weights replaces
 * them, so what it keeps of their size may be either. */
static bool find_weight_sizes(finder *self) {
    for (size_t i = 0; i < self->trace->blocks.count; i++) {
        const gm_trace_block *block = &self->trace->blocks.items[i];
        if ((block->made_in == GM_CLUE_WEIGHTS || block->made_in == GM_CLUE_EARLY) &&
            block->freed_in != GM_CLUE_STEP && block->freed_in != GM_CLUE_ZERO_GRAD &&
            gm_map_insert(&self->weight_sizes, block->bytes) == NULL) {
            return false;
        }
    }
    return true;
}

static void begin_block(finder *self, uint32_t index) {
    gm_trace_block *block = &self->trace->blocks.items[index];
    self->seeds += block->made_in == GM_CLUE_SEED;
    /* The backward pass runs on threads that have no Python stack. */
    if (block->made_in == GM_CLUE_NO_STACK && self->seeds > 0) {
        block->made_in = GM_CLUE_BACKWARD;
    }
    gm_clue clue = block->made_in;
    bool is_backward = self->seeds > 0 || clue == GM_CLUE_BACKWARD || clue == GM_CLUE_ACCUMULATE;
    bool is_step = clue == GM_CLUE_STEP || clue == GM_CLUE_STATE;
    gm_clue activity = is_backward ? GM_CLUE_BACKWARD : is_step ? GM_CLUE_STEP : GM_CLUE_NONE;
    self->phase += activity != self->activity;
    self->activity = activity;
    self->phases[index] = self->phase;
}

/* cuBLAS gets a workspace that it keeps, in whichever pass first uses it. A Python stack does not
 * show that. */
static bool may_be_workspace(uint64_t bytes) {
    return bytes == GM_MIB || bytes == 8 * GM_MIB + 128 * GM_KIB || bytes == 32 * GM_MIB;
}

static gm_role role_of(const finder *self, uint32_t index, bool is_freed) {
    const gm_trace_block *block = &self->trace->blocks.items[index];
    /* Python's collector may free anything inside zero_grad, so the block's own clue comes first.
     */
    bool may_be_gradient = block->made_in == GM_CLUE_NO_STACK || block->made_in == GM_CLUE_EARLY ||
                           block->made_in == GM_CLUE_BACKWARD;
    if (block->freed_in == GM_CLUE_ZERO_GRAD && may_be_gradient) {
        return GM_ROLE_GRADIENTS;
    }
    bool is_in_pass = block->made_in == GM_CLUE_FORWARD || block->made_in == GM_CLUE_BACKWARD;
    if (is_in_pass && !is_freed && may_be_workspace(block->bytes)) {
        return GM_ROLE_UNKNOWN;
    }
    /* A job that ran out of memory may have stopped inside a phase. */
    bool is_kept =
        self->phases[index] != self->phase || (!is_freed && self->trace->refusal.count == 0);
    bool is_like_weights = gm_map_find(&self->weight_sizes, block->bytes) != NULL;
    switch (block->made_in) {
    case GM_CLUE_WEIGHTS:
        return GM_ROLE_WEIGHTS;
    case GM_CLUE_FORWARD:
        return GM_ROLE_ACTIVATIONS;
    case GM_CLUE_KV_CACHE:
        return GM_ROLE_KV_CACHE;
    case GM_CLUE_ACCUMULATE:
        return GM_ROLE_GRADIENTS;
    case GM_CLUE_STATE:
        return GM_ROLE_OPTIMIZER_STATE;
    case GM_CLUE_SEED:
        return GM_ROLE_TEMPORARIES;
    case GM_CLUE_BACKWARD:
        if (is_like_weights) {
            return is_kept ? GM_ROLE_GRADIENTS : GM_ROLE_UNKNOWN;
        }
        return is_freed && !is_kept ? GM_ROLE_TEMPORARIES : GM_ROLE_UNKNOWN;
    case GM_CLUE_STEP:
        if (is_kept) {
            return is_like_weights ? GM_ROLE_OPTIMIZER_STATE : GM_ROLE_UNKNOWN;
        }
        return block->freed_in == GM_CLUE_STEP ? GM_ROLE_TEMPORARIES : GM_ROLE_UNKNOWN;
    default:
        return GM_ROLE_UNKNOWN;
    }
}

static void assign_roles(finder *self) {
    gm_trace *trace = self->trace;
    for (size_t i = 0; i < trace->events.count; i++) {
        gm_trace_event event = trace->events.items[i];
        gm_trace_block *block = &trace->blocks.items[event.block];
        if (!event.is_free) {
            begin_block(self, event.block);
            continue;
        }
        block->role = (uint8_t)role_of(self, event.block, true);
        self->phases[event.block] = 0;
        self->phase += block->made_in == GM_CLUE_SEED && --self->seeds == 0;
    }
    for (uint32_t i = 0; i < trace->blocks.count; i++) {
        if (self->phases[i] != 0) {
            trace->blocks.items[i].role = (uint8_t)role_of(self, i, false);
        }
    }
}

gm_kind gm_trace_find_roles(gm_trace *trace, gm_error *error) {
    finder self = {
        .trace = trace, .phases = calloc(trace->blocks.count + 1, sizeof *self.phases), .phase = 1};
    bool fits = self.phases != NULL && find_weight_sizes(&self);
    if (fits) {
        assign_roles(&self);
    }
    free(self.phases);
    gm_map_free(&self.weight_sizes);
    return fits ? GM_OK : gm_fail_host_memory(error);
}
