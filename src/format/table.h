/* Reads a CSV file with named columns, as a program wrote it or as a spreadsheet saved it again. It
 * accepts any usual delimiter, lines above the header, blank rows, unknown columns, and columns in
 * any order. A table borrows its text, and has no lock. */
#pragma once

#include <stdint.h>

#include "format/csv.h"

enum {
    GM_TABLE_MAX_COLUMNS = 12,
    GM_TABLE_MAX_ALIASES = 2
};

typedef struct gm_table gm_table;

/* Describes a kind of table. The functions below identify a column by its index in `columns`. */
typedef struct {
    const char *title; /* for messages: "an RMM log" */
    size_t required;   /* how many of the first columns the header must have */

    /* In lower case. A header matches whatever its case, spaces, hyphens and underscores. */
    const char *columns[GM_TABLE_MAX_COLUMNS];

    /* Other names, tried in turn if the header lacks the one above. */
    const char *aliases[GM_TABLE_MAX_COLUMNS][GM_TABLE_MAX_ALIASES];

    /* NULL unless the table is a log, whose writer may have died in the middle of a row. Given a
     * last row with every field but no line ending, it returns true if the last field is
     * truncated. */
    bool (*ends_in_cut_field)(const gm_table *table);
} gm_schema;

struct gm_table {
    gm_csv csv;
    const gm_schema *schema;
    size_t width; /* fields up to the last named one */
    size_t positions[GM_TABLE_MAX_COLUMNS];
    const char *names[GM_TABLE_MAX_COLUMNS]; /* the name or alias that the header has */
    size_t cut_line;                         /* a log's truncated last row, or 0 */
};

/* Finds the header of one of `schemas`, a list that ends in NULL. If no line comes close to any of
 * them, it succeeds and leaves `table->schema` NULL. Free the table even on failure. */
gm_kind gm_table_open(gm_table *table, gm_text text, const gm_schema *const *schemas,
                      gm_error *error);
void gm_table_free(gm_table *table);

/* Calls `visit` on each row that is not blank, and adds the line to its failure. A log's last row
 * is left out if it is cut short. */
gm_kind gm_table_each(gm_table *table, gm_kind (*visit)(const gm_table *, void *, gm_error *),
                      void *context, gm_error *error);

bool gm_table_has(const gm_table *table, size_t column);

/* Returns a field of the current row, which is empty if the header lacks the column. */
gm_text gm_table_text(const gm_table *table, size_t column);
bool gm_table_is_blank(const gm_table *table, size_t column);

/* Returns true if the text ends in this field with no line ending, so that it may be truncated. */
bool gm_table_ends_in(const gm_table *table, size_t column);

/* These parse a field as number.h describes, or fail with Corrupt, naming the column and the
 * value. */
gm_kind gm_table_unsigned(const gm_table *table, size_t column, uint64_t *value, gm_error *error);
gm_kind gm_table_signed(const gm_table *table, size_t column, int64_t *value, gm_error *error);
gm_kind gm_table_hexadecimal(const gm_table *table, size_t column, uint64_t *value,
                             gm_error *error);
