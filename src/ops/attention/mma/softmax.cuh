/* A warp's running softmax, over STRIPS of 16 queries, in the registers where mma leaves its sums.
 *
 * Of each strip a thread has the rows lane / 4 and 8 below that, and of each 8 columns the two from
 * lane % 4 * 2. So element n of `scores` or `output` is in the lower of those rows if n & 2, and in
 * column n / 4 * 8 + lane % 4 * 2 + n % 2. */
#pragma once

#include "ops/attention/mma/instructions.cuh"

/* A row's origin moves only when a logit passes the one that set it by this much. */
constexpr float SLACK = 8;
/* Beyond this, the rounding of an origin is too coarse to be left in an exponent. */
constexpr float LARGE = 65536;

#define LOWEST_FLOAT __uint_as_float(0xFF7FFFFF)

template <int WIDTH, int STRIPS, int KEYS> struct Softmax {
    static constexpr int OWN_ROWS = 2 * STRIPS;

    gm_float_format format;
    /* No weight exceeds 2 to this power. Those of f16 use the top of its range, so that small ones
     * keep their bits. Those of bf16 stay within 1, since its values can be near overflow. */
    float top = format == GM_FORMAT_F16 ? 15 : 0;

    float scores[STRIPS][KEYS / 2];
    float output[STRIPS][WIDTH / 2];
    float origin[OWN_ROWS]; /* the logit whose weight is 1 */
    float total[OWN_ROWS];  /* of this thread's weights alone */
    float factor[OWN_ROWS]; /* what the scores have yet to be multiplied by */

    /* The j-th element of this thread's r-th row. */
    GM_METHOD float &score(int r, int j) {
        return scores[r / 2][j / 2 * 4 + r % 2 * 2 + j % 2];
    }

    GM_METHOD float &sum(int r, int j) {
        return output[r / 2][j / 2 * 4 + r % 2 * 2 + j % 2];
    }

    GM_METHOD void start() {
        UNROLLED(r, OWN_ROWS) {
            origin[r] = LOWEST_FLOAT;
            total[r] = 0;
            UNROLLED(j, WIDTH / 4) {
                sum(r, j) = 0;
            }
        }
    }

    /* The warp's row i sees the tile's first min(keys, diagonal + i + 1) keys. A positive scale is
     * applied later, in the instruction that subtracts the origin. */
    GM_METHOD void mask(int keys, int diagonal, float scale) {
        UNROLLED(r, OWN_ROWS) {
            factor[r] = scale > 0 ? scale : 1;
        }
        if (min(keys, diagonal + 1) >= KEYS && scale > 0) {
            return;
        }
        int lane = threadIdx.x % 32;
        UNROLLED(r, OWN_ROWS) {
            int visible = min(keys, diagonal + r * 8 + lane / 4 + 1) - lane % 4 * 2;
            UNROLLED(j, KEYS / 4) {
                float logit = __fmul_rn(score(r, j), scale > 0 ? 1 : scale);
                score(r, j) = j / 2 * 8 + j % 2 < visible ? logit : MINUS_INFINITY;
            }
        }
    }

    GM_METHOD void move_origin(int r, float most) {
        most = fmaxf(most, __shfl_xor_sync(ALL_LANES, most, 1));
        most = fmaxf(most, __shfl_xor_sync(ALL_LANES, most, 2));
        float next = most - origin[r] > top ? most - (top - SLACK) : origin[r];
        float decay = power_of_two(origin[r] - next);
        origin[r] = next;
        total[r] *= decay;
        UNROLLED(j, WIDTH / 4) {
            sum(r, j) *= decay;
        }
        if (fabsf(next) > LARGE) {
            UNROLLED(j, KEYS / 4) {
                score(r, j) = __fmul_rn(score(r, j), factor[r]);
            }
            factor[r] = 1;
        }
    }

    /* After the first tiles a move is rare. The vote only saves work: what happens to a row depends
     * on no other row, so later keys cannot change a bit of it. */
    GM_METHOD void move_origins() {
        float most[OWN_ROWS];
        bool is_needed = false;
        UNROLLED(r, OWN_ROWS) {
            most[r] = score(r, 0);
            UNROLLED(j, KEYS / 4 - 1) {
                most[r] = fmaxf(most[r], score(r, j + 1));
            }
            most[r] = __fmul_rn(most[r], factor[r]);
            is_needed |= most[r] - origin[r] > top || fabsf(origin[r]) > LARGE;
        }
        if (__any_sync(ALL_LANES, is_needed)) {
            UNROLLED(r, OWN_ROWS) {
                move_origin(r, most[r]);
            }
        }
    }

    /* A strip's weights for 16 keys, as the sum of two left operands of a product. The second holds
     * what the rounding of the first lost. No lane needs another's weights. */
    template <gm_float_format FORMAT>
    GM_METHOD void weigh(u32 (&terms)[2][4], int strip, int step) {
        UNROLLED(i, 4) {
            int r = 2 * strip + i % 2;
            float pair[2];
            UNROLLED(j, 2) {
                pair[j] =
                    power_of_two(fmaf(scores[strip][8 * step + 2 * i + j], factor[r], -origin[r]));
                total[r] += pair[j];
            }
            terms[0][i] = narrow_pair(pair[0], pair[1], FORMAT);
            float2 rounded = widen_pair(terms[0][i], FORMAT);
            terms[1][i] = narrow_pair(pair[0] - rounded.x, pair[1] - rounded.y, FORMAT);
        }
    }

    /* A value that is not finite spoils its column in every row, so one row tells. */
    GM_METHOD bool is_spoilt() {
        float zero = 0;
        UNROLLED(j, WIDTH / 4) {
            zero = fmaf(sum(0, j), 0, zero);
        }
        return isnan(zero);
    }
};
