#include "trace/foreign.h"

#include "base/size.h"
#include "format/scan.h"

#define RECORD_A_SNAPSHOT "record a snapshot, and save it with torch.cuda.memory._dump_snapshot"

enum {
    BYTES_SEARCHED = 1 << 16,
    TAR_MAGIC_OFFSET = 257
};

static const struct {
    const char *magic;
    const char *advice;
} foreign_files[] = {
    {"\x1F\x8B", "it is compressed twice, or a gzip file that is cut short"},
    {"\x28\xB5\x2F\xFD", "it is compressed twice; unpack it first"},
    {"\xFD\x37zXZ", "it is compressed twice; unpack it first"},
    {"BZh", "it is compressed with bzip2; unpack it first"},
    {"\x04\x22\x4D\x18", "it is compressed with lz4; unpack it first"},
    {"7z\xBC\xAF", "it is compressed with 7-Zip; unpack it first"},
    {"PK\x03\x04", "it is a zip archive; unpack it, save a workbook as CSV, or write a snapshot "
                   "with torch.cuda.memory._dump_snapshot and not torch.save"},
    {"(dp0\n", "it is a pickle of protocol 0; only 2 to 5 are read"},
    {"}q", "it is a pickle of protocol 1; only 2 to 5 are read"},
    {"version https://git-lfs", "it is a Git LFS pointer; fetch the file with git lfs pull"},
};

gm_kind gm_refuse_foreign_bytes(gm_text start, gm_error *error) {
    for (size_t i = 0; i < GM_COUNT(foreign_files); i++) {
        if (gm_text_starts_with(start, gm_text_of(foreign_files[i].magic))) {
            return gm_fail(error, GM_UNSUPPORTED, "offset 0: %s", foreign_files[i].advice);
        }
    }
    gm_text tar_magic = gm_text_from(start, gm_min(start.length, TAR_MAGIC_OFFSET));
    if (gm_text_starts_with(tar_magic, GM_TEXT("ustar\0")) ||
        gm_text_starts_with(tar_magic, GM_TEXT("ustar  \0"))) {
        return gm_fail(error, GM_UNSUPPORTED, "offset 0: it is a tar archive; unpack it first");
    }
    return GM_OK;
}

static bool has(gm_text text, const char *part) {
    return gm_text_find(text, gm_text_of(part)) != NULL;
}

/* What `start` is, if it opens a JSON value that cannot be a log's record; else NULL. */
static const char *name_json(gm_text start) {
    gm_text rest = start;
    gm_text line = gm_text_trim(gm_text_take_line(&rest));
    gm_text inside = gm_text_trim(gm_text_from(start, 1));
    bool is_list = start.data[0] == '[' && inside.length > 0 && gm_is_one_of(inside.data[0], "[{");
    bool is_one_of_many = gm_text_ends_with(line, GM_TEXT("}")) && rest.length > 0;
    if (!is_list && (start.data[0] != '{' || is_one_of_many)) {
        return NULL;
    }
    if (has(start, "\"segments\":") || has(start, "\"device_traces\":") ||
        has(start, "\"total_size\":") || has(start, "'total_size':")) {
        return "a PyTorch snapshot saved as JSON or text, and only the pickle is read; save it "
               "with torch.cuda.memory._dump_snapshot, or convert it with pickle.dump";
    }
    if (is_list && inside.data[0] == '[') {
        return "a list of lists, such as the PyTorch profiler's memory timeline, which is not "
               "read; " RECORD_A_SNAPSHOT;
    }
    return is_list || line.length == 1
               ? "one JSON document, but a gpumem log has a whole record on each line"
               : NULL;
}

gm_kind gm_refuse_foreign_text(gm_text text, gm_error *error) {
    gm_text start = gm_text_trim(text);
    start.length = gm_min(start.length, BYTES_SEARCHED);
    const char *name = NULL;
    if (gm_text_starts_with(start, GM_TEXT("<!")) || gm_text_starts_with(start, GM_TEXT("<html"))) {
        name = "a web page, such as a plot of a trace or a download page; give the trace itself";
    } else if (start.length > 0) {
        name = name_json(start);
    }
    return name ? gm_fail(error, GM_UNSUPPORTED, "line 1: it is %s", name) : GM_OK;
}
