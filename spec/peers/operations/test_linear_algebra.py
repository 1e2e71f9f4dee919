"""Products of vectors and matrices."""

import numpy as np
from compare import agree, each
from ml_dtypes import bfloat16
from samples import integers, normal
from tinygrad import Tensor


@each(
    "left, right",
    {
        "dot": ((777,), (777,)),
        "matrix_vector": ((64, 256), (256,)),
        "vector_matrix": ((256,), (256, 64)),
        "square": ((64, 64), (64, 64)),
        "odd": ((17, 31), (31, 13)),
        "batched": ((3, 1, 8, 20), (5, 20, 12)),
    },
)
def test_product(left, right):
    agree(Tensor.matmul, np.matmul, normal(*left), normal(*right), tolerance=3e-5)


@each(
    "dtype, tolerance",
    {"half": (np.float16, 1e-2), "bfloat16": (bfloat16, 6e-2), "double": (np.float64, 1e-13)},
)
def test_product_in_precision(dtype, tolerance):
    left, right = normal(32, 32, dtype=dtype), normal(32, 16, dtype=dtype)
    agree(Tensor.matmul, np.matmul, left, right, tolerance=tolerance)


def test_product_of_bytes():
    agree(
        lambda x, y: x.int() @ y.int(),
        lambda x, y: x.astype(np.int32) @ y.astype(np.int32),
        integers(-128, 127, 24, 64, dtype=np.int8),
        integers(-128, 127, 64, 24, dtype=np.int8),
    )


@each(
    "formula, shapes",
    {
        "outer": ("i,j->ij", [(33,), (19,)]),
        "trace": ("ii->", [(40, 40)]),
        "bilinear": ("bi,oij,bj->bo", [(6, 9), (4, 9, 7), (6, 7)]),
    },
)
def test_einsum(formula, shapes):
    agree(
        lambda *operands: Tensor.einsum(formula, *operands),
        lambda *operands: np.einsum(formula, *operands),
        *(normal(*shape) for shape in shapes),
        tolerance=1e-5,
    )


def test_qr_decomposition():
    """The signs of the rows are a matter of choice."""
    agree(
        lambda x: x.qr()[1].abs(),
        lambda x: abs(np.linalg.qr(x, mode="r")),
        normal(3, 3),
        tolerance=1e-4,
    )
