/* Selection over a tensor that is too large for the caches, where each pass costs a trip to memory.
 * A sample gives a narrow range of keys that should hold the threshold. One pass counts the keys
 * below that range and collects those inside, and the selection ends among them. The sample only
 * saves time: when it misleads, further passes narrow the range, and the answer is the same. */
#include "ops/prune/select.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/parallel.h"
#include "base/size.h"

enum {
    SAMPLE = 16384,
    SAMPLE_MARGIN = 256, /* four standard deviations of a rank in the sample, or more */
    SCALE_WEIGHTS = 1 << 22,
    SPANS_A_PIECE = 32
};

typedef struct {
    uint32_t low;
    uint32_t high; /* not included */
} key_range;

/* What a pass found in one span. */
typedef struct {
    uint32_t below;
    uint32_t inside;
    size_t offset; /* of its keys among the candidates, if all of those fitted */
} span_counts;

typedef struct {
    const gm_prune_vectors *vectors;
    const gm_matrix *matrix;
    size_t span_count;
    span_counts *spans;
    uint32_t *candidates; /* `capacity` of them, then the scratch of gm_select */
    size_t capacity;
    key_range probe;
    atomic_size_t inside;
} search;

static size_t span_length(const search *self, size_t span) {
    return gm_min(GM_SPAN, gm_matrix_count(self->matrix) - span * GM_SPAN);
}

static size_t make_span_keys(const search *self, size_t span, uint32_t *keys) {
    size_t first = span * GM_SPAN;
    size_t count = span_length(self, span);
    self->vectors->make_keys(self->matrix->format, gm_matrix_at(self->matrix, first), NULL, count,
                             keys);
    return count;
}

static void probe_spans(void *context, uint64_t first, uint64_t end, uint32_t worker) {
    (void)worker;
    search *self = context;
    key_range probe = self->probe;
    _Alignas(32) uint32_t keys[GM_SPAN];
    for (size_t span = first; span < end; span++) {
        bool collects = probe.high - probe.low > 1 && atomic_load(&self->inside) <= self->capacity;
        size_t below;
        size_t inside;
        if (collects) {
            inside = self->vectors->sift(
                self->matrix->format, gm_matrix_at(self->matrix, span * GM_SPAN),
                span_length(self, span), probe.low, probe.high, keys, &below);
        } else {
            size_t count = make_span_keys(self, span, keys);
            below = self->vectors->count_below(keys, count, probe.low);
            inside = self->vectors->count_below(keys, count, probe.high) - below;
        }
        size_t offset = atomic_fetch_add(&self->inside, inside);
        if (collects && offset + inside <= self->capacity) {
            memcpy(self->candidates + offset, keys, inside * sizeof *keys);
        }
        self->spans[span] = (span_counts){(uint32_t)below, (uint32_t)inside, offset};
    }
}

/* Returns the number of keys below the range. */
static size_t run_probe(search *self, key_range probe) {
    self->probe = probe;
    atomic_store(&self->inside, 0);
    gm_parallel_for(self->span_count, SPANS_A_PIECE, probe_spans, self);
    size_t below = 0;
    for (size_t span = 0; span < self->span_count; span++) {
        below += self->spans[span].below;
    }
    return below;
}

/* The key of that rank in the sample, or one between it and its neighbour. */
static uint32_t sample_key(search *self, size_t sample, size_t rank) {
    return gm_select(self->vectors, self->candidates, sample, rank,
                     self->candidates + self->capacity)
        .key;
}

/* Its ends are left out, since either may be a key that half of the tensor shares. */
static key_range guess_range(search *self, size_t wanted) {
    const gm_matrix *matrix = self->matrix;
    size_t count = gm_matrix_count(matrix);
    if (count <= self->capacity) {
        return (key_range){0, GM_KEY_END};
    }
    /* A sample that grows as count^(2/3) keeps its cost level with that of the candidates. */
    size_t scale = gm_max((size_t)cbrt((double)count / SCALE_WEIGHTS), 1);
    size_t sample = SAMPLE * scale * scale;
    size_t margin = SAMPLE_MARGIN * scale;
    for (size_t i = 0; i < sample; i++) {
        /* A stride of the golden ratio avoids aliasing with any row length. */
        size_t index = (uint32_t)(i * UINT32_C(0x9E3779B9)) * count >> 32;
        self->candidates[i] = gm_key_of(gm_format_load(matrix->format, matrix->data, index));
    }
    size_t rank = wanted * sample / count;
    uint32_t low = rank > margin ? sample_key(self, sample, rank - margin) : 0;
    uint32_t high = sample_key(self, sample, gm_min(rank + margin, sample));
    return high > low + 1 ? (key_range){low + 1, high} : (key_range){low, low + 1};
}

