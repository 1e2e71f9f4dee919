/* A record as one line of a log file. docs/formats.md describes both formats. */
#pragma once

#include "log/record.h"

#define GM_CSV_HEADER                                                                              \
    "order_counter,timestamp_nanos,thread_id,action,device_ordinal,stream_id,ptr,bytes,"           \
    "generation,tag,result,message,collected\n"

/* The most bytes that either encoder writes for the record. */
static inline size_t gm_encoded_bound(const gm_record *record) {
    return 512 + 8 * gm_record_text_bytes(record);
}

/* The time and the thread of the last CSV line, as text: a run of records shares them, and they
 * are half of a line's digits. It starts as zeros. */
typedef struct {
    uint64_t timestamp_nanos;
    uint32_t thread_id;
    uint32_t length;
    char text[48];
} gm_csv_stamp;

/* Each returns the end of what it wrote. */
char *gm_encode_csv(const gm_record *record, gm_csv_stamp *last, char *to);
char *gm_encode_jsonl(const gm_record *record, char *to);
