"""Conversions from every type to every other. All must be exact."""

import ml_dtypes
import numpy as np
import pytest
from compare import EXTRA_TYPES, agree
from samples import booleans, integers, normal, special, uniform, whole_range
from tinygrad import dtypes

INTEGERS = [np.dtype(f"{sign}{size}") for sign in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(dtype) for dtype in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]
TYPES = [np.dtype(bool), *INTEGERS, *FLOATS]


def in_tinygrad(dtype):
    return EXTRA_TYPES.get(dtype) or getattr(dtypes, dtype.name)


def convertible(source, target):
    """Values of the source for which C defines the conversion."""
    if source.kind == "b":
        return booleans()
    if source in INTEGERS:
        return whole_range(source)
    if target in INTEGERS:
        limits = np.iinfo(target)
        high = 0.99 * min(limits.max, float(ml_dtypes.finfo(source).max))
        values = uniform(-high if limits.min else 0, high, dtype=np.float64)
        return (values / 2.0 ** integers(0, limits.bits)).astype(source)
    with np.errstate(over="ignore"):
        values = normal(900, dtype=np.float64) * 2.0 ** integers(-30, 20, 900)
        return np.concatenate([special(), values]).astype(source)


@pytest.mark.parametrize(
    ("source", "target"),
    [(source, target) for source in TYPES for target in TYPES if source != target],
    ids=str,
)
def test_cast(source, target):
    values = convertible(source, target)
    agree(lambda x: x.cast(in_tinygrad(target)), lambda x: x.astype(target), values)


@pytest.mark.parametrize("small", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_eight_bit_floats(small):
    """The PTX renderer rounds to half first and flushes subnormals, so these are normal halves."""
    values = (np.copysign(2 ** uniform(-5, 8.7), normal())).astype(np.float16).astype(np.float32)
    agree(
        lambda x, y: (x.cast(EXTRA_TYPES[np.dtype(small)]), y.float()),
        lambda x, y: (x.astype(small), y.astype(np.float32)),
        values,
        values[::-1].astype(small),
    )


@pytest.mark.parametrize(
    ("source", "target"), [("float16", "int16"), ("float32", "uint32"), ("float64", "int64")]
)
def test_bitcast(source, target):
    agree(
        lambda x: ((-x).bitcast(getattr(dtypes, target)) ^ 1).bitcast(x.dtype),
        lambda x: ((-x).view(target) ^ 1).view(source),
        normal(dtype=source),
    )
