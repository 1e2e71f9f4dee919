/* An exported tensor is a use by the host that lasts until the tensor's deleter is called. */
#include <stdlib.h>

#include "base/hash.h"
#include "base/process.h"
#include "exec/dlpack.h"
#include "exec/host_use.h"
#include "exec/inside.h"

typedef struct exported {
    gm_dl_tensor shown;
    uint64_t flags; /* as they were exported */
    uint64_t hash;  /* of the copy on sim */
    gm_host_use use;
    gm_exports *queue;
    struct exported *next;
    int64_t shape[GM_MOST_RANK];
    int64_t strides[GM_MOST_RANK];
} exported;

struct gm_exports {
    gm_refcount refs; /* the thread's, each tensor's, and those of deleters that are running */
    uint32_t epoch;
    atomic_bool has_deleted;

    pthread_mutex_t lock; /* guards the rest */
    exported *deleted;
    bool is_closed;
    bool is_being_emptied;
};

static void release_queue(gm_exports *queue) {
    if (gm_refcount_release(&queue->refs)) {
        pthread_mutex_destroy(&queue->lock);
        free(queue);
    }
}

static uint64_t hash_copy(const gm_host_use *use) {
    bool is_copy = gm_observer_needs_copies(use->stream->device) && use->bytes > 0;
    return is_copy ? gm_hash((gm_text){use->data, use->bytes}, 0) : 0;
}

static void end_export(exported *self) {
    /* Some consumers, such as PyTorch, ignore the flag that forbids this. */
    if (hash_copy(&self->use) != self->hash) {
        gm_text tag = self->use.tensor.storage->block->tag;
        gm_findings_add(self->use.stream->device->findings,
                        (gm_finding){.kind = GM_FOUND_ACCESS_MISUSE, .tag = tag},
                        "a write to the DLPack tensor of '%.*s' was lost, because a simulator "
                        "exports a read-only copy; use the cpu device",
                        GM_TEXT_ARGS(tag));
    }
    gm_storage_renew_version(self->use.tensor.storage);
    gm_host_use_drop(&self->use);
    free(self);
}

/* It is called with the lock, which it does not hold during a release. That may call another
 * library's deleter, which may wait for a lock of its own or call ours. */
static void empty_and_unlock(gm_exports *queue) {
    if (!queue->is_being_emptied) {
        queue->is_being_emptied = true;
        for (exported *ended; (ended = queue->deleted);) {
            queue->deleted = ended->next;
            pthread_mutex_unlock(&queue->lock);
            end_export(ended);
            gm_refcount_release(&queue->refs); /* the caller has another */
            pthread_mutex_lock(&queue->lock);
        }
        atomic_store(&queue->has_deleted, false);
        queue->is_being_emptied = false;
    }
    pthread_mutex_unlock(&queue->lock);
}

static void delete_tensor(gm_dl_tensor *shown) {
    exported *self = shown->manager;
    gm_exports *queue = self->queue;
    if (queue->epoch != gm_process_epoch()) {
        return;
    }
    gm_refcount_retain(&queue->refs);
    pthread_mutex_lock(&queue->lock);
    self->next = queue->deleted;
    queue->deleted = self;
    atomic_store(&queue->has_deleted, true);
    if (queue->is_closed) {
        empty_and_unlock(queue);
    } else {
        pthread_mutex_unlock(&queue->lock);
    }
    release_queue(queue);
}

void gm_exports_release_deleted(gm_exports *exports) {
    if (atomic_load(&exports->has_deleted) && exports->epoch == gm_process_epoch()) {
        pthread_mutex_lock(&exports->lock);
        empty_and_unlock(exports);
    }
}

void gm_exports_close(gm_exports *exports) {
    if (exports->epoch == gm_process_epoch()) {
        pthread_mutex_lock(&exports->lock);
        exports->is_closed = true;
        empty_and_unlock(exports);
        release_queue(exports);
    }
}

gm_device *gm_dl_exporter(const gm_dl_tensor *given) {
    const exported *self = given->deleter == delete_tensor ? given->manager : NULL;
    return self ? self->use.stream->device : NULL;
}

