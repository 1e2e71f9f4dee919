#include "heap.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define CALLER __builtin_return_address(0)

/* The allocator underneath: AddressSanitizer's if the program has it, and else glibc's. */
#ifdef UNDER_ADDRESS_SANITIZER
#define UNDERNEATH(name) __asm__("__interceptor_" #name)
#else
#define UNDERNEATH(name) __asm__("__libc_" #name)
#endif
void *real_malloc(size_t size) UNDERNEATH(malloc);
void *real_calloc(size_t count, size_t size) UNDERNEATH(calloc);
void *real_realloc(void *block, size_t size) UNDERNEATH(realloc);
void *real_memalign(size_t alignment, size_t size) UNDERNEATH(memalign);
void real_free(void *block) UNDERNEATH(free);

enum {
    MOST_BLOCKS = 1 << 16,
    BUCKETS = 1 << 11,
    FREED_BYTE = 0xA5
};

typedef struct entry {
    struct entry *next;
    void *block;
    void *place;
} entry;

static atomic_bool watching;

/* Guards all that follows. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry entries[MOST_BLOCKS], *buckets[BUCKETS], *spare;
static size_t entries_used;
static size_t countdown;
static bool is_lasting, is_starving, has_refused, has_refused_gpumem;
static heap_stack *first_refusal;

/* Lua collects garbage and asks again, so its request fails only if that is refused too. */
static _Thread_local size_t lua_will_repeat;

static _Thread_local lua_State *own_state;
static _Thread_local bool parses_json;

EXPORTED void *json_loadb(const char *text, size_t length, size_t flags, void *problem);
EXPORTED void *json_loadb(const char *text, size_t length, size_t flags, void *problem) {
    parses_json = true;
    /* Lua loads gpumem privately, so RTLD_NEXT would not find its Jansson. */
    void *jansson = dlopen("libjansson.so.4", RTLD_LAZY | RTLD_NOLOAD);
    __typeof__(json_loadb) *parse;
    *(void **)&parse = dlsym(jansson, "json_loadb");
    void *tree = parse(text, length, flags, problem);
    dlclose(jansson);
    parses_json = false;
    return tree;
}

static const char *library_at(void *place) {
    struct dl_find_object found;
    if (!watching || _dl_find_object(place, &found) != 0) {
        return NULL;
    }
    static const char *const watched[] = {
        "/gpumem.so", "/libgpumem", "/libjansson", "/liblua",
#ifndef UNDER_ADDRESS_SANITIZER /* which aborts if the C library fails it */
        "/libc.so",
#endif
    };
    for (size_t i = 0; i < sizeof watched / sizeof *watched; i++) {
        if (strstr(found.dlfo_link_map->l_name, watched[i])) {
            return watched[i];
        }
    }
    return NULL;
}

static bool refuses(void *place, size_t size) {
    const char *library = library_at(place);
    if (library == NULL || parses_json) {
        return false;
    }
    bool from_lua = strcmp(library, "/liblua") == 0;
    if (from_lua && own_state && lua_gc(own_state, LUA_GCISRUNNING) < 0) {
        return false;
    }
    bool repeated = from_lua && lua_will_repeat == size;
    pthread_mutex_lock(&lock);
    bool is_first = countdown > 0 && --countdown == 0;
    has_refused |= is_first;
    has_refused_gpumem |= is_first && strstr(library, "gpumem") != NULL;
    is_starving |= is_first && is_lasting;
    bool refused = is_first || is_starving || repeated;
    pthread_mutex_unlock(&lock);
    if (is_first) {
        first_refusal->count = backtrace(first_refusal->frames, HEAP_FRAMES);
    }
    lua_will_repeat = is_first && from_lua ? size : repeated ? 0 : lua_will_repeat;
    errno = refused ? ENOMEM : errno;
    return refused;
}

static entry **bucket_of(const void *block) {
    return &buckets[(uintptr_t)block / 16 % BUCKETS];
}

