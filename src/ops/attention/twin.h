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
VECTOR_INLINE masks queries_from(size_t first, int vector) {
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
    size_t diagonal; /* query n has no term beyond diagonal + n, not even a NaN times zero */
} product;

VECTOR_INLINE void add_term(row *sums, size_t rows, const product *of, const float *factors,
                            size_t j, bool masked) {
    row term = of->terms[j];
    UNROLLED for (size_t i = 0; i < rows; i++) {
        floats factor = splat(factors[i * of->across + j * of->along]);
        UNROLLED for (int n = 0; n < PANEL_VECTORS; n++) {
            floats seen = masked ? zero_unless(queries_from(j - of->diagonal, n), factor) : factor;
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
    for (; j < gm_min(of->count, of->diagonal); j++) {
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
VECTOR_INLINE row weigh(panel *self, row *scores, size_t keys, size_t diagonal, float scale) {
    const floats hidden = splat(-INFINITY);
    row highest = self->highest;
    for (size_t j = 0; j < keys; j++) {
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

static TARGET void add_tile(panel *self, const gm_attention_head *head, uint64_t first_key,
                            size_t keys, const float *k, const float *v, row *weights) {
    size_t diagonal = keys;
    if (head->causal) {
        if (first_key >= self->first_query + PANEL_QUERIES) {
            return;
        }
        keys = gm_min(keys, self->first_query + PANEL_QUERIES - first_key);
        diagonal = self->first_query - first_key;
    }
    size_t width = head->head_dim;
    multiply(weights, keys, (product){k, width, 1, self->q, width, width}, NULL);
    row decay = weigh(self, weights, keys, diagonal, head->scale);
    multiply(self->output, width, (product){v, 1, width, weights, keys, diagonal}, &decay);
}

static inline TARGET floats unchanged(floats values) {
    return values;
}

/* Rows of a matrix as f32: where they lie, or else in `room`. */
static TARGET const float *rows_as_f32(const gm_attention_head *head, const char *matrix,
                                       uint64_t first, size_t count, float *room) {
    const char *from = matrix + first * head->head_dim * GM_FORMAT_BYTES(head->format);
    if (head->format == GM_FORMAT_F32) {
        return (const float *)from;
    }
    map_elements(from, head->format, (char *)room, GM_FORMAT_F32, count * head->head_dim,
                 unchanged);
    return room;
}

static TARGET void start_panel(panel *self, const gm_attention_head *head, float *room) {
    size_t queries = gm_min(PANEL_QUERIES, head->seq_len - self->first_query);
    const float *q = rows_as_f32(head, head->q, self->first_query, queries, room);
    memset(self->q, 0, head->head_dim * sizeof(row));
    memset(self->output, 0, head->head_dim * sizeof(row));
    for (size_t i = 0; i < queries; i++) {
        for (size_t column = 0; column < head->head_dim; column++) {
            ((float *)&self->q[column])[i] = q[i * head->head_dim + column];
        }
    }
    for (int n = 0; n < PANEL_VECTORS; n++) {
        self->highest.at[n] = splat(-INFINITY);
        self->total.at[n] = splat(0);
    }
}

static TARGET void finish_panel(panel *self, const gm_attention_head *head, float *room) {
    size_t queries = gm_min(PANEL_QUERIES, head->seq_len - self->first_query);
    for (size_t column = 0; column < head->head_dim; column++) {
        for (int n = 0; n < PANEL_VECTORS; n++) {
            self->output[column].at[n] /= self->total.at[n];
        }
    }
    for (size_t i = 0; i < queries; i++) {
        for (size_t column = 0; column < head->head_dim; column++) {
            room[i * head->head_dim + column] = ((const float *)&self->output[column])[i];
        }
    }
    char *to = head->output + self->first_query * head->head_dim * GM_FORMAT_BYTES(head->format);
    map_elements((const char *)room, GM_FORMAT_F32, to, head->format, queries * head->head_dim,
                 unchanged);
}

static TARGET void attend(const gm_attention_head *head, uint64_t first_query,
                          gm_attention_scratch *scratch) {
    _Static_assert((int)PANEL_QUERIES <= GM_TWIN_KEYS, "a panel must fit in the room for a tile");
    uint64_t end_query = gm_min(first_query + QUERIES, head->seq_len);
    panel panels[PANELS];
    size_t count = 0;
    for (uint64_t first = first_query; first < end_query; first += PANEL_QUERIES, count++) {
        panels[count].first_query = first;
        panels[count].q = (row *)scratch->q + count * head->head_dim;
        panels[count].output = (row *)scratch->output + count * head->head_dim;
        start_panel(&panels[count], head, scratch->k);
    }
    /* Tiles start where panels do, so none starts partway along a panel's diagonal. */
    const size_t tile = (size_t)GM_TWIN_KEYS / PANEL_QUERIES * PANEL_QUERIES;
    uint64_t end_key = head->causal ? end_query : head->seq_len;
    for (uint64_t first_key = 0; first_key < end_key; first_key += tile) {
        size_t keys = gm_min(tile, end_key - first_key);
        const float *k = rows_as_f32(head, head->k, first_key, keys, scratch->k);
        const float *v = rows_as_f32(head, head->v, first_key, keys, scratch->v);
        for (size_t i = 0; i < count; i++) {
            add_tile(&panels[i], head, first_key, keys, k, v, (row *)scratch->weights);
        }
    }
    for (size_t i = 0; i < count; i++) {
        finish_panel(&panels[i], head, scratch->k);
    }
}

const gm_attention_twin GM_TWIN(gm_attention_twin) = {attend, QUERIES};
