"""The layers of neural networks."""

import numpy as np
from compare import agree, each
from numpy.lib.stride_tricks import sliding_window_view
from samples import integers, normal, uniform
from tinygrad import Tensor


def windows(images, size, stride=1, padding=0, dilation=1, fill=0):
    """Shaped (image, channel, row, column, row in the window, column in the window)."""
    margins = [(0, 0), (0, 0), (padding, padding), (padding, padding)]
    span = (size - 1) * dilation + 1
    views = sliding_window_view(np.pad(images, margins, constant_values=fill), (span, span), (2, 3))
    return views[:, :, ::stride, ::stride, ::dilation, ::dilation]


def convolve(images, filters, groups=1, **options):
    parts = zip(np.split(images, groups, 1), np.split(filters, groups), strict=True)
    size = filters.shape[-1]
    return np.concatenate(
        [np.einsum("ncyxij,ocij->noyx", windows(x, size, **options), w) for x, w in parts], 1
    )


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


@each(
    "filters, options",
    {
        "plain": ((6, 4, 3, 3), {}),
        "pointwise": ((8, 4, 1, 1), {}),
        "padded_and_strided": ((5, 4, 5, 5), {"padding": 2, "stride": 2}),
        "dilated": ((3, 4, 3, 3), {"dilation": 2}),
        "depthwise": ((4, 1, 3, 3), {"groups": 4, "padding": 1}),
    },
)
def test_convolution(filters, options):
    agree(
        lambda x, w: x.conv2d(w, **options),
        lambda x, w: convolve(x, w, **options),
        normal(2, 4, 13, 16),
        normal(*filters),
        tolerance=3e-5,
    )


def test_transposed_convolution():
    agree(
        Tensor.conv_transpose2d,
        lambda x, w: convolve(x, w.swapaxes(0, 1)[:, :, ::-1, ::-1], padding=2),
        normal(2, 3, 7, 9),
        normal(3, 5, 3, 3),
        tolerance=1e-5,
    )


def test_max_pooling():
    agree(
        lambda x: x.max_pool2d(3, stride=2, padding=1),
        lambda x: windows(x, 3, stride=2, padding=1, fill=-np.inf).max((4, 5)),
        normal(2, 3, 15, 18),
    )


@each(
    "operation, reference",
    {
        "average_pooling": (Tensor.avg_pool2d, lambda x: windows(x, 2, stride=2).mean((4, 5))),
        "softmax": (Tensor.softmax, softmax),
        "softmax_of_channels": (lambda x: x.softmax(1), lambda x: softmax(x, 1)),
        "log_softmax": (Tensor.log_softmax, lambda x: np.log(softmax(x))),
        "layer_norm": (
            Tensor.layernorm,
            lambda x: (x - x.mean(3, keepdims=True)) / np.sqrt(x.var(3, keepdims=True) + 1e-5),
        ),
        "unit_length": (Tensor.normalize, lambda x: x / np.linalg.norm(x, axis=1, keepdims=True)),
        "upsampling": (
            lambda x: x.interpolate((12, 64), mode="nearest"),
            lambda x: x.repeat(2, 2).repeat(2, 3),
        ),
    },
)
def test_layer(operation, reference):
    agree(operation, reference, normal(2, 3, 6, 32), tolerance=1e-5)


def test_batch_norm():
    agree(
        lambda x, scale, shift, mean, variance: x.batchnorm(scale, shift, mean, variance.rsqrt()),
        lambda x, scale, shift, mean, variance: (x - mean) / np.sqrt(variance) * scale + shift,
        normal(20, 12),
        *(uniform(0.5, 2, 12) for _ in range(4)),
        tolerance=1e-5,
    )


def test_causal_attention():
    def attend(queries, keys, values):
        scores = queries @ keys.swapaxes(-1, -2) / np.sqrt(16)
        return softmax(np.where(np.tri(24, dtype=bool), scores, -np.inf)) @ values

    agree(
        lambda *inputs: Tensor.scaled_dot_product_attention(*inputs, is_causal=True),
        attend,
        *(normal(2, 3, 24, 16) for _ in range(3)),
        tolerance=1e-5,
    )


def test_cross_entropy():
    agree(
        Tensor.sparse_categorical_crossentropy,
        lambda logits, labels: -np.log(softmax(logits))[np.arange(32), labels].mean(),
        normal(32, 10),
        integers(0, 9, 32),
        tolerance=1e-5,
    )


def test_binary_cross_entropy():
    agree(
        Tensor.binary_crossentropy,
        lambda guess, truth: -np.mean(truth * np.log(guess) + (1 - truth) * np.log(1 - guess)),
        uniform(0.01, 0.99),
        uniform(0, 1),
        tolerance=1e-5,
    )
