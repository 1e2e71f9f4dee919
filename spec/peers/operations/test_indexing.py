"""Moving, padding, indexing and sorting. All must be exact."""

import numpy as np
import pytest
from compare import agree, each
from samples import booleans, integers, normal, permutation
from tinygrad import Tensor

MARGINS = ((0, 0), (2, 1), (3, 4))


@each(
    "operation, reference",
    {
        "permute": (lambda x: x.permute(2, 0, 1), lambda x: x.transpose(2, 0, 1)),
        "flip": (lambda x: x.flip(0, 2), lambda x: np.flip(x, (0, 2))),
        "strided_slice": (lambda x: x[1:, ::-2, 3:15:5], lambda x: x[1:, ::-2, 3:15:5]),
        "roll": (lambda x: x.roll(5, 2), lambda x: np.roll(x, 5, 2)),
        "tile": (lambda x: x.repeat(2, 1, 3), lambda x: np.tile(x, (2, 1, 3))),
        "repeat": (lambda x: x.repeat_interleave(3, 1), lambda x: x.repeat(3, 1)),
        "concatenate": (lambda x: x.cat(-x, x, dim=1), lambda x: np.concatenate([x, -x, x], 1)),
        "stack": (lambda x: x.stack(-x, dim=2), lambda x: np.stack([x, -x], 2)),
        "upper_triangle": (lambda x: x.triu(2), lambda x: np.triu(x, 2)),
        "diagonal": (lambda x: x[1, 2].diag(), lambda x: np.diag(x[1, 2])),
        "pad": (lambda x: x.pad(MARGINS, value=7), lambda x: np.pad(x, MARGINS, constant_values=7)),
    },
)
def test_movement(operation, reference):
    agree(operation, reference, normal(5, 9, 17))


@each(
    "ours, theirs",
    {"reflect": ("reflect",) * 2, "edge": ("replicate", "edge"), "wrap": ("circular", "wrap")},
)
def test_padding(ours, theirs):
    agree(lambda x: x.pad(MARGINS, ours), lambda x: np.pad(x, MARGINS, theirs), normal(5, 9, 17))


def test_rows_by_index():
    agree(lambda x, i: x[i], lambda x, i: x[i], normal(50, 24), integers(-50, 49, 6, 7))


def test_elements_by_two_indices():
    def pick(x, rows, columns):
        return x[rows, columns]

    agree(pick, pick, normal(20, 30), integers(0, 19, 45), integers(0, 29, 45))


def test_gather():
    agree(
        lambda x, i: x.gather(1, i),
        lambda x, i: np.take_along_axis(x, i, 1),
        normal(12, 40),
        integers(0, 39, 12, 9),
    )


def test_scatter():
    def scatter(x, indices, values):
        x = x.copy()
        x[indices] = values
        return x

    agree(lambda x, i, y: x.scatter(0, i, y), scatter, normal(60), permutation(60)[:25], normal(25))


def test_histogram():
    agree(lambda x: x.one_hot(16).sum(0), lambda x: np.bincount(x, minlength=16), integers(0, 15))


def test_assignment_to_a_slice():
    def assign(x, y):
        x[2:7, 1::3] = y
        return x

    agree(assign, assign, normal(9, 16), normal(5, 5))


def test_selection_by_mask():
    agree(Tensor.masked_select, lambda x, mask: x[mask], normal(90), booleans(90))


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_sort(dtype):
    agree(lambda x: x.sort()[0], np.sort, (100 * normal(3, 13)).astype(dtype))


def test_stable_argsort():
    agree(Tensor.argsort, lambda x: np.argsort(x, kind="stable"), integers(0, 4, 16))


def test_top_k():
    agree(
        lambda x: x.topk(3),
        lambda x: (-np.sort(-x)[:, :3], np.argsort(-x)[:, :3]),
        normal(4, 8),
    )
