"""Runs an operation in tinygrad, and holds the result to a reference in NumPy."""

import contextlib
import os

import ml_dtypes
import numpy as np
import pytest
from tinygrad import Tensor, dtypes
from tinygrad.engine.realize import runtime_cache

USES_PTX_RENDERER = os.environ["DEV"] == "CUDA:PTX"

# tinygrad cannot exchange these with NumPy, so their bits travel as integers.
EXTRA_TYPES = {
    np.dtype(ml_dtypes.bfloat16): dtypes.bfloat16,
    np.dtype(ml_dtypes.float8_e4m3fn): dtypes.fp8e4m3,
    np.dtype(ml_dtypes.float8_e5m2): dtypes.fp8e5m2,
}


def upload(array):
    if array.dtype in EXTRA_TYPES:
        bits = upload(array.view(f"u{array.itemsize}"))
        return bits.bitcast(EXTRA_TYPES[array.dtype]).contiguous().realize()
    return Tensor(array.copy()).realize()


def download(tensor):
    for theirs, ours in EXTRA_TYPES.items():
        if tensor.dtype == ours:
            return tensor.bitcast(getattr(dtypes, f"uint{ours.bitsize}")).numpy().view(theirs)
    return tensor.numpy()


@contextlib.contextmanager
def kernels_on_cuda():
    """Fails unless kernels run inside, and all of them on the CUDA device. tinygrad keeps each
    program that it launches in a cache, under its device's name."""
    runtime_cache.clear()
    yield
    assert {device for _, device in runtime_cache} == {"CUDA"}


def is_float(array):
    return array.dtype.kind == "f" or array.dtype in EXTRA_TYPES


def widened(array):
    return array.astype(np.float64) if is_float(array) else array


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def assert_matches(actual, expected, tolerance):
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    assert is_float(actual) == is_float(expected)
    if tolerance == 0 or not is_float(actual):
        np.testing.assert_array_equal(widened(actual), widened(expected))
    else:
        np.testing.assert_allclose(widened(actual), widened(expected), tolerance, tolerance)


def agree(operation, reference, *inputs, tolerance=0):
    """Either function may give several results. Without a tolerance they must be equal. With one,
    which is both relative and absolute, the reference works in double precision."""
    tensors = [upload(array) for array in inputs]
    with kernels_on_cuda():
        results = [result.contiguous() for result in as_tuple(operation(*tensors))]
        Tensor.realize(*results)
    with np.errstate(all="ignore"):
        expected = as_tuple(reference(*(map(widened, inputs) if tolerance else inputs)))
    for result, wanted in zip(results, expected, strict=True):
        assert_matches(download(result), wanted, tolerance)


def each(parameters, table):
    """Makes a test of each row of the table, named by its key."""
    return pytest.mark.parametrize(parameters, table.values(), ids=table.keys())
