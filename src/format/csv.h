/* Splits delimited text into rows and fields, as RFC 4180 says, with any of LF, CRLF and CR as the
 * end of a line. The reader borrows the text. table.h gives the fields their meaning. */
#pragma once

#include "base/array.h"
#include "base/status.h"
#include "base/text.h"

/* The caller sets `rest`, `delimiter` and `next_line`, and zeroes the other fields. */
typedef struct {
    gm_text rest; /* not yet read */
    char delimiter;
    bool padded;      /* whether to drop white space around an unquoted field */
    size_t next_line; /* the number of the line that starts `rest` */

    /* The last row that was read. Its fields are valid until the next row is read. */
    GM_ARRAY(gm_text) fields;
    size_t line;
    bool terminated; /* false if the text ended without ending the line */
    bool unclosed;   /* the row failed because the text ended inside its quotes */

    GM_ARRAY(size_t) escaped; /* which fields have doubled quotes */
    gm_buffer unescaped;
} gm_csv;

/* Reads a row of at least one field. Fails with Corrupt, naming the line, if its quoting is
 * wrong. */
gm_kind gm_csv_read_row(gm_csv *csv, gm_error *error);

void gm_csv_free(gm_csv *csv);
