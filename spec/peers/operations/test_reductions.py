"""Reductions and scans. The long ones go through shared memory and barriers."""

import numpy as np
import pytest
from compare import agree, each
from ml_dtypes import bfloat16
from samples import booleans, integers, normal, uniform
from tinygrad import Tensor


def log_sum_exp(x, axis):
    return np.log(np.exp(x).sum(axis))


@each(
    "shape, axis",
    {
        "all": ((4096,), None),
        "prime_length": ((1009,), None),
        "two_stages": ((300, 256), None),
        "rows": ((37, 256), 1),
        "columns": ((256, 37), 0),
        "outer_axes": ((12, 7, 20), (0, 2)),
    },
)
def test_sum(shape, axis):
    agree(lambda x: x.sum(axis), lambda x: x.sum(axis), uniform(0, 1, *shape), tolerance=1e-5)


@each(
    "dtype, tolerance",
    {"half": (np.float16, 1e-3), "bfloat16": (bfloat16, 8e-3), "double": (np.float64, 1e-13)},
)
def test_sum_in_precision(dtype, tolerance):
    values = normal(9, 512, dtype=dtype)
    agree(lambda x: x.sum(1), lambda x: x.sum(1), values, tolerance=tolerance)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64])
def test_sum_of_integers(dtype):
    agree(Tensor.sum, np.sum, integers(0, 127, 2048, dtype=dtype))


@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin"])
def test_extreme(name):
    def extreme(x):
        return getattr(x, name)(1)

    agree(extreme, extreme, normal(13, 320))


@each(
    "operation, reference",
    {
        "product": (lambda x: x.prod(1), lambda x: x.prod(1)),
        "mean": (lambda x: x.mean(0), lambda x: x.mean(0)),
        "variance": (lambda x: x.var(1), lambda x: x.var(1, ddof=1)),
        "deviation": (Tensor.std, lambda x: x.std(ddof=1)),
        "log_sum_exp": (lambda x: x.logsumexp(1), lambda x: log_sum_exp(x, 1)),
        "running_sum": (lambda x: x.cumsum(1), lambda x: x.cumsum(1)),
        "running_product": (lambda x: x.cumprod(0), lambda x: x.cumprod(0)),
        "running_maximum": (lambda x: x.cummax(1)[0], lambda x: np.maximum.accumulate(x, 1)),
        "running_log_sum_exp": (lambda x: x.logcumsumexp(0), np.logaddexp.accumulate),
    },
)
def test_statistic(operation, reference):
    agree(operation, reference, uniform(0.5, 1.5, 11, 48), tolerance=1e-5)


def test_long_running_sum():
    agree(lambda x: x.cumsum(0), np.cumsum, integers(-999, 999, 1500))


def test_any_and_all():
    def both(x):
        return x.any(1), x.all(1)

    agree(both, both, booleans(200, 3))