static void *remember(void *block, void *place) {
    if (block && library_at(place)) {
        pthread_mutex_lock(&lock);
        if (spare == NULL && entries_used == MOST_BLOCKS) {
            abort();
        }
        entry *made = spare ? spare : &entries[entries_used++];
        spare = made->next;
        *made = (entry){*bucket_of(block), block, place};
        *bucket_of(block) = made;
        pthread_mutex_unlock(&lock);
    }
    return block;
}

static void forget(const void *block) {
    if (block == NULL || !watching) {
        return;
    }
    pthread_mutex_lock(&lock);
    entry **link = bucket_of(block);
    while (*link && (*link)->block != block) {
        link = &(*link)->next;
    }
    entry *found = *link;
    if (found) {
        *link = found->next;
        *found = (entry){.next = spare};
        spare = found;
    }
    pthread_mutex_unlock(&lock);
}

void heap_watch(lua_State *L) {
    own_state = L;
    watching = true;
}

void heap_starve(size_t first, bool lasting, heap_stack *stack) {
#ifndef UNDER_ADDRESS_SANITIZER
    mallopt(M_PERTURB, FREED_BYTE);
#endif
    pthread_mutex_lock(&lock);
    countdown = first;
    is_lasting = lasting;
    first_refusal = stack;
    pthread_mutex_unlock(&lock);
}

bool heap_relent(void) {
    pthread_mutex_lock(&lock);
    countdown = 0;
    is_starving = false;
    bool refused = has_refused;
    pthread_mutex_unlock(&lock);
    lua_will_repeat = 0;
    return refused;
}

bool heap_refused_gpumem_once(void) {
    return has_refused_gpumem && !is_lasting;
}

size_t heap_survivors(void **places, size_t room) {
    size_t count = 0;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < entries_used; i++) {
        if (entries[i].block && count++ < room) {
            places[count - 1] = entries[i].place;
        }
    }
    pthread_mutex_unlock(&lock);
    return count;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

EXPORTED void *malloc(size_t size) {
    return refuses(CALLER, size) ? NULL : remember(real_malloc(size), CALLER);
}

EXPORTED void *calloc(size_t count, size_t size) {
    return refuses(CALLER, size) ? NULL : remember(real_calloc(count, size), CALLER);
}

EXPORTED void *realloc(void *block, size_t size) {
    if (size > 0 && refuses(CALLER, size)) {
        return NULL;
    }
    forget(block);
    return remember(real_realloc(block, size), CALLER);
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size) {
    return refuses(CALLER, size) ? NULL : remember(real_memalign(alignment, size), CALLER);
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size) {
    *block = refuses(CALLER, size) ? NULL : remember(real_memalign(alignment, size), CALLER);
    return *block ? 0 : ENOMEM;
}

EXPORTED void free(void *block) {
    forget(block);
    real_free(block);
}

static char *copy_text(const char *text, size_t length, void *place) {
    char *copy = refuses(place, length) ? NULL : remember(real_calloc(length + 1, 1), place);
    return copy ? memcpy(copy, text, length) : NULL;
}

EXPORTED char *strdup(const char *text) {
    return copy_text(text, strlen(text), CALLER);
}

EXPORTED char *strndup(const char *text, size_t most) {
    return copy_text(text, strnlen(text, most), CALLER);
}

EXPORTED void *mmap(void *address, size_t size, int access, int flags, int file, off_t offset) {
    if (refuses(CALLER, size)) {
        return MAP_FAILED;
    }
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    void *mapped = (void *)syscall(SYS_mmap, address, size, access, flags, file, offset);
    return mapped == MAP_FAILED ? mapped : remember(mapped, CALLER);
}

EXPORTED int munmap(void *address, size_t size) {
    forget(address);
    return (int)syscall(SYS_munmap, address, size);
}

EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                            void *(*start)(void *), void *argument) {
#ifdef UNDER_ADDRESS_SANITIZER
    extern __typeof__(pthread_create) create UNDERNEATH(pthread_create);
#else
    __typeof__(pthread_create) *create = dlsym(RTLD_NEXT, "pthread_create");
#endif
    return refuses(CALLER, 1) ? EAGAIN : create(thread, attributes, start, argument);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
