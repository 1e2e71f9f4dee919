/* A clock is a binary trie on the keys' bits, highest first, without one-child nodes. */
#include "ptx/check/clock.h"

#include <assert.h>
#include <stdlib.h>

#include "base/random.h"
#include "base/size.h"

enum {
    CHUNK_NODES = 512,
    MEMOS = 8192
};

struct gm_ptx_clock {
    uint64_t key; /* of a leaf, or of any leaf below */
    uint32_t references;
    unsigned serial : 24; /* to hash by, since an address would make the cost vary between runs */
    unsigned level : 8;   /* 0 for a leaf; else the children first differ in bit `level - 1` */
    union {
        gm_ptx_clock *children[2];
        gm_ptx_times times;
    };
};

struct gm_ptx_clock_chunk {
    struct gm_ptx_clock_chunk *next;
    gm_ptx_clock nodes[CHUNK_NODES];
};

/* It holds a reference to each. */
struct gm_ptx_clock_memo {
    gm_ptx_clock *a;
    gm_ptx_clock *b;
    gm_ptx_clock *joined;
};

bool gm_ptx_allow(gm_ptx_allowance *allowance, uint64_t bytes) {
    allowance->is_spent |= bytes > allowance->bytes;
    allowance->bytes -= allowance->is_spent ? 0 : bytes;
    return !allowance->is_spent;
}

void *gm_ptx_allocate(gm_ptx_allowance *allowance, size_t bytes) {
    void *memory = gm_ptx_allow(allowance, bytes) ? calloc(1, bytes) : NULL;
    allowance->is_spent |= memory == NULL;
    return memory;
}

static void recycle(gm_ptx_clock_pool *pool, gm_ptx_clock *node) {
    node->children[0] = pool->spare;
    pool->spare = node;
}

static gm_ptx_clock *new_node(gm_ptx_clock_pool *pool, gm_ptx_clock contents) {
    if (!pool->spare) {
        struct gm_ptx_clock_chunk *chunk = gm_ptx_allocate(pool->allowance, sizeof *chunk);
        if (!chunk) {
            return NULL;
        }
        if (pool->chunks && !pool->memos) { /* small launches do without */
            pool->memos = gm_ptx_allocate(pool->allowance, MEMOS * sizeof *pool->memos);
        }
        chunk->next = pool->chunks;
        pool->chunks = chunk;
        for (size_t i = 0; i < CHUNK_NODES; i++) {
            recycle(pool, &chunk->nodes[i]);
        }
    }
    gm_ptx_clock *node = pool->spare;
    pool->spare = node->children[0];
    *node = contents;
    node->references = 1;
    node->serial = pool->made++ & 0xFFFFFF;
    return node;
}

static gm_ptx_clock *retain(gm_ptx_clock *node) {
    node->references++;
    return node;
}

static void release(gm_ptx_clock_pool *pool, gm_ptx_clock *node) {
    assert(node->references > 0);
    if (--node->references > 0) {
        return;
    }
    if (node->level > 0) {
        release(pool, node->children[0]);
        release(pool, node->children[1]);
    }
    recycle(pool, node);
}

static unsigned side_of(uint64_t key, uint32_t level) {
    assert(level >= 1 && level <= 64);
    return key >> (level - 1) & 1;
}

static gm_ptx_clock *join_leaves(gm_ptx_clock_pool *pool, gm_ptx_clock *a, gm_ptx_clock *b) {
    if (b->times.loads >= a->times.loads && b->times.stores >= a->times.stores) {
        return retain(b);
    }
    if (a->times.loads >= b->times.loads && a->times.stores >= b->times.stores) {
        return retain(a);
    }
    gm_ptx_times times = {(uint32_t)gm_max(a->times.loads, b->times.loads),
                          (uint32_t)gm_max(a->times.stores, b->times.stores)};
    gm_ptx_clock *made = new_node(pool, (gm_ptx_clock){.key = a->key, .times = times});
    return made ? made : retain(a);
}

static bool has_children(const gm_ptx_clock *node, const gm_ptx_clock *wanted) {
    return node->level == wanted->level && node->children[0] == wanted->children[0] &&
           node->children[1] == wanted->children[1];
}

