/* The numbers in a line of a log against printf's, at every length and around every carry;
 * and which tags get quotes. */
#include <inttypes.h>
#include <string.h>

#include "base/random.h"
#include "check.h"
#include "log/encode.h"

static void check_number(uint64_t number) {
    gm_record record = {.order_counter = number,
                        .timestamp_nanos = number & ~UINT64_C(3),
                        .thread_id = (uint32_t)number & ~UINT32_C(1),
                        .ptr = number | (number == 0)};
    char line[1024];
    *gm_encode_csv(&record, line) = '\0';
    char expected[1024];
    snprintf(expected, sizeof expected,
             "%" PRIu64 ",%" PRIu64 ",%" PRIu32 ",allocate,0,0,0x%" PRIx64 ",0,,,Ok,,false\n",
             number, record.timestamp_nanos, record.thread_id, record.ptr);
    CHECK(strcmp(line, expected) == 0);
}

static void check_quoting(int byte, size_t place) {
    char tag[] = "abcdefghijklmnopqrs";
    tag[place] = (char)byte;
    gm_record record = {.tag = {tag, sizeof tag - 1}};
    char line[1024];
    gm_encode_csv(&record, line);
    bool is_quoted = line[strlen("0,0,0,allocate,0,0,,0,,")] == '"';
    CHECK(is_quoted == (byte < ' ' || byte == ',' || byte == ';' || byte == '"'));
}

int main(void) {
    for (int byte = 0; byte < 256; byte++) {
        for (size_t place = 1; place < 18; place++) {
            check_quoting(byte, place);
        }
    }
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
