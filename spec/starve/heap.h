/* Stands in for the C library's allocator, to refuse chosen requests and to remember the rest.
 *
 * It watches the requests of gpumem, Jansson, Lua and the C library, on every thread: malloc and
 * its kin, mmap and pthread_create. The dynamic loader's are left alone, since it aborts when one
 * fails, and so are those of NVRTC, OpenBLAS and libyaml. Jansson's parser does not survive a
 * refusal, so its requests are only remembered. */
#pragma once

#include <lua.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    HEAP_FRAMES = 14
};

/* The calls that led to the first refusal. */
typedef struct {
    int count;
    void *frames[HEAP_FRAMES];
} heap_stack;

/* From here on, blocks are remembered until they are freed. Lua drops a finalizer that it has no
 * memory to call, which no library can mend, so in that of `L` its own requests are not refused. */
void heap_watch(lua_State *L);

/* Refuses the `first`th request from now, or none for 0; if `lasting`, all later ones too. */
void heap_starve(size_t first, bool lasting, heap_stack *stack);

/* Ends the refusals, and tells whether there was one. */
bool heap_relent(void);

/* Whether the only refusal was of a request by gpumem's own C. */
bool heap_refused_gpumem_once(void);

/* Gives the number of remembered blocks, and up to `room` of the places that asked for them. */
size_t heap_survivors(void **places, size_t room);
