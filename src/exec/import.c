/* An imported tensor is a lent block, whose return calls the tensor's deleter. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "exec/dlpack.h"
#include "exec/inside.h"

static gm_kind check_device(gm_device *device, const gm_dl_tensor *given, gm_error *error) {
    int32_t type = given->device_type;
    bool is_ours = device->is_gpu ? type == GM_DL_CUDA_HOST || type == GM_DL_CUDA_MANAGED ||
                                        (type == GM_DL_CUDA && given->device_id == device->ordinal)
                                  : type == GM_DL_CPU;
    if (!is_ours) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "the tensor is another device's: it is on %s %" PRId32
                       " (DLPack's device type %" PRId32 "), and the executor on %s:%d",
                       type == GM_DL_CPU    ? "cpu"
                       : type == GM_DL_CUDA ? "cuda"
                                            : "device",
                       given->device_id, type, gm_backend_name(device->backend), device->ordinal);
    }
    gm_device *exporter = gm_dl_exporter(given);
    return gm_device_check_same(exporter ? exporter : device, device, error, GM_INVALID_ARGUMENT,
                                "the tensor is another device's storage");
}

static const gm_dtype *find_dtype(const gm_dl_tensor *given) {
    static const char *const prefixes[] = {[GM_DL_INT] = "i",
                                           [GM_DL_UINT] = "u",
                                           [GM_DL_FLOAT] = "f",
                                           [GM_DL_BFLOAT] = "bf",
                                           [GM_DL_BOOL] = "u"};
    const char *prefix = given->type_code < GM_COUNT(prefixes) ? prefixes[given->type_code] : NULL;
    if (prefix == NULL || given->lanes != 1) {
        return NULL;
    }
    char name[8];
    snprintf(name, sizeof name, "%s%d", prefix, given->type_bits);
    return gm_dtype_named(gm_text_of(name));
}

/* A stride that no index multiplies may have any value. */
static gm_kind check_strides(const gm_tensor *tensor, const int64_t *strides, gm_error *error) {
    uint64_t wanted = 1;
    for (int i = tensor->rank; strides && tensor->count > 0 && i-- > 0;
         wanted *= tensor->shape[i]) {
        if (tensor->shape[i] > 1 && (uint64_t)strides[i] != wanted) {
            return gm_fail(error, GM_INVALID_ARGUMENT,
                           "the tensor is strided: dimension %d of %s has a stride of %" PRId64
                           ", not %" PRIu64 "; make it contiguous first",
                           i + 1, GM_SHAPE(tensor), strides[i], wanted);
        }
    }
    return GM_OK;
}

static gm_kind describe(const gm_dl_tensor *given, gm_tensor *tensor, gm_error *error) {
    const gm_dtype *dtype = find_dtype(given);
    if (dtype == NULL) {
        return gm_fail(error, GM_UNSUPPORTED,
                       "storage has no dtype for DLPack's type code %d with %d bits and %d lanes",
                       given->type_code, given->type_bits, given->lanes);
    }
    if (given->rank < 0 || (given->rank > 0 && given->shape == NULL)) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "the tensor has no shape");
    }
    uint64_t shape[GM_MOST_RANK] = {0};
    for (int i = 0; i < given->rank && i < GM_MOST_RANK; i++) {
        if (given->shape[i] < 0) {
            return gm_fail(error, GM_INVALID_ARGUMENT, "a shape cannot have an extent of %" PRId64,
                           given->shape[i]);
        }
        shape[i] = (uint64_t)given->shape[i];
    }
    GM_TRY(gm_tensor_describe(tensor, dtype, (size_t)given->rank, shape, error));
    if (tensor->bytes > 0 && given->data == NULL) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "the tensor has elements, but its data is NULL");
    }
    return check_strides(tensor, given->strides, error);
}

static void delete_tensor(gm_dl_tensor *given) {
    if (given && given->deleter) {
        given->deleter(given);
    }
}

/* `owner` holds the tensor once the import has succeeded, and NULL until then. */
static void give_back(void *data, void *owner) {
    (void)data;
    delete_tensor(*(gm_dl_tensor **)owner);
    free(owner);
}

static gm_kind follow_producer(const gm_block *block, gm_cu_stream stream, gm_error *error) {
    gm_device *device = block->stream->device;
    if (!device->is_gpu) {
        return GM_OK;
    }
    return stream ? gm_device_order(device, stream, block->stream->handle, error)
                  : gm_device_synchronize(device, error);
}

static gm_kind borrow(gm_executor *executor, gm_dl_tensor *given, gm_cu_stream stream,
                      gm_tensor *tensor, gm_error *error) {
    gm_device *device = executor->stream->device;
    uint64_t address = (uintptr_t)given->data + given->byte_offset;
    if (address % tensor->dtype->bytes != 0) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "the tensor's data is not aligned for %s",
                       tensor->dtype->name);
    }
    gm_dl_tensor **owner = calloc(1, sizeof(gm_dl_tensor *));
    if (owner == NULL) {
        return gm_fail_host_memory(error);
    }
    /* A slice may start anywhere. Nothing touches the bytes of the block that precede it. */
    uint64_t lead = device->is_gpu ? 0 : address % GM_LENT_HOST_ALIGNMENT;
    gm_lender lender = {(void *)(uintptr_t)(address - lead), lead + tensor->bytes, device->is_gpu,
                        give_back, (void *)owner};
    gm_block *block = NULL;
    gm_kind kind = gm_block_wrap_lent(device, &lender, GM_TEXT("dlpack"), &block, error);
    if (kind != GM_OK) {
        free((void *)owner);
        return kind;
    }
    kind = follow_producer(block, stream, error);
    if (kind == GM_OK) {
        kind = gm_executor_adopt(executor, tensor, block, block->ptr + lead, tensor->bytes, error);
    }
    if (kind == GM_OK) {
        tensor->storage->is_read_only = given->flags & GM_DL_READ_ONLY;
        *owner = given;
    }
    gm_block_unwrap(block);
    return kind;
}

gm_kind gm_dl_import(gm_exports *exports, gm_executor *executor, gm_dl_tensor *given,
                     gm_cu_stream stream, gm_tensor *tensor, gm_error *error) {
    if (given->major != GM_DL_MAJOR) {
        return gm_fail(error, GM_UNSUPPORTED,
                       "the tensor is of DLPack %" PRIu32 ".%" PRIu32
                       ", but gpumem takes a DLManagedTensorVersioned of version %d",
                       given->major, given->minor, GM_DL_MAJOR);
    }
    GM_TRY(gm_device_check_poison(executor->stream->device, error));
    GM_TRY(check_device(executor->stream->device, given, error));
    GM_TRY(describe(given, tensor, error));
    /* Storage has one state, so our own bytes come back as a view of the storage that they are. */
    const gm_tensor *own = gm_exports_find(exports, given);
    if (own) {
        GM_TRY(gm_tensor_view(own, given->byte_offset, tensor, error));
    } else if (tensor->bytes == 0) {
        GM_TRY(gm_storage_create(executor, NULL, 0, 0, &tensor->storage, error));
    } else {
        return borrow(executor, given, stream, tensor, error);
    }
    delete_tensor(given);
    if (own) {
        /* Its holder may have queued work on it, on a software device as on a GPU. */
        gm_error ignored; /* a context that cannot be waited for runs nothing more */
        gm_device_synchronize(executor->stream->device, &ignored);
        gm_exports_release_deleted(exports);
    }
    return GM_OK;
}
