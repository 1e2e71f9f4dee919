/* A CSV file with named columns, as a program wrote it or as a spreadsheet saved it again: any
 * usual delimiter, lines above the header, blank rows, columns in any order and unknown ones. */
#pragma once

#include <stdint.h>

#include "format/csv.h"

enum {
    GM_TABLE_MAX_COLUMNS = 12,
    GM_TABLE_MAX_ALIASES = 2
};

typedef struct gm_table gm_table;

/* A kind of table. A column's number below is its index in `columns`. */
typedef struct {
    const char *title; /* for messages: "an RMM log" */
    size_t required;   /* the first so many columns must be in the header */

    /* In lower case. A header matches whatever its case, spaces, hyphens and underscores. */
    const char *columns[GM_TABLE_MAX_COLUMNS];

    /* Other names, tried in turn if the header lacks the one above. */
    const char *aliases[GM_TABLE_MAX_COLUMNS][GM_TABLE_MAX_ALIASES];

    /* For a log, whose writer may have died in mid-row; NULL for other tables. Given a last row
     * with every field but no line ending, it tells whether the last field is cut short. */
    bool (*ends_in_cut_field)(const gm_table *table);
} gm_schema;

struct gm_table {
    gm_csv csv;
    const gm_schema *schema;
    size_t width; /* fields up to the last named one */
    size_t positions[GM_TABLE_MAX_COLUMNS];
    const char *names[GM_TABLE_MAX_COLUMNS]; /* the name or alias that the header has */
    size_t cut_line;                         /* of a log's last row if it is cut short, else 0 */
};

/* Finds the header of one of `schemas` (NULL ends them). If there is none, not even most of one,
 * this succeeds with a NULL `table->schema`. Free the table whatever the result. */
gm_kind gm_table_open(gm_table *table, gm_text text, const gm_schema *const *schemas,
                      gm_error *error);
void gm_table_free(gm_table *table);

/* Calls `visit` on each row that is not blank, and adds the line to its failure. A log's last row
 * is left out if it is cut short. */
gm_kind gm_table_each(gm_table *table, gm_kind (*visit)(const gm_table *, void *, gm_error *),
                      void *context, gm_error *error);

bool gm_table_has(const gm_table *table, size_t column);

/* A field of the present row; empty if the header lacks the column. */
gm_text gm_table_text(const gm_table *table, size_t column);
bool gm_table_is_blank(const gm_table *table, size_t column);

/* Whether the text ends in this field, with no end of line: the field may have been cut short. */
bool gm_table_ends_in(const gm_table *table, size_t column);

/* The field as number.h reads it. Corrupt, naming the column and the value, if it cannot. */
gm_kind gm_table_unsigned(const gm_table *table, size_t column, uint64_t *value, gm_error *error);
gm_kind gm_table_signed(const gm_table *table, size_t column, int64_t *value, gm_error *error);
gm_kind gm_table_hexadecimal(const gm_table *table, size_t column, uint64_t *value,
                             gm_error *error);
