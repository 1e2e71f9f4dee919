/* The file that sinks write their lines to. Any thread may use one; its lock is taken after a
 * sink's.
 *
 * The sinks of a process share one of these for each file, under whatever name they opened it. A
 * regular file is emptied first, and locked against other processes. Anything else is a stream and
 * is only appended to: a pipe, a device, or a file that the process was given as its output. */
#pragma once

#include "base/status.h"
#include "base/text.h"

typedef enum {
    GM_LOG_CSV,
    GM_LOG_JSONL
} gm_log_format;

typedef struct gm_log_file gm_log_file;

/* Adds a user. A regular file is emptied unless it has a user that has not finished. Fails if
 * another process is writing it, or this one in another format. */
gm_kind gm_log_file_open(const char *path, gm_log_format format, gm_log_file **out,
                         gm_error *error);

/* Whether the file at `path` has a user in this process. */
bool gm_log_file_is_in_use(const char *path);

/* Says, once for a user, that it no longer needs what is in the file. It may still append. */
void gm_log_file_finish(gm_log_file *file);

/* Removes a user that has finished. */
void gm_log_file_release(gm_log_file *file);

/* How many bytes to gather for one append. */
size_t gm_log_file_batch_bytes(const gm_log_file *file);

/* Appends the lines, after the format's header if that is due. Gives 0 or an errno. A regular file
 * gets all of them or none. */
int gm_log_file_append(gm_log_file *file, gm_text lines);
