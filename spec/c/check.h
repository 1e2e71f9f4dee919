/* The C tests' one assertion. A test is a program: 0 passes, CHECK_SKIPPED skips. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

enum {
    CHECK_SKIPPED = 77
};

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition);              \
            abort();                                                                               \
        }                                                                                          \
    } while (0)
