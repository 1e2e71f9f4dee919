/* Splits delimited text into rows and fields, as RFC 4180 says, with any of LF, CRLF and CR as the
 * end of a line. The reader borrows the text. table.h gives the fields their meaning. */
#pragma once

#include "base/array.h"
#include "base/status.h"
#include "base/text.h"

/* Set `rest`, `delimiter` and `next_line`, and zero the others. */
typedef struct {
    gm_text rest; /* not yet read */
    char delimiter;
    bool padded;      /* white space round an unquoted field is layout, and is dropped */
    size_t next_line; /* the number of the line that starts `rest` */

    /* The last row read. Its fields last until the next one is. */
    GM_ARRAY(gm_text) fields;
    size_t line;
    bool terminated; /* false if the text ended without ending the line */
    bool unclosed;   /* the row failed because the text ended inside its quotes */

    GM_ARRAY(size_t) escaped; /* which fields have doubled quotes */
    gm_buffer unescaped;
} gm_csv;

/* Reads a row of at least one field. Corrupt, naming the line, if its quotes are wrong. */
gm_kind gm_csv_read_row(gm_csv *csv, gm_error *error);

void gm_csv_free(gm_csv *csv);
