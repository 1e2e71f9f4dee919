/* It calls the Fortran entries, which every build of OpenBLAS has. They see a row-major matrix as
 * its transpose, and take the length of each character argument after all the others. */
#include "ops/prune/blas.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"

typedef const char *letter;
typedef const int *number;

static struct {
    void (*syrk)(letter, letter, number, number, const float *, const float *, number,
                 const float *, float *, number, size_t, size_t);
    void (*gemm)(letter, letter, number, number, number, const float *, const float *, number,
                 const float *, number, const float *, float *, number, size_t, size_t);
    void (*trmm)(letter, letter, letter, letter, number, number, const float *, const float *,
                 number, float *, number, size_t, size_t, size_t, size_t);
    void (*potrf)(letter, number, float *, number, int *, size_t);
    void (*trtri)(letter, letter, number, float *, number, int *, size_t, size_t);
    const char *(*get_config)(void);
} blas;

static const struct {
    const char *name;
    void *slot;
} symbols[] = {
    {"openblas_get_config", &blas.get_config},
    {"ssyrk_", &blas.syrk},
    {"sgemm_", &blas.gemm},
    {"strmm_", &blas.trmm},
    {"spotrf_", &blas.potrf},
    {"strtri_", &blas.trtri},
};

static gm_blas_info loaded;
static gm_error load_failure;

/* A build without threads of its own is not safe to enter from two of ours. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static gm_kind load(gm_error *error) {
    const char *path = getenv("GPUMEM_OPENBLAS");
    path = path && *path ? path : "libopenblas.so.0";
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) {
        return gm_fail(error, GM_UNSUPPORTED,
                       "SparseGPT needs OpenBLAS (%s): install it (libopenblas0-pthread on "
                       "Debian), or set GPUMEM_OPENBLAS to its file",
                       dlerror());
    }
    void *function = NULL;
    for (size_t i = 0; i < GM_COUNT(symbols); i++) {
        function = dlsym(library, symbols[i].name);
        if (function == NULL) {
            return gm_fail(error, GM_UNSUPPORTED,
                           "SparseGPT needs OpenBLAS with LAPACK, and %s has no %s", path,
                           symbols[i].name);
        }
        memcpy(symbols[i].slot, &function, sizeof function);
    }
    loaded.description = blas.get_config();
    if (strstr(loaded.description, "USE64BITINT")) {
        return gm_fail(error, GM_UNSUPPORTED,
                       "SparseGPT needs OpenBLAS with 32-bit integers, and %s has 64", path);
    }
    Dl_info place;
    loaded.path = dladdr(function, &place) ? place.dli_fname : "libopenblas.so.0";
    return GM_OK;
}

static void load_once(void) {
    load(&load_failure);
}

gm_kind gm_blas_load(gm_blas_info *info, gm_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    if (load_failure.kind != GM_OK) {
        *error = load_failure;
        return error->kind;
    }
    *info = loaded;
    return GM_OK;
}

#define NUMBER(value) (&(int){(int)(value)})

static const float zero = 0;
static const float one = 1;

void gm_blas_add_gram(gm_blas_matrix sum, gm_blas_matrix x, size_t rows, size_t columns) {
    pthread_mutex_lock(&lock);
    blas.syrk("L", "N", NUMBER(columns), NUMBER(rows), &one, x.data, NUMBER(x.stride), &one,
              sum.data, NUMBER(sum.stride), 1, 1);
    pthread_mutex_unlock(&lock);
}

bool gm_blas_cholesky(gm_blas_matrix a, size_t size) {
    int failed_at = 0;
    pthread_mutex_lock(&lock);
    blas.potrf("U", NUMBER(size), a.data, NUMBER(a.stride), &failed_at, 1);
    pthread_mutex_unlock(&lock);
    return failed_at == 0;
}

void gm_blas_invert_upper(gm_blas_matrix a, size_t size) {
    int failed_at = 0;
    pthread_mutex_lock(&lock);
    blas.trtri("L", "N", NUMBER(size), a.data, NUMBER(a.stride), &failed_at, 1, 1);
    pthread_mutex_unlock(&lock);
}

void gm_blas_transposed_product(gm_blas_matrix product, gm_blas_matrix a, gm_blas_matrix b,
                                size_t rows, size_t columns, size_t depth) {
    pthread_mutex_lock(&lock);
    blas.gemm("N", "T", NUMBER(columns), NUMBER(rows), NUMBER(depth), &one, b.data,
              NUMBER(b.stride), a.data, NUMBER(a.stride), &zero, product.data,
              NUMBER(product.stride), 1, 1);
    pthread_mutex_unlock(&lock);
}

void gm_blas_apply_transposed_upper(gm_blas_matrix u, gm_blas_matrix b, size_t rows,
                                    size_t columns) {
    pthread_mutex_lock(&lock);
    blas.trmm("R", "L", "T", "N", NUMBER(columns), NUMBER(rows), &one, u.data, NUMBER(u.stride),
              b.data, NUMBER(b.stride), 1, 1, 1, 1);
    pthread_mutex_unlock(&lock);
}
