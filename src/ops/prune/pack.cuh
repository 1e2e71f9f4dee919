/* How a thread reads, scores and clears GM_PRUNE_PACK neighbouring weights. The format is the same
 * for a whole launch, so a branch on it costs a warp next to nothing. */
#pragma once

#include "ops/float_format.cuh"
#include "ops/prune/layout.h"

struct matrix {
    void *data;
    gm_float_format format;
    const float *norms; /* null for none */
    u32 columns;        /* matters only with norms */
};

/* A word for each weight, its sign in the top bit; those past the end are zero. */
struct pack {
    u32 words[GM_PRUNE_PACK];
};

#define FOR_PACK(i) _Pragma("unroll") for (u32 i = 0; i < GM_PRUNE_PACK; i++)

GM_DEVICE u32 load_word(const void *data, gm_float_format format, u64 index) {
    return format == GM_FORMAT_F32 ? static_cast<const u32 *>(data)[index]
                                   : u32(static_cast<const u16 *>(data)[index]) << 16;
}

GM_DEVICE void store_word(void *data, gm_float_format format, u64 index, u32 word) {
    if (format == GM_FORMAT_F32) {
        static_cast<u32 *>(data)[index] = word;
    } else {
        static_cast<u16 *>(data)[index] = u16(word >> 16);
    }
}

GM_DEVICE bool is_zero(u32 word) {
    return word << 1 == 0;
}

GM_DEVICE float widen_word(u32 word, gm_float_format format) {
    return format == GM_FORMAT_F16 ? widen_pair(word, format).y : __uint_as_float(word);
}

GM_DEVICE float score_of(matrix weights, u32 word, u32 column) {
    float magnitude = fabsf(widen_word(word, weights.format));
    return weights.norms ? __fmul_rn(magnitude, weights.norms[column]) : magnitude;
}

/* Null unless the pack is whole and aligned for 16-byte accesses. */
GM_DEVICE uint4 *vector_address(const void *data, gm_float_format format, u32 first, u32 end) {
    const char *address = static_cast<const char *>(data) + u64(first) * GM_FORMAT_BYTES(format);
    bool fits = first + GM_PRUNE_PACK <= end && reinterpret_cast<u64>(address) % 16 == 0;
    return fits ? reinterpret_cast<uint4 *>(const_cast<char *>(address)) : nullptr;
}

GM_DEVICE pack load_pack(const void *data, gm_float_format format, u32 first, u32 end) {
    const uint4 *vectors = vector_address(data, format, first, end);
    if (vectors == nullptr) {
        pack loaded;
        FOR_PACK(i) {
            loaded.words[i] = first + i < end ? load_word(data, format, u64(first) + i) : 0;
        }
        return loaded;
    }
    uint4 a = vectors[0];
    if (format == GM_FORMAT_F32) {
        uint4 b = vectors[1];
        return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
    }
    constexpr u32 HIGH = 0xFFFF0000;
    return {{a.x << 16, a.x & HIGH, a.y << 16, a.y & HIGH, a.z << 16, a.z & HIGH, a.w << 16,
             a.w & HIGH}};
}

GM_DEVICE void store_pack(matrix weights, u32 first, u32 end, const pack &values) {
    const u32 *w = values.words;
    uint4 *vectors = vector_address(weights.data, weights.format, first, end);
    if (vectors == nullptr) {
        FOR_PACK(i) {
            if (first + i < end) {
                store_word(weights.data, weights.format, u64(first) + i, w[i]);
            }
        }
    } else if (weights.format == GM_FORMAT_F32) {
        vectors[0] = {w[0], w[1], w[2], w[3]};
        vectors[1] = {w[4], w[5], w[6], w[7]};
    } else {
        vectors[0] = {w[0] >> 16 | w[1], w[2] >> 16 | w[3], w[4] >> 16 | w[5], w[6] >> 16 | w[7]};
    }
}

GM_DEVICE pack load_norms(matrix weights, u32 first) {
    u32 column = first % weights.columns;
    if (column + GM_PRUNE_PACK <= weights.columns) {
        return load_pack(weights.norms, GM_FORMAT_F32, column, weights.columns);
    }
    pack norms;
    FOR_PACK(i) {
        norms.words[i] = __float_as_uint(weights.norms[column]);
        column = column + 1 == weights.columns ? 0 : column + 1;
    }
    return norms;
}

GM_DEVICE pack keys_of(matrix weights, u32 first, pack keys) {
    if (weights.format == GM_FORMAT_F16) {
        FOR_PACK(i) {
            keys.words[i] = __float_as_uint(widen_word(keys.words[i], GM_FORMAT_F16));
        }
    }
    if (weights.norms) {
        pack norms = load_norms(weights, first);
        FOR_PACK(i) {
            keys.words[i] = __float_as_uint(
                __fmul_rn(__uint_as_float(keys.words[i]), __uint_as_float(norms.words[i])));
        }
    }
    FOR_PACK(i) {
        keys.words[i] &= GM_KEY_END;
    }
    return keys;
}

GM_DEVICE pack load_keys(matrix weights, u32 first, u32 end) {
    return keys_of(weights, first, load_pack(weights.data, weights.format, first, end));
}

/* Gives 1 if that changed its value. */
GM_DEVICE u32 clear_if(bool is_pruned, u32 &word) {
    bool changes = is_pruned && !is_zero(word);
    word = is_pruned ? 0 : word;
    return changes;
}

GM_DEVICE u32 clear_to_cut(matrix weights, u32 first, u32 end, gm_prune_cut cut) {
    pack values = load_pack(weights.data, weights.format, first, end);
    pack keys = keys_of(weights, first, values);
    u32 cleared = 0;
    FOR_PACK(i) {
        cleared += clear_if(keys.words[i] < cut.key + (first + i < cut.index), values.words[i]);
    }
    store_pack(weights, first, end, values);
    return cleared;
}
