/* The implementation of gpumem_alloc.h.
 *
 * The rest of gpumem keeps a block's stream and uses it later, but a caller may destroy its stream
 * at any time. So each caller's stream has a proxy, a stream that we own, and the lower layers see
 * only proxies. Events order the two streams during each call. */
#pragma once

#include <gpumem_alloc.h>

#include "base/lock.h"
#include "base/map.h"
#include "memory/resource.h"

/* There is at most one for each gm_resource, however often that is opened. */
struct gpumem_resource {
    gm_resource *resource;
    size_t openers; /* guarded by the lock of the table in resource.c */

    gm_lock lock;        /* guards the rest, and the uses of the blocks */
    gm_map blocks;       /* by the pointer that the caller has */
    gm_map proxies;      /* by the id of the caller's stream, each with a reference */
    size_t proxies_kept; /* how many the last search for unused ones left */
};

/* Remembers a failure for gpumem_last_error, and gives the status for its kind. */
gpumem_status gm_api_result(gm_kind kind, const gm_error *error);

/* Gives InvalidArgument if `pointer` is NULL. */
gm_kind gm_api_require(const void *pointer, const char *what, gm_error *error);

/* Opens the resource for a C caller, with a reference of its own. */
gm_kind gm_api_open(gm_resource *resource, gpumem_resource **out, gm_error *error);

/* proxy.c */

typedef struct {
    gm_stream stream; /* first, since its last release frees the whole */
    gm_lock lock;     /* held while a resource works on it, and taken before the resource's */
    bool is_ahead;    /* it has work or waits that the caller's stream does not follow yet */
    bool is_always_ahead;
} gm_proxy;

/* The proxy of the caller's stream. It lasts as long as the caller holds the resource's lock. */
gm_kind gm_proxy_find(gpumem_resource *self, gm_cu_stream stream, gm_proxy **out, gm_error *error);

/* `follow` makes the proxy wait for the stream's queued work, and `lead` does the reverse. */
gm_kind gm_proxy_follow(gm_proxy *proxy, gm_cu_stream stream, gm_error *error);
gm_kind gm_proxy_lead(gm_proxy *proxy, gm_cu_stream stream, gm_error *error);

void gm_proxies_free(gm_map *proxies);
