"""Floating-point arithmetic, comparisons and transcendental functions."""

import contextlib
import math

import numpy as np
import pytest
from compare import USES_PTX_RENDERER, agree, each
from ml_dtypes import bfloat16, finfo
from samples import normal, special, uniform
from tinygrad import Context, Tensor


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


@contextlib.contextmanager
def refused_if_invalid(dtype):
    """For doubles, the PTX renderer writes instructions that do not exist, such as sin.approx.f64.
    ptxas refuses them, and so must the stand-in."""
    if USES_PTX_RENDERER and dtype == np.float64:
        with pytest.raises(RuntimeError, match="CUDA_ERROR_INVALID_PTX"):
            yield
    else:
        yield


EXACT_UNARY = {
    "negate": (Tensor.neg, np.negative),
    "absolute": (Tensor.abs, np.abs),
    "floor": (Tensor.floor, np.floor),
    "ceiling": (Tensor.ceil, np.ceil),
    "truncate": (Tensor.trunc, np.trunc),
    "round_to_even": (Tensor.round, np.round),
    "square": (Tensor.square, np.square),
    "is_nan": (Tensor.isnan, np.isnan),
    "is_infinite": (Tensor.isinf, np.isinf),
    "is_finite": (Tensor.isfinite, np.isfinite),
}


@each("operation, reference", EXACT_UNARY)
def test_on_special_values(operation, reference):
    agree(operation, reference, special())


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32, np.float64])
class TestEveryPrecision:
    def test_rounds_each_operation_correctly(self, dtype):
        def arithmetic(x, y):
            return x + y, x - y, x * y

        agree(arithmetic, arithmetic, normal(dtype=dtype), uniform(-300, 300, dtype=dtype))

    def test_selects(self, dtype):
        agree(
            lambda x, y: (x < y).where(x.maximum(-y), y.clip(-0.5, 0.25)),
            lambda x, y: np.where(x < y, np.maximum(x, -y), np.clip(y, -0.5, 0.25)),
            normal(dtype=dtype),
            normal(dtype=dtype),
        )

    def test_divides_and_takes_roots(self, dtype):
        with refused_if_invalid(dtype):
            agree(
                lambda x, y: (x / y, y.sqrt()),
                lambda x, y: (x / y, np.sqrt(y)),
                normal(dtype=dtype),
                uniform(0.1, 90, dtype=dtype),
                tolerance=2 * float(finfo(dtype).eps),
            )


def test_comparisons_with_nan():
    def compare(x, y):
        return x < y, x > y, x == y, x != y

    agree(compare, compare, special().reshape(-1, 1), special())


def test_broadcasting():
    def combine(x, y, z):
        return x * y + z

    agree(combine, combine, normal(7, 1, 33), normal(5, 1), normal(7, 5, 1), tolerance=1e-6)


FUNCTIONS = {
    "reciprocal": (Tensor.reciprocal, np.reciprocal, 0.01, 100),
    "reciprocal_root": (Tensor.rsqrt, lambda x: x**-0.5, 0.01, 100),
    "sign": (Tensor.sign, np.sign, -1, 1),
    "exp": (Tensor.exp, np.exp, -20, 20),
    "exp2": (Tensor.exp2, np.exp2, -140, 120),
    "log": (Tensor.log, np.log, -1, 1000),
    "log2": (Tensor.log2, np.log2, 0, 2),
    "log10": (Tensor.log10, np.log10, 0, 1e30),
    "sin": (Tensor.sin, np.sin, -10, 10),
    "cos": (Tensor.cos, np.cos, -10, 10),
    "tan": (Tensor.tan, np.tan, -1.3, 1.3),
    "asin": (Tensor.asin, np.arcsin, -1, 1),
    "acos": (Tensor.acos, np.arccos, -1, 1),
    "atan": (Tensor.atan, np.arctan, -5, 5),
    "sinh": (Tensor.sinh, np.sinh, -8, 8),
    "cosh": (Tensor.cosh, np.cosh, -8, 8),
    "tanh": (Tensor.tanh, np.tanh, -8, 8),
    "asinh": (Tensor.asinh, np.arcsinh, -2, 50),
    "acosh": (Tensor.acosh, np.arccosh, 1.01, 50),
    "atanh": (Tensor.atanh, np.arctanh, -0.99, 0.99),
    "erf": (Tensor.erf, np.vectorize(math.erf), -3, 3),
    "sigmoid": (Tensor.sigmoid, sigmoid, -30, 30),
    "silu": (Tensor.silu, lambda x: x * sigmoid(x), -10, 10),
    "gelu": (Tensor.gelu, gelu, -5, 5),
    "softplus": (Tensor.softplus, lambda x: np.logaddexp(0, x), -20, 20),
    "mish": (Tensor.mish, lambda x: x * np.tanh(np.logaddexp(0, x)), -5, 5),
    "elu": (Tensor.elu, lambda x: np.where(x > 0, x, np.expm1(x)), -5, 5),
    "leaky_relu": (Tensor.leaky_relu, lambda x: np.where(x > 0, x, x / 100), -5, 5),
    "hardswish": (Tensor.hardswish, lambda x: x * np.clip(x + 3, 0, 6) / 6, -5, 5),
}


@each("operation, reference, low, high", FUNCTIONS)
def test_function(operation, reference, low, high):
    agree(operation, reference, uniform(low, high), tolerance=1e-5)


def test_sine_of_huge_angles():
    """Without the setting, the PTX renderer uses sin.approx, which is specified only near zero."""
    with Context(TRANSCENDENTAL=2 if USES_PTX_RENDERER else 1):
        agree(Tensor.sin, np.sin, uniform(-1e9, 1e9), tolerance=1e-5)


@each(
    "operation, reference",
    {
        "power": (Tensor.pow, np.power),
        "log_add_exp": (Tensor.logaddexp, np.logaddexp),
        "copy_sign": (Tensor.copysign, np.copysign),
        "interpolate": (lambda x, y: x.lerp(y, 0.3), lambda x, y: x + (y - x) * 0.3),
    },
)
def test_function_of_two(operation, reference):
    agree(operation, reference, uniform(0.1, 9), normal(), tolerance=1e-5)


@pytest.mark.parametrize("name", ["exp2", "log2", "sin"])
@each(
    "dtype, tolerance",
    {"half": (np.float16, 4e-3), "bfloat16": (bfloat16, 2e-2), "double": (np.float64, 1e-13)},
)
def test_function_in_precision(name, dtype, tolerance):
    values = uniform(0.1, 3, dtype=dtype)
    with refused_if_invalid(dtype):
        agree(getattr(Tensor, name), getattr(np, name), values, tolerance=tolerance)
