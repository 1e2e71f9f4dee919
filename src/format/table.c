#include "format/table.h"

#include "base/size.h"
#include "format/locate.h"
#include "format/number.h"
#include "format/scan.h"

#define ABSENT SIZE_MAX

/* These bound the search, so that a large file of another kind is refused at once. */
enum {
    MOST_LINES_ABOVE_HEADER = 200,
    LONGEST_HEADER = 1 << 16
};

static const char delimiters[] = {',', ';', '\t', '|'};

static bool is_filler(char byte) {
    return byte == ' ' || byte == '_' || byte == '-' || byte == '#';
}

static bool names_column(gm_text field, const char *name) {
    field = gm_text_trim(field);
    for (size_t at = 0; at < field.length; at++) {
        char byte = field.data[at];
        if (is_filler(byte)) {
            continue;
        }
        name += *name == '_';
        if (*name == '\0' || *name != (byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte)) {
            return false;
        }
        name++;
    }
    return *name == '\0';
}

static size_t find_column(const gm_csv *csv, const char *name, size_t from) {
    for (size_t i = from; i < csv->fields.count; i++) {
        if (names_column(csv->fields.items[i], name)) {
            return i;
        }
    }
    return ABSENT;
}

/* The name under which the row has the schema's column, or NULL. */
static const char *find_name(const gm_csv *csv, const gm_schema *schema, size_t column) {
    const char *name = schema->columns[column];
    for (size_t i = 0; name != NULL && find_column(csv, name, 0) == ABSENT; i++) {
        name = i < GM_TABLE_MAX_ALIASES ? schema->aliases[column][i] : NULL;
    }
    return name;
}

/* The number of fields up to the last that is not blank. */
static size_t filled_width(const gm_csv *csv) {
    size_t width = csv->fields.count;
    while (width > 0 && gm_text_trim(csv->fields.items[width - 1]).length == 0) {
        width--;
    }
    return width;
}

/* How well a line serves as a header. */
typedef struct {
    const gm_schema *schema;
    const char *missing; /* a required column that it lacks, or NULL */
    size_t found;
    size_t line;
} header_match;

static header_match match_header(const gm_csv *csv, const gm_schema *schema) {
    header_match match = {.schema = schema, .line = csv->line};
    for (size_t i = 0; i < GM_TABLE_MAX_COLUMNS && schema->columns[i] != NULL; i++) {
        if (find_name(csv, schema, i) != NULL) {
            match.found++;
        } else if (i < schema->required && match.missing == NULL) {
            match.missing = schema->columns[i];
        }
    }
    return match;
}

static bool is_whole(header_match match) {
    return match.schema != NULL && match.missing == NULL;
}

/* Tries each delimiter on one line. After a whole match the reader holds the header's fields. */
static gm_kind try_line(gm_csv *csv, gm_text line, size_t number, const gm_schema *const *schemas,
                        header_match *best, gm_error *error) {
    for (size_t i = 0; i < GM_COUNT(delimiters) && !is_whole(*best); i++) {
        csv->rest = line;
        csv->delimiter = delimiters[i];
        csv->next_line = number;
        gm_kind kind = gm_csv_read_row(csv, error);
        if (kind == GM_CORRUPT) {
            continue; /* a title may use quotes as it likes */
        }
        GM_TRY(kind);
        for (size_t j = 0; schemas[j] != NULL && !is_whole(*best); j++) {
            header_match match = match_header(csv, schemas[j]);
            if (is_whole(match) || match.found > best->found) {
                *best = match;
            }
        }
    }
    return GM_OK;
}

static gm_kind adopt_header(gm_table *table, const gm_schema *schema, gm_error *error) {
    gm_csv *csv = &table->csv;
    table->schema = schema;
    table->width = filled_width(csv);
    for (size_t i = 0; i < GM_TABLE_MAX_COLUMNS; i++) {
        const char *name = table->names[i] = find_name(csv, schema, i);
        size_t position = name ? find_column(csv, name, 0) : ABSENT;
        table->positions[i] = position;
        if (position == ABSENT) {
            continue;
        }
        if (find_column(csv, name, position + 1) != ABSENT) {
            return gm_fail(error, GM_CORRUPT, "line %zu: two columns are named %s", csv->line,
                           name);
        }
        /* Spaces in a field are data, unless the header shows that the file is laid out so. */
        gm_text field = csv->fields.items[position];
        csv->padded |= gm_text_trim(field).length < field.length;
    }
    return GM_OK;
}

gm_kind gm_table_open(gm_table *table, gm_text text, const gm_schema *const *schemas,
                      gm_error *error) {
    *table = (gm_table){0};
    header_match best = {0};
    size_t tried = 0;
    for (size_t number = 1; text.length > 0 && tried <= MOST_LINES_ABOVE_HEADER; number++) {
        gm_text line = gm_text_take_line(&text);
        tried += line.length > 0;
        if (line.length > 0 && line.length <= LONGEST_HEADER) {
            GM_TRY(try_line(&table->csv, line, number, schemas, &best, error));
        }
        if (is_whole(best)) {
            table->csv.rest = text;
            return adopt_header(table, best.schema, error);
        }
    }
    if (best.found >= 2) {
        return gm_fail(error, GM_CORRUPT, "line %zu: the header of %s needs a column named %s",
                       best.line, best.schema->title, best.missing);
    }
    return GM_OK;
}

