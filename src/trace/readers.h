/* One reader for each kind of trace file. load.c picks among them. Each feeds the builder, sets the
 * trace's format, and names the line or offset in its failures. */
#pragma once

#include "format/table.h"
#include "trace/builder.h"

extern const gm_schema gm_log_schema;
extern const gm_schema gm_rmm_schema;
extern const gm_schema gm_intervals_schema;

/* `table` was opened with the schema of the same name. */
gm_kind gm_read_log_csv(gm_builder *builder, gm_table *table, gm_error *error);
gm_kind gm_read_rmm(gm_builder *builder, gm_table *table, gm_error *error);
gm_kind gm_read_intervals(gm_builder *builder, gm_table *table, gm_error *error);

gm_kind gm_read_log_jsonl(gm_builder *builder, gm_text text, gm_error *error);
gm_kind gm_read_snapshot(gm_builder *builder, gm_text bytes, gm_error *error);

/* The PyTorch profiler's Chrome trace. The reader takes only a text that looks like one. */
bool gm_looks_like_profile(gm_text text);
gm_kind gm_read_profile(gm_builder *builder, gm_text text, gm_error *error);
