/* The sink that accepts every record and keeps none. */
#include <stdlib.h>

#include "log/sink.h"

static void discard(gm_sink *sink, const gm_record *record, gm_drops *drops) {
    (void)sink;
    (void)record;
    (void)drops;
}

static void destroy(gm_sink *sink) {
    free(sink);
}

static const gm_sink_type null_type = {.name = "null", .write = discard, .destroy = destroy};

gm_kind gm_null_sink_create(gm_sink **out, gm_error *error) {
    gm_sink *sink = malloc(sizeof *sink);
    if (sink == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_sink_init(sink, &null_type);
    *out = sink;
    return GM_OK;
}
