/* gpumem for programs that embed Lua. Build with `pkg-config --cflags --libs gpumem`, and with your
 * own Lua 5.4; for another, ask for gpumem-5.5, gpumem-5.3 or gpumem-5.1 (LuaJIT). It needs no
 * header of CUDA's.
 *
 * These functions follow the rules of Lua's own: one thread at a time for each state, and misuse
 * or a lack of memory for Lua raises an error. One that fails gives 0 or NULL and pushes nil, a
 * message and a kind, so that a lua_CFunction may then `return 3`. */
#ifndef GPUMEM_H
#define GPUMEM_H

#include <stddef.h>

#include "gpumem_alloc.h"

#ifdef __cplusplus
extern "C" {
#endif

struct lua_State;
struct DLManagedTensorVersioned; /* of dlpack.h, version 1 */

#pragma GCC visibility push(default)

/* To preload the module: luaL_requiref(L, "gpumem", luaopen_gpumem, 0). */
int luaopen_gpumem(struct lua_State *L);

typedef enum gpumem_place {
    GPUMEM_ON_GPU = 1, /* a device pointer, as on the cuda devices */
    GPUMEM_ON_HOST = 2 /* ordinary memory, as on cpu and sim */
} gpumem_place;

typedef enum gpumem_access {
    GPUMEM_READ = 1,
    GPUMEM_WRITE = 2, /* it initializes storage, so write every byte */
    GPUMEM_READ_WRITE = 3
} gpumem_access;

/* Only gpumem makes one, and a later release may add fields at the end. */
typedef struct gpumem_use {
    void *data; /* NULL if there are no bytes */
    size_t bytes;
    gpumem_place place;
    int ordinal;   /* of the device */
    void *stream;  /* the CUstream or cudaStream_t to queue work on; NULL on the host */
    void *context; /* the device's primary CUcontext, which is not made current; NULL on the host */
} gpumem_use;

/* Begins a use of the block or storage at `index`, and pushes a to-be-closed value that stands for
 * it. The memory and the result stay valid until the use ends, even if a script closes the handle.
 * Until then no script may do anything else with that memory, and the value must keep its place on
 * the stack: see lua_toclose.
 *
 * On a GPU, work that you queue on the use's stream follows whatever it conflicts with: all work on
 * storage, and a block's finished uses and its own stream. The call does not wait for it. `stream`
 * is a stream of the primary context that outlasts the use, or NULL for the memory's own. For
 * CUDA's default stream, pass CU_STREAM_LEGACY.
 *
 * On the host, that work is over, `stream` is ignored, and you read and write `data` yourself. */
const gpumem_use *gpumem_begin_use(struct lua_State *L, int index, gpumem_access access,
                                   void *stream);

/* Ends the use on top of the stack and pops it, even if it fails. Later work on the memory, and its
 * free, follow what you have queued. The call does not wait for it.
 *
 * A use that is still open when its C function returns or raises ends in the same way, except that
 * it does not initialize storage. If the error kills a coroutine, the use lasts until that is
 * closed. If it is collected instead, the memory is let go, and nothing is ordered.
 *
 * Lua 5.3 and LuaJIT have no to-be-closed values. There such a use, also that of a dead coroutine,
 * ends at the state's next call to gpumem, which first waits for the GPU if the stream was yours.
 */
int gpumem_end_use(struct lua_State *L);

/* It must not call Lua or gpumem, and must return. It may call CUDA. */
typedef void gpumem_release(void *data, void *owner);

/* Pushes a block over your own memory, on the device at index `device`. `place` must be that
 * device's. Memory on the host must be aligned to 16 bytes. `tag` is copied, and may be NULL.
 *
 * The contents must be there already. If work of yours is still queued on them, begin and end a use
 * for writing on its stream before a script gets the block.
 *
 * The memory is yours again when `release` is called: once, on the state's thread, after scripts
 * have let go of the block and of all storage over it, and their work on it is over. That is in
 * lua_close at the latest. If this function fails or raises, it calls `release` first, so that no
 * path loses the memory. `release` may be NULL. */
int gpumem_wrap(struct lua_State *L, int device, gpumem_place place, void *data, size_t bytes,
                const char *tag, gpumem_release *release, void *owner);

/* Shares the storage at `index` as a DLPack tensor, which you own. Work that you queue on `stream`
 * follows the work issued on the storage so far. If `stream` is NULL, the call waits for that work.
 * On sim the tensor is a read-only copy.
 *
 * Call its deleter once, on any thread, even after lua_close and with your work still queued. The
 * state's next call to gpumem then waits for the GPU and lets go of the storage. */
struct DLManagedTensorVersioned *gpumem_to_dlpack(struct lua_State *L, int index, void *stream);

/* Pushes storage over a contiguous DLPack tensor, for the executor at index `executor`. Its work
 * follows what is now queued on `stream`. If that is NULL, the call waits for the GPU.
 *
 * On success gpumem owns the tensor, and calls its deleter as gpumem_wrap calls `release`. If this
 * function fails or raises, the tensor is unchanged and still yours. */
int gpumem_from_dlpack(struct lua_State *L, int executor, struct DLManagedTensorVersioned *tensor,
                       void *stream);

/* Pushes a gpumem.resource for a resource of gpumem_alloc.h. Scripts then allocate from the same
 * memory. The handle keeps the resource alive, whether or not you close yours. */
void gpumem_push_resource(struct lua_State *L, gpumem_resource *resource);

/* Opens the gpumem.resource at `index` for gpumem_alloc.h, until gpumem_resource_close. It outlives
 * the script's handle and the Lua state, and any thread may use it. */
gpumem_resource *gpumem_take_resource(struct lua_State *L, int index);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
