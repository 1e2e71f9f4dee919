"""Inputs. The default length is no multiple of a warp, so that kernels have a ragged edge."""

import zlib

import numpy as np

LENGTH = 1000
_generator = np.random.Generator(np.random.PCG64(0))


def reseed(name):
    _generator.bit_generator.state = np.random.PCG64(zlib.crc32(name.encode())).state


def normal(*shape, dtype=np.float32):
    return _generator.standard_normal(shape or LENGTH).astype(dtype)


def uniform(low, high, *shape, dtype=np.float32):
    return _generator.uniform(low, high, shape or LENGTH).astype(dtype)


def integers(low, high, *shape, dtype=np.int32):
    return _generator.integers(low, high, shape or LENGTH, dtype=dtype, endpoint=True)


def whole_range(dtype, *shape):
    """Integers of every magnitude that the type has, and its two ends."""
    limits = np.iinfo(dtype)
    values = integers(limits.min, limits.max, *shape, dtype=dtype)
    values >>= integers(0, limits.bits - 1, *shape, dtype=dtype)
    values.flat[_generator.choice(values.size, 2, replace=False)] = limits.min, limits.max
    return values


def booleans(*shape):
    return integers(0, 1, *shape).astype(bool)


def permutation(length):
    return _generator.permutation(length).astype(np.int32)


def special(dtype=np.float32):
    """Ordinary numbers among zeros, ties, infinities, a NaN and the smallest subnormal."""
    edges = [0.0, -0.0, 0.5, 1.5, 2.5, -0.5, -2.5, np.inf, -np.inf, np.nan]
    edges.append(np.finfo(dtype).smallest_subnormal)
    return _generator.permutation(np.concatenate([edges, 10 * normal(89)]).astype(dtype))
