/* The numbers in a line of a log against printf's, at every length and around every carry. */
#include <inttypes.h>
#include <string.h>

#include "base/random.h"
#include "check.h"
#include "log/encode.h"

static void check_number(uint64_t number) {
    gm_record record = {.order_counter = number, .ptr = number | (number == 0)};
    char line[1024];
    *gm_encode_csv(&record, line) = '\0';
    char expected[1024];
    snprintf(expected, sizeof expected,
             "%" PRIu64 ",0,0,allocate,0,0,0x%" PRIx64 ",0,,,Ok,,false\n", number, record.ptr);
    CHECK(strcmp(line, expected) == 0);
}

int main(void) {
    for (uint64_t number = 0; number < 10000; number++) {
        check_number(number);
        check_number(number * 10001);
    }
    uint64_t power = 1;
    for (int digits = 1; digits < 20; digits++) {
        power *= 10;
        check_number(power - 1);
        check_number(power);
    }
    gm_random random = {1};
    for (int shift = 0; shift < 64; shift++) {
        check_number(UINT64_MAX >> shift);
        for (int i = 0; i < 200; i++) {
            check_number(gm_random_next(&random) >> shift);
        }
    }
    return 0;
}