static gm_ptx_clock *join(gm_ptx_clock_pool *pool, gm_ptx_clock *a, gm_ptx_clock *b);

/* Returns a new reference. It reuses `b` where it can, so that clocks come to share nodes. */
static gm_ptx_clock *join_anew(gm_ptx_clock_pool *pool, gm_ptx_clock *a, gm_ptx_clock *b) {
    pool->steps++;
    uint32_t split = a->key == b->key ? 0 : 64 - (uint32_t)__builtin_clzll(a->key ^ b->key);
    gm_ptx_clock wanted = {.key = a->key,
                           .level = gm_max(split, gm_max(a->level, b->level)) & 0xFF};
    if (wanted.level == 0) {
        return join_leaves(pool, a, b);
    }
    for (unsigned side = 0; side < 2; side++) {
        gm_ptx_clock *parts[2] = {a, b};
        for (size_t i = 0; i < 2; i++) {
            parts[i] = parts[i]->level == wanted.level                ? parts[i]->children[side]
                       : side_of(parts[i]->key, wanted.level) == side ? parts[i]
                                                                      : NULL;
        }
        gm_ptx_clock *either = parts[0] ? parts[0] : parts[1];
        assert(either);
        wanted.children[side] = join(pool, either, parts[1] ? parts[1] : either);
    }
    gm_ptx_clock *same = has_children(b, &wanted) ? b : has_children(a, &wanted) ? a : NULL;
    gm_ptx_clock *made = same ? NULL : new_node(pool, wanted);
    if (made) {
        return made;
    }
    release(pool, wanted.children[0]);
    release(pool, wanted.children[1]);
    return retain(same ? same : a);
}

static gm_ptx_clock *join(gm_ptx_clock_pool *pool, gm_ptx_clock *a, gm_ptx_clock *b) {
    if (a == b) {
        return retain(a);
    }
    if (!pool->memos || a->level == 0 || b->level == 0) {
        return join_anew(pool, a, b);
    }
    struct gm_ptx_clock_memo *memo =
        &pool->memos[gm_mix((uint64_t)a->serial << 32 | b->serial) % MEMOS];
    if (memo->a != a || memo->b != b) {
        gm_ptx_clock *joined = join_anew(pool, a, b);
        gm_ptx_clock_clear(pool, &memo->a);
        gm_ptx_clock_clear(pool, &memo->b);
        gm_ptx_clock_clear(pool, &memo->joined);
        *memo = (struct gm_ptx_clock_memo){retain(a), retain(b), joined};
    }
    return retain(memo->joined);
}

void gm_ptx_clock_join(gm_ptx_clock_pool *pool, gm_ptx_clock **clock, gm_ptx_clock *other) {
    if (other && other != *clock) {
        gm_ptx_clock *joined = *clock ? join(pool, *clock, other) : retain(other);
        gm_ptx_clock_clear(pool, clock);
        *clock = joined;
    }
}

void gm_ptx_clock_raise(gm_ptx_clock_pool *pool, gm_ptx_clock **clock, uint64_t key,
                        gm_ptx_times times) {
    gm_ptx_clock *leaf = new_node(pool, (gm_ptx_clock){.key = key, .times = times});
    gm_ptx_clock_join(pool, &leaf, *clock);
    gm_ptx_clock_clear(pool, clock);
    *clock = leaf;
}

gm_ptx_times gm_ptx_clock_get(const gm_ptx_clock *clock, uint64_t key) {
    while (clock && clock->level > 0) {
        clock = clock->children[side_of(key, clock->level)];
    }
    return clock && clock->key == key ? clock->times : (gm_ptx_times){0};
}

void gm_ptx_clock_clear(gm_ptx_clock_pool *pool, gm_ptx_clock **clock) {
    if (*clock) {
        release(pool, *clock);
        *clock = NULL;
    }
}

void gm_ptx_clock_pool_free(gm_ptx_clock_pool *pool) {
    free(pool->memos);
    while (pool->chunks) {
        struct gm_ptx_clock_chunk *chunk = pool->chunks;
        pool->chunks = chunk->next;
        free(chunk);
    }
}
