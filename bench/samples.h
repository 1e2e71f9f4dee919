/* What the benchmarks do with their timings. */
#pragma once

#include <stdlib.h>

static inline int compare_samples(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Leaves the samples in rising order, for their range and quartiles. */
static inline double sort_for_median(double *samples, size_t count) {
    qsort(samples, count, sizeof *samples, compare_samples);
    return samples[count / 2];
}
