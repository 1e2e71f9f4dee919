// The arithmetic of GPT-2, but for attention. Matrices are row-major, with a row for each token.
// blockIdx.y is the row.
#include <math.h>
#include <stdint.h>

// `words` is transposed, as the last layer needs it. `places` starts at the first token's position.
__global__ void embed(const int32_t *ids, const float *words, const float *places, float *y,
                      int width, int vocabulary) {
    int row = blockIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
    if (column < width) {
        y[row * width + column] =
            words[column * vocabulary + ids[row]] + places[row * width + column];
    }
}

__device__ float warp_sum(float value) {
    for (int step = 16; step > 0; step /= 2) {
        value += __shfl_xor_sync(~0u, value, step);
    }
    return value;
}

// One warp for each row.
__global__ void layer_norm(const float *x, const float *gain, const float *bias, float *y,
                           int width, float epsilon) {
    x += blockIdx.y * width;
    y += blockIdx.y * width;
    float sum = 0, squares = 0;
    for (int i = threadIdx.x; i < width; i += 32) {
        sum += x[i];
    }
    float mean = warp_sum(sum) / width;
    for (int i = threadIdx.x; i < width; i += 32) {
        squares += (x[i] - mean) * (x[i] - mean);
    }
    float scale = rsqrtf(warp_sum(squares) / width + epsilon);
    for (int i = threadIdx.x; i < width; i += 32) {
        y[i] = (x[i] - mean) * scale * gain[i] + bias[i];
    }
}

enum Activation {
    NONE,
    GELU
};

// y = activation(x w + bias) + residual. The last two may be null.
template <Activation activation>
__global__ void linear(const float *x, const float *w, const float *bias, const float *residual,
                       float *y, int inputs, int outputs) {
    int row = blockIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= outputs) {
        return;
    }
    float sum = bias ? bias[column] : 0;
    for (int i = 0; i < inputs; i++) {
        sum += x[row * inputs + i] * w[i * outputs + column];
    }
    if (activation == GELU) {
        sum *= 0.5f + 0.5f * tanhf(sqrtf(float(M_2_PI)) * (sum + 0.044715f * sum * sum * sum));
    }
    y[row * outputs + column] = sum + (residual ? residual[row * outputs + column] : 0);
}

// One warp. Of equal scores, the first wins.
__global__ void argmax(const float *scores, int32_t *id, int count) {
    float best = -INFINITY;
    int at = 0;
    for (int i = threadIdx.x; i < count; i += 32) {
        if (scores[i] > best) {
            best = scores[i];
            at = i;
        }
    }
    for (int step = 16; step > 0; step /= 2) {
        float other = __shfl_xor_sync(~0u, best, step);
        int other_at = __shfl_xor_sync(~0u, at, step);
        if (other > best || (other == best && other_at < at)) {
            best = other;
            at = other_at;
        }
    }
    if (threadIdx.x == 0) {
        *id = at;
    }
}