/* Leaves in `self` a probe that holds the threshold, and is of one key or has all its candidates.
 * Gives the number of keys below it. */
static size_t close_in(search *self, size_t wanted) {
    key_range known = {0, GM_KEY_END};
    key_range probe = guess_range(self, wanted);
    for (bool is_first = true;; is_first = false) {
        size_t below = run_probe(self, probe);
        size_t inside = atomic_load(&self->inside);
        if (wanted <= below) {
            known.high = probe.low;
        } else if (wanted > below + inside) {
            known.low = probe.high;
        } else if (inside <= self->capacity || probe.high - probe.low == 1) {
            return below;
        } else {
            known = probe;
        }
        if (is_first) { /* a miss is most often by one of the ends that were left out */
            uint32_t end = wanted <= below ? known.high - 1 : known.low;
            probe = (key_range){end, end + 1};
        } else {
            uint32_t third = (known.high - known.low) / 3;
            probe = (key_range){known.low + third, known.low + third + (third > 0 ? third : 1)};
        }
    }
}

static size_t ties_in_span(const search *self, size_t span, uint32_t key) {
    const span_counts *counts = &self->spans[span];
    if (self->probe.high - self->probe.low == 1) {
        return counts->inside;
    }
    const uint32_t *keys = self->candidates + counts->offset;
    return self->vectors->count_below(keys, counts->inside, key + 1) -
           self->vectors->count_below(keys, counts->inside, key);
}

static gm_prune_cut find_cut(search *self, size_t wanted) {
    wanted -= close_in(self, wanted);
    gm_threshold threshold = {self->probe.low, wanted};
    if (self->probe.high - self->probe.low > 1) {
        size_t inside = atomic_load(&self->inside);
        if (wanted == inside) {
            return (gm_prune_cut){self->probe.high, 0};
        }
        threshold = gm_select(self->vectors, self->candidates, inside, wanted,
                              self->candidates + self->capacity);
    }
    for (size_t span = 0; threshold.ties > 0 && span < self->span_count; span++) {
        size_t ties = ties_in_span(self, span, threshold.key);
        if (threshold.ties <= ties) {
            uint32_t keys[GM_SPAN];
            size_t end = gm_select_end_of_ties(keys, make_span_keys(self, span, keys), threshold);
            return (gm_prune_cut){threshold.key, (unsigned)(span * GM_SPAN + end)};
        }
        threshold.ties -= ties;
    }
    return (gm_prune_cut){threshold.key, 0};
}

gm_kind gm_select_in_matrix(const gm_matrix *matrix, size_t wanted, gm_prune_cut *cut,
                            gm_error *error) {
    size_t count = gm_matrix_count(matrix);
    if (wanted == 0 || wanted >= count) {
        *cut = (gm_prune_cut){wanted == 0 ? 0 : GM_KEY_END, 0};
        return GM_OK;
    }
    search self = {.vectors = gm_prune_best_vectors(),
                   .matrix = matrix,
                   .span_count = gm_divide_up(count, GM_SPAN),
                   .capacity = count / 16 + 2 * SAMPLE};
    self.spans = malloc(self.span_count * sizeof *self.spans);
    self.candidates = malloc((self.capacity + self.capacity / 8) * sizeof *self.candidates);
    bool has_memory = self.spans && self.candidates;
    if (has_memory) {
        *cut = find_cut(&self, wanted);
    }
    free(self.spans);
    free(self.candidates);
    return has_memory ? GM_OK : gm_fail_host_memory(error);
}
