/* Native flash attention, for the vectors of the file that includes it, which also defines
 * PANEL_VECTORS: four times as many sums and one operand of each kind must fit in registers.
 *
 * Each lane has a query. Keys and values are then only ever broadcast, so they are read where they
 * lie, any head_dim suits, and the softmax needs nothing from another lane. */
#pragma once

#include <math.h>

#include "base/size.h"
#include "ops/attention/attention.h"
#include "ops/native/vector.h"

enum {
    PANEL_QUERIES = PANEL_VECTORS * LANES,
    PANELS = GM_TWIN_MOST_QUERIES / PANEL_QUERIES, /* which share each tile of keys and values */
    QUERIES = PANELS * PANEL_QUERIES,
    ROWS_AT_ONCE = 4
};

#define UNROLLED _Pragma("GCC unroll 4")

/* A number for each query of a panel. */
typedef struct __attribute__((may_alias)) {
    floats at[PANEL_VECTORS];
} row;

typedef struct {
    row highest;
    row total;
    row *q;      /* a row for each column of Q */
    row *output; /* likewise */
    uint64_t first_query;
} panel;

/* Which lanes of a row's vector hold the panel's query `first` or a later one. */
VECTOR_INLINE masks queries_from(ptrdiff_t first, int vector) {
    static const int32_t positions[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    masks lanes;
    memcpy(&lanes, positions, sizeof lanes);
    return lanes >= (int32_t)first - vector * LANES;
}

/* Row i of a result is the sum over j of factors[i * across + j * along] * terms[j]. */
typedef struct {
    const float *factors;
    size_t across;
    size_t along;
    const row *terms;
    size_t count;
    ptrdiff_t diagonal; /* query n has no term beyond diagonal + n, not even a NaN times zero */
} product;

VECTOR_INLINE void add_term(row *sums, size_t rows, const product *of, const float *factors,
                            size_t j, bool masked) {
    row term = of->terms[j];
    UNROLLED for (size_t i = 0; i < rows; i++) {
        floats factor = splat(factors[i * of->across + j * of->along]);
        UNROLLED for (int n = 0; n < PANEL_VECTORS; n++) {
            floats seen =
                masked ? zero_unless(queries_from((ptrdiff_t)j - of->diagonal, n), factor) : factor;
            sums[i].at[n] = multiply_add(seen, term.at[n], sums[i].at[n]);
        }
    }
}

VECTOR_INLINE void multiply_rows(row *result, size_t first, size_t rows, const product *of,
                                 const row *decay) {
    row sums[ROWS_AT_ONCE];
    UNROLLED for (size_t i = 0; i < rows; i++) {
        UNROLLED for (int n = 0; n < PANEL_VECTORS; n++) {
            sums[i].at[n] = splat(0);
        }
    }
    const float *factors = of->factors + first * of->across;
    size_t j = 0;
    for (; j < of->count && (ptrdiff_t)j < of->diagonal; j++) {
        add_term(sums, rows, of, factors, j, false);
    }
    for (; j < of->count; j++) {
        add_term(sums, rows, of, factors, j, true);
    }
    UNROLLED for (size_t i = 0; i < rows; i++) {
        UNROLLED for (int n = 0; n < PANEL_VECTORS; n++) {
            floats *to = &result[first + i].at[n];
            *to = decay ? multiply_add(*to, decay->at[n], sums[i].at[n]) : sums[i].at[n];
        }
    }
}

/* With a decay, adds to the old result times that. */
VECTOR_INLINE void multiply(row *result, size_t rows, product of, const row *decay) {
    size_t i = 0;
    for (; i + ROWS_AT_ONCE <= rows; i += ROWS_AT_ONCE) {
        multiply_rows(result, i, ROWS_AT_ONCE, &of, decay);
    }
    for (; i < rows; i++) {
        multiply_rows(result, i, 1, &of, decay);
    }
}

/* Turns scores into weights, relative to the highest so far, and gives what that leaves of all
 * earlier weights. */
VECTOR_INLINE row weigh(panel *self, row *scores, size_t keys, ptrdiff_t diagonal, float scale) {
    const floats hidden = splat(-INFINITY);
    row highest = self->highest;
    for (ptrdiff_t j = 0; j < (ptrdiff_t)keys; j++) {
        UNROLLED for (int n = 0; n < PANEL_VECTORS; n++) {
            floats score = scores[j].at[n] * scale;
            score = j > diagonal ? choose(queries_from(j - diagonal, n), score, hidden) : score;
            scores[j].at[n] = score;
            highest.at[n] = choose(score > highest.at[n], score, highest.at[n]);
        }
    }
    row decay;
    for (int n = 0; n < PANEL_VECTORS; n++) {
        floats origin = zero_unless(highest.at[n] != hidden, highest.at[n]);
        floats total = splat(0);
        for (size_t j = 0; j < keys; j++) {
            scores[j].at[n] = exp_of_negative(scores[j].at[n] - origin);
            total += scores[j].at[n];
        }
        decay.at[n] = exp_of_negative(self->highest.at[n] - origin);
        self->total.at[n] = multiply_add(self->total.at[n], decay.at[n], total);
    }
    self->highest = highest;
    return decay;
}

/* Rows of f32. */
typedef struct {
    const float *first;
    size_t stride;
} matrix;

static TARGET void add_tile(panel *self, const gm_attention_head *head, uint64_t first_key,
                            size_t keys, matrix k, matrix v, row *weights) {
    ptrdiff_t diagonal = (ptrdiff_t)keys;
    if (head->shape.causal) {
        uint64_t position = self->first_query + head->shape.keys - head->shape.queries;
        if (first_key >= position + PANEL_QUERIES) {
            return;
        }
        keys = gm_min(keys, position + PANEL_QUERIES - first_key);
        diagonal = (ptrdiff_t)gm_min(position, first_key + keys) - (ptrdiff_t)first_key;
    }
    size_t width = (size_t)head->shape.head_dim;
    multiply(weights, keys, (product){k.first, k.stride, 1, self->q, width, (ptrdiff_t)width},
             NULL);
    row decay = weigh(self, weights, keys, diagonal, head->scale);
    multiply(self->output, width, (product){v.first, 1, v.stride, weights, keys, diagonal}, &decay);
}

static inline TARGET floats unchanged(floats values) {
    return values;
}

/* Rows of an input as f32: where they lie, or else in `room`. */
static TARGET matrix rows_as_f32(const gm_attention_shape *shape, const char *input, int stride,
                                 uint64_t first, size_t count, float *room) {
    size_t width = (size_t)shape->head_dim;
    size_t pitch = (size_t)stride * GM_FORMAT_BYTES(shape->format);
    if (shape->format == GM_FORMAT_F32) {
        return (matrix){(const float *)(input + first * pitch), (size_t)stride};
    }
    size_t together = stride == shape->head_dim ? count : 1;
    for (size_t i = 0; i < count; i += together) {
        map_elements(input + (first + i) * pitch, shape->format, (char *)(room + i * width),
                     GM_FORMAT_F32, together * width, unchanged);
    }
    return (matrix){room, width};
}

static TARGET void start_panel(panel *self, const gm_attention_head *head, float *room) {
    const gm_attention_shape *shape = &head->shape;
    size_t width = (size_t)shape->head_dim;
    size_t queries = gm_min(PANEL_QUERIES, shape->queries - self->first_query);
    matrix q = rows_as_f32(shape, head->q, shape->q_stride, self->first_query, queries, room);
    memset(self->q, 0, width * sizeof(row));
    memset(self->output, 0, width * sizeof(row));
    for (size_t i = 0; i < queries; i++) {
        for (size_t column = 0; column < width; column++) {
            ((float *)&self->q[column])[i] = q.first[i * q.stride + column];
        }
    }
    for (int n = 0; n < PANEL_VECTORS; n++) {
        self->highest.at[n] = splat(-INFINITY);
        self->total.at[n] = splat(0);
    }
}

static TARGET void finish_panel(panel *self, const gm_attention_head *head, float *room) {
    const gm_attention_shape *shape = &head->shape;
    size_t width = (size_t)shape->head_dim;
    size_t pitch = (size_t)shape->q_stride * GM_FORMAT_BYTES(shape->format);
    size_t queries = gm_min(PANEL_QUERIES, shape->queries - self->first_query);
    for (size_t column = 0; column < width; column++) {
        for (int n = 0; n < PANEL_VECTORS; n++) {
            self->output[column].at[n] /= self->total.at[n];
        }
    }
    for (size_t i = 0; i < queries; i++) {
        for (size_t column = 0; column < width; column++) {
            room[i * width + column] = ((const float *)&self->output[column])[i];
        }
    }
    size_t together = shape->q_stride == shape->head_dim ? queries : 1;
    for (size_t i = 0; i < queries; i += together) {
        map_elements((const char *)(room + i * width), GM_FORMAT_F32,
                     head->output + (self->first_query + i) * pitch, shape->format,
                     together * width, unchanged);
    }
}

static TARGET void attend(const gm_attention_head *head, uint64_t first_query,
                          gm_attention_scratch *scratch) {
    _Static_assert((int)PANEL_QUERIES <= GM_TWIN_KEYS, "a panel must fit in the room for a tile");
    const gm_attention_shape *shape = &head->shape;
    uint64_t end_query = gm_min(first_query + QUERIES, shape->queries);
    panel panels[PANELS];
    size_t count = 0;
    for (uint64_t first = first_query; first < end_query; first += PANEL_QUERIES, count++) {
        panels[count].first_query = first;
        panels[count].q = (row *)scratch->q + count * (size_t)shape->head_dim;
        panels[count].output = (row *)scratch->output + count * (size_t)shape->head_dim;
        start_panel(&panels[count], head, scratch->k);
    }
    /* Tiles are whole panels long, so that without a cache none starts along a diagonal. */
    const size_t tile = (size_t)GM_TWIN_KEYS / PANEL_QUERIES * PANEL_QUERIES;
    uint64_t end_key = shape->keys - (shape->causal ? shape->queries - end_query : 0);
    for (uint64_t first_key = 0; first_key < end_key; first_key += tile) {
        size_t keys = gm_min(tile, end_key - first_key);
        matrix k = rows_as_f32(shape, head->k, shape->k_stride, first_key, keys, scratch->k);
        matrix v = rows_as_f32(shape, head->v, shape->k_stride, first_key, keys, scratch->v);
        for (size_t i = 0; i < count; i++) {
            add_tile(&panels[i], head, first_key, keys, k, v, (row *)scratch->weights);
        }
    }
    for (size_t i = 0; i < count; i++) {
        finish_panel(&panels[i], head, scratch->k);
    }
}

const gm_attention_twin GM_TWIN(gm_attention_twin) = {attend, QUERIES};
