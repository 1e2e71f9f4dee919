"""Integer, bitwise and logical operations. All must be exact."""

import hashlib

import numpy as np
import pytest
from compare import agree
from samples import booleans, integers, whole_range
from tinygrad import Tensor

SIGNED = [np.int8, np.int16, np.int32, np.int64]
UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED)
class TestEveryWidth:
    def test_wraps_around(self, dtype):
        def arithmetic(x, y):
            return x * y + x - (y ^ 5)

        agree(arithmetic, arithmetic, whole_range(dtype), whole_range(dtype))

    def test_divides(self, dtype):
        def divide(x, y):
            return x // y, x % y

        divisors = whole_range(dtype)
        divisors[(divisors == 0) | (divisors == -1)] = 3
        agree(divide, divide, whole_range(dtype), divisors)

    def test_shifts_and_masks(self, dtype):
        def mix(x, y):
            return ((x >> 3) & ~y) | ((y << 2) ^ x)

        agree(mix, mix, whole_range(dtype), whole_range(dtype))

    def test_orders(self, dtype):
        agree(
            lambda x, y: (x < y).where(x.maximum(7), y.minimum(100)),
            lambda x, y: np.where(x < y, np.maximum(x, 7), np.minimum(y, 100)),
            whole_range(dtype),
            whole_range(dtype),
        )


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_division_by_constants(dtype):
    """A compiler turns these into the high halves of products."""

    def divide(x):
        return x // 7 + x % 1000

    agree(divide, divide, whole_range(dtype))


def test_remainder_with_the_sign_of_the_dividend():
    agree(Tensor.fmod, np.fmod, whole_range(np.int32), integers(2, 999))


def test_absolute_value_and_sign():
    agree(lambda x: (x.abs(), x.sign()), lambda x: (abs(x), np.sign(x)), integers(-99, 99))


def test_power():
    agree(lambda x: x**5, lambda x: x**5, integers(-70, 70))


def test_logic():
    def logic(x, y, z):
        return (x & ~y) | (y ^ z), x == z

    agree(logic, logic, booleans(), booleans(), booleans())


def test_sha3():
    def digests(messages):
        return np.array([list(hashlib.sha3_256(row.tobytes()).digest()) for row in messages])

    agree(Tensor.keccak, digests, integers(0, 255, 3, 40, dtype=np.uint8))
