/* Formats a record as one line of a log file. docs/formats.md describes both formats. */
#pragma once

#include "log/record.h"

#define GM_CSV_HEADER                                                                              \
    "order_counter,timestamp_nanos,thread_id,action,device_ordinal,stream_id,ptr,bytes,"           \
    "generation,tag,result,message,collected\n"

/* The most bytes that either encoder writes for the record. */
static inline size_t gm_encoded_bound(const gm_record *record) {
    return 512 + 8 * gm_record_text_bytes(record);
}

/* Each writes one line at `to`, which has room for gm_encoded_bound, and returns the line's end. */
char *gm_encode_csv(const gm_record *record, char *to);
char *gm_encode_jsonl(const gm_record *record, char *to);