const gm_tensor *gm_exports_find(const gm_exports *exports, const gm_dl_tensor *given) {
    const exported *self = given->deleter == delete_tensor ? given->manager : NULL;
    return self && self->queue == exports && given->flags == self->flags &&
                   given->data == self->use.data
               ? &self->use.tensor
               : NULL;
}

static uint8_t type_code_of(const gm_dtype *dtype) {
    if (dtype->type_class == GM_DTYPE_FLOAT) {
        return dtype->bytes == 2 && dtype->exponent_bits == 8 ? GM_DL_BFLOAT : GM_DL_FLOAT;
    }
    return dtype->type_class == GM_DTYPE_SIGNED ? GM_DL_INT : GM_DL_UINT;
}

static int32_t device_type_of(const gm_storage *storage) {
    return gm_storage_device(storage)->is_gpu ? GM_DL_CUDA : GM_DL_CPU;
}

static void describe(exported *self) {
    const gm_tensor *tensor = &self->use.tensor;
    const gm_device *device = self->use.stream->device;
    int32_t device_type = device_type_of(tensor->storage);
    /* The host cannot reach a simulator's memory, and a write to the copy would be lost. */
    self->flags = gm_observer_needs_copies(device) ? GM_DL_READ_ONLY | GM_DL_IS_COPIED
                  : tensor->storage->is_read_only  ? GM_DL_READ_ONLY
                                                   : 0;
    self->shown = (gm_dl_tensor){.major = GM_DL_MAJOR,
                                 .manager = self,
                                 .deleter = delete_tensor,
                                 .flags = self->flags,
                                 .data = self->use.data,
                                 .device_type = device_type,
                                 .device_id = device_type == GM_DL_CUDA ? device->ordinal : 0,
                                 .rank = tensor->rank,
                                 .type_code = type_code_of(tensor->dtype),
                                 .type_bits = (uint8_t)(tensor->dtype->bytes * 8),
                                 .lanes = 1,
                                 .shape = self->shape,
                                 .strides = self->strides};
    int64_t stride = 1;
    for (int i = tensor->rank; i-- > 0; stride *= self->shape[i]) {
        self->shape[i] = (int64_t)tensor->shape[i];
        self->strides[i] = stride;
    }
}

static gm_kind begin_use(gm_host_use *use, const gm_tensor *tensor, gm_cu_stream stream,
                         gm_error *error) {
    gm_storage *storage = tensor->storage;
    *use = (gm_host_use){.tensor = *tensor,
                         .ptr = gm_tensor_ptr(tensor),
                         .bytes = tensor->bytes,
                         .access = storage->is_read_only ? GM_ACCESS_READ : GM_ACCESS_READ_WRITE,
                         .host_stream = device_type_of(storage) == GM_DL_CUDA ? stream : NULL};
    GM_TRY(gm_host_use_begin(use, error));
    gm_kind kind = use->stream->device->is_gpu && use->host_stream == NULL
                       ? gm_stream_synchronize(use->stream, error)
                       : GM_OK;
    if (kind != GM_OK) {
        gm_host_use_drop(use);
    }
    return kind;
}

gm_kind gm_dl_export(gm_exports **exports, const gm_tensor *tensor, gm_cu_stream stream,
                     gm_dl_tensor **out, gm_error *error) {
    if (*exports == NULL && (*exports = calloc(1, sizeof **exports))) {
        gm_refcount_init(&(*exports)->refs);
        pthread_mutex_init(&(*exports)->lock, NULL);
        (*exports)->epoch = gm_process_epoch();
    }
    exported *self = *exports ? malloc(sizeof *self) : NULL;
    gm_kind kind = self ? begin_use(&self->use, tensor, stream, error) : gm_fail_host_memory(error);
    if (kind != GM_OK) {
        free(self);
        return kind;
    }
    gm_storage_stop_counting(tensor->storage); /* it may now outlive the total */
    gm_storage_renew_version(tensor->storage);
    self->queue = *exports;
    gm_refcount_retain(&self->queue->refs);
    self->hash = hash_copy(&self->use);
    describe(self);
    *out = &self->shown;
    return GM_OK;
}
