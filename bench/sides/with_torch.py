"""Operations and pruning in torch, on `cpu` or on `cuda`."""

import torch
import torch.nn.functional as functional
from with_numpy import floats, gram, gram_diagonal
from work import MissingError, Work

VERSION = f"torch {torch.__version__}"
BLOCK_COLUMNS = 128
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}

torch.set_grad_enabled(False)


def on(device, array):
    if device == "cuda" and not torch.cuda.is_available():
        raise MissingError("torch finds no GPU")
    return torch.from_numpy(array).to(device)


def work(device, run, repeats=1, **fields):
    def between_events(run):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda.synchronize()
        start.record()
        for _ in range(repeats):
            result = run()
        end.record()
        end.synchronize()
        return result, start.elapsed_time(end) / 1000 / repeats

    return Work(VERSION, run, timer=between_events if device == "cuda" else None, **fields)


def silu(device, elements):
    x = on(device, floats(elements, 1))
    y = torch.empty_like(x)
    return work(device, lambda: torch.ops.aten.silu.out(x, out=y))


def attention(
    device: str,
    heads: int,
    length: int,
    width: int,
    repeats: int = 1,
    dtype: str = "f32",
    key_heads: int | None = None,
) -> Work:
    """In a decode step a group's heads are the queries of one head, which any torch can fuse."""

    # Only four dimensions get the fused kernels.
    def tensor(rows: int, seed: int) -> torch.Tensor:
        return on(device, floats((1, key_heads or heads, rows, width), seed)).to(DTYPES[dtype])

    q = tensor(heads // key_heads if key_heads else length, 1)
    k, v = tensor(length, 2), tensor(length, 3)
    attend = functional.scaled_dot_product_attention
    return work(device, lambda: attend(q, k, v, is_causal=not key_heads), repeats)


def pruning(device, rows, columns, prune):
    dense = on(device, floats((rows, columns), 1))
    weights = dense.clone()
    return work(device, lambda: prune(weights), restore=lambda: weights.copy_(dense))


def magnitude(device, rows, columns, **_):
    def prune(weights):
        scores = weights.abs()
        # On a GPU, kthvalue gives a long row to one block of threads, and topk to many.
        smallest = scores.view(-1).topk(scores.numel() // 2, largest=False, sorted=False)
        return weights.masked_fill_(scores <= smallest.values.max(), 0)

    return pruning(device, rows, columns, prune)


def wanda(device, rows, columns, **_):
    squares = on(device, gram_diagonal(columns))

    def prune(weights):
        scores = weights.abs().mul_(squares.sqrt())
        thresholds = scores.kthvalue(columns // 2, dim=1, keepdim=True).values
        return weights.masked_fill_(scores <= thresholds, 0)

    return pruning(device, rows, columns, prune)


def prune_block(block, upper):
    """Takes the block transposed, so that a column is contiguous. Gives the scaled errors."""
    diagonal = upper.diagonal()[:, None]
    scores = (block / diagonal).square_()
    chosen = scores <= scores.view(-1).kthvalue(scores.numel() // 2).values
    factors = chosen / diagonal
    errors = torch.empty_like(block)
    for j in range(len(block)):
        torch.mul(block[j], factors[j], out=errors[j])
        block[j + 1 :].addr_(upper[j, j + 1 :], errors[j], alpha=-1)
    block.masked_fill_(chosen, 0)
    return errors


def sparse_gpt(device, rows, columns, **_):
    given = on(device, gram(columns))

    def prune(weights):
        hessian = given.clone()
        hessian.diagonal().add_(0.01 * hessian.diagonal().mean())
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(hessian))
        upper = torch.linalg.cholesky(inverse, upper=True).contiguous()
        for first in range(0, columns, BLOCK_COLUMNS):
            inside = slice(first, first + BLOCK_COLUMNS)
            block = weights[:, inside].T.contiguous()
            errors = prune_block(block, upper[inside, inside])
            weights[:, inside] = block.T
            weights[:, inside.stop :].addmm_(errors.T, upper[inside, inside.stop :], alpha=-1)
        return weights

    return pruning(device, rows, columns, prune)
