"""The inputs, the same as bench/sides/operations.lua makes, and pruning in NumPy.

NumPy's own loops use one thread. They let go of the interpreter's lock, so the rows are shared
among as many threads as gpumem has, in pieces that stay in the processor's cache.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from work import Work

VERSION = f"NumPy {np.__version__}"
THREADS = int(os.environ["OMP_NUM_THREADS"])
PIECE_ELEMENTS = 1 << 17


def floats(shape, seed):
    """As `floats` in bench/support.c."""
    bits = np.arange(1, np.prod(shape) + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15 + (seed << 32)
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    bits ^= bits >> 31
    total = sum(bits >> shift & (1 << 21) - 1 for shift in (0, 21, 42)).astype(np.float32)
    return ((total + 0.5) * 2**-20 - 3).reshape(shape)


def gram(width):
    lower = np.tril(floats((width, width), 2), -1)
    return lower + lower.T + np.eye(width, dtype=np.float32) * np.float32(2.5 * width**0.5)


def gram_diagonal(width):
    return (floats(width, 2).astype(np.float64) ** 2 + 0.25).astype(np.float32)


def pruning(rows, columns, prune):
    """`prune` gets the weights, and a function that calls its argument on each slice of rows."""
    dense = floats((rows, columns), 1)
    weights = dense.copy()
    step = max(1, PIECE_ELEMENTS // columns)
    pieces = [slice(first, first + step) for first in range(0, rows, step)]
    threads = ThreadPoolExecutor(THREADS)

    def by_pieces(action):
        def share(thread):
            for piece in pieces[thread::THREADS]:
                action(piece)

        list(threads.map(share, range(THREADS)))

    def run():
        prune(weights, by_pieces)
        return weights

    return Work(VERSION, run, restore=lambda: np.copyto(weights, dense))


def magnitude(rows, columns, **_):
    scores = np.empty((rows, columns), np.float32)

    def prune(weights, by_pieces):
        by_pieces(lambda piece: np.abs(weights[piece], out=scores[piece]))
        last = scores.size // 2 - 1
        scores.ravel().partition(last)
        threshold = scores.ravel()[last]

        def mask(piece):
            weights[piece] *= np.abs(weights[piece]) > threshold

        by_pieces(mask)

    return pruning(rows, columns, prune)


def wanda(rows, columns, **_):
    squares = gram_diagonal(columns)
    last = columns // 2 - 1

    def prune(weights, by_pieces):
        norms = np.sqrt(squares)

        def mask(piece):
            scores = np.abs(weights[piece])
            scores *= norms
            weights[piece] *= scores > np.partition(scores, last, axis=1)[:, last, None]

        by_pieces(mask)

    return pruning(rows, columns, prune)


def two_of_four(rows, columns, **_):
    """Keeps what is above the second smallest of its four, which a small sorting network finds."""

    def prune(weights, by_pieces):
        def mask(piece):
            scores = np.abs(weights[piece]).ravel()
            low = np.minimum(scores[0::2], scores[1::2])
            high = np.maximum(scores[0::2], scores[1::2])
            second = np.minimum(
                np.maximum(low[0::2], low[1::2]), np.minimum(high[0::2], high[1::2])
            )
            weights[piece] *= (scores > second.repeat(4)).reshape(-1, columns)

        by_pieces(mask)

    return pruning(rows, columns, prune)