void gm_table_free(gm_table *table) {
    gm_csv_free(&table->csv);
}

/* Joined files and paged exports have the header more than once. */
static bool repeats_header(const gm_table *table) {
    for (size_t i = 0; i < table->schema->required; i++) {
        if (!names_column(gm_table_text(table, i), table->names[i])) {
            return false;
        }
    }
    return true;
}

static gm_kind check_width(const gm_table *table, size_t filled, gm_error *error) {
    size_t count = table->csv.fields.count;
    if (count >= table->width && filled <= table->width) {
        return GM_OK;
    }
    bool cut = count < table->width && table->csv.rest.length == 0;
    return gm_fail(error, GM_CORRUPT, "the row has %zu field%s and the header %zu%s", count,
                   count == 1 ? "" : "s", table->width, cut ? "; was the file cut short?" : "");
}

/* A stray quote can swallow whole rows, and that must not be mistaken for a truncated last row. */
static bool has_later_row(const gm_table *table, gm_text rest) {
    for (gm_text_take_line(&rest); rest.length > 0;) {
        gm_text line = gm_text_take_line(&rest);
        size_t fields = 1;
        for (size_t at = 0; at < line.length; at++) {
            fields += line.data[at] == table->csv.delimiter;
        }
        if (fields >= table->width) {
            return true;
        }
    }
    return false;
}

/* `row` is the text from the start of the row that was just read, or that failed to be. */
static bool is_cut_short(const gm_table *table, gm_text row, gm_kind read) {
    const gm_csv *csv = &table->csv;
    if (table->schema->ends_in_cut_field == NULL) {
        return false;
    }
    if (read != GM_OK) {
        return csv->unclosed && !has_later_row(table, row);
    }
    return !csv->terminated && filled_width(csv) > 0 &&
           (csv->fields.count < table->width || table->schema->ends_in_cut_field(table));
}

gm_kind gm_table_each(gm_table *table, gm_kind (*visit)(const gm_table *, void *, gm_error *),
                      void *context, gm_error *error) {
    gm_csv *csv = &table->csv;
    while (csv->rest.length > 0) {
        gm_text row = csv->rest;
        gm_kind read = gm_csv_read_row(csv, error);
        if (is_cut_short(table, row, read)) {
            table->cut_line = csv->line;
            return GM_OK;
        }
        GM_TRY(read);
        size_t filled = filled_width(csv);
        if (filled == 0) {
            continue;
        }
        GM_TRY(gm_at_line(check_width(table, filled, error), csv->line, error));
        if (!repeats_header(table)) {
            GM_TRY(gm_at_line(visit(table, context, error), csv->line, error));
        }
    }
    return GM_OK;
}

bool gm_table_has(const gm_table *table, size_t column) {
    return table->positions[column] != ABSENT;
}

gm_text gm_table_text(const gm_table *table, size_t column) {
    return gm_table_has(table, column) ? table->csv.fields.items[table->positions[column]]
                                       : GM_TEXT("");
}

bool gm_table_is_blank(const gm_table *table, size_t column) {
    return gm_text_trim(gm_table_text(table, column)).length == 0;
}

bool gm_table_ends_in(const gm_table *table, size_t column) {
    return !table->csv.terminated && table->positions[column] == table->csv.fields.count - 1;
}

static gm_kind check_number(const gm_table *table, size_t column, const char *problem,
                            gm_error *error) {
    if (problem == NULL) {
        return GM_OK;
    }
    return gm_fail(error, GM_CORRUPT, "%s \"%s\" %s", table->names[column],
                   GM_EXCERPT(gm_table_text(table, column)), problem);
}

/* Where the decimal mark is a comma, spreadsheets use another delimiter between fields. */
static bool commas_group_digits(const gm_table *table) {
    return table->csv.delimiter == ',';
}

gm_kind gm_table_unsigned(const gm_table *table, size_t column, uint64_t *value, gm_error *error) {
    gm_text text = gm_table_text(table, column);
    return check_number(table, column, gm_parse_unsigned(text, commas_group_digits(table), value),
                        error);
}

gm_kind gm_table_signed(const gm_table *table, size_t column, int64_t *value, gm_error *error) {
    gm_text text = gm_table_text(table, column);
    return check_number(table, column, gm_parse_signed(text, commas_group_digits(table), value),
                        error);
}

gm_kind gm_table_hexadecimal(const gm_table *table, size_t column, uint64_t *value,
                             gm_error *error) {
    gm_text text = gm_table_text(table, column);
    return check_number(table, column, gm_parse_hexadecimal(text, value), error);
}
