/* The file that sinks write their lines to. Any thread may use it. Its lock is taken after a
 * sink's.
 *
 * All sinks in a process that open the same file, under any name, share one gm_log_file and are its
 * users. A regular file is truncated first, and locked against other processes. Anything else
 * counts as a stream and is only appended to: a pipe, a device, or a file that the process was
 * given as its output. */
#pragma once

#include "base/status.h"
#include "base/text.h"

typedef enum {
    GM_LOG_CSV,
    GM_LOG_JSONL
} gm_log_format;

typedef struct gm_log_file gm_log_file;

/* Opens the file and adds a user. A regular file is truncated, unless it has a user already.
 * Fails if another process is writing the file, or this one is writing it in another format. */
gm_kind gm_log_file_open(const char *path, gm_log_format format, gm_log_file **out,
                         gm_error *error);

/* Whether the file at `path` has a user in this process. */
bool gm_log_file_is_in_use(const char *path);

/* Removes a user. */
void gm_log_file_release(gm_log_file *file);

/* The number of bytes that a sink should buffer for one append. */
size_t gm_log_file_batch_bytes(const gm_log_file *file);

/* Appends the lines, after the format's header if the file has none yet. Returns 0 or an errno. A
 * regular file gets all of the lines or none. */
int gm_log_file_append(gm_log_file *file, gm_text lines);
