"""Exports what `gpumem prune --calibration` needs from a Hugging Face causal language model.

    pip install torch transformers
    python export_calibration.py MODEL_FOLDER text.txt calibration.safetensors

It runs the text through the dense model, and saves the Gram matrix of each linear layer's inputs as
NAME.gram, where NAME is the weight's name in the model's own safetensors files. A matrix that the
text never reaches, such as an idle expert or a vision tower, gets NAME.activations with no samples,
and `gpumem prune` leaves it dense.
"""

import argparse
import hashlib
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.overrides import TorchFunctionMode
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

# Where each function takes its inputs; the weight comes next.
PRODUCTS = {
    torch.nn.functional.linear: 0,
    torch.addmm: 1,
    torch.matmul: 0,
    Tensor.matmul: 0,
}


def windows(folder: str, path: str, length: int, most: int) -> Tensor:
    """The text's first tokens, as at most `most` rows of `length`."""
    text = Path(path).read_text(encoding="utf-8-sig")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer(text, verbose=False).input_ids
    count = min(len(tokens) // length, most)
    if count == 0:
        sys.exit(f"{path} has {len(tokens)} tokens, fewer than --length {length}")
    rows = torch.tensor(tokens[: count * length]).view(count, length)
    if tokens[0] == tokenizer.bos_token_id:
        rows[:, 0] = tokens[0]  # a model that was trained with this token depends on it
    return rows


def stored_names(folder: str | Path) -> dict[str, Path]:
    """The file of each stored tensor."""
    names = {}
    for path in Path(folder).glob("*.safetensors"):
        with safe_open(path, "pt") as file:
            names.update(dict.fromkeys(file.keys(), path))
    return names


def stored_matrices(stored: dict[str, Path]) -> Iterator[tuple[str, Tensor]]:
    for name, path in stored.items():
        with safe_open(path, "pt") as file:
            if len(file.get_slice(name).get_shape()) == 2:
                yield name, file.get_tensor(name)


class Recorder(TorchFunctionMode):
    """Adds up the inputs of every product with one of the model's weights.

    transformers renames tensors and joins experts as it loads them, differently in each version.
    So a weight in use is matched with the stored ones by its values.
    """

    def __init__(self, model: PreTrainedModel, stored: dict[str, Path], diagonal: bool) -> None:
        super().__init__()
        self.dtype, self.diagonal = model.dtype, diagonal
        self.parameters = {weight.untyped_storage().data_ptr() for weight in model.parameters()}
        self.shapes: dict[str, torch.Size] = {}
        self.by_digest: dict[bytes, list[str]] = defaultdict(list)
        self.by_view: dict[tuple, list[str]] = {}
        self.sums: dict[str, Tensor] = {}
        for name, matrix in stored_matrices(stored):
            self.shapes[name] = matrix.shape
            self.by_digest[self.digest(matrix)].append(name)

    def digest(self, matrix: Tensor) -> bytes:
        data = matrix.detach().to("cpu", self.dtype).contiguous().view(torch.uint8)
        return hashlib.sha256(data.numpy()).digest()

    def names_of(self, weight: Tensor) -> list[str]:
        """The stored matrices that make up `weight`, one above the other."""
        weight = weight if weight.is_contiguous() else weight.T
        view = (weight.data_ptr(), weight.shape)
        if view not in self.by_view:
            rows, columns = weight.shape
            heights = {h for h, w in self.shapes.values() if w == columns and h and rows % h == 0}
            found: list[str] = []
            for height in sorted(heights, reverse=True):
                parts = (self.digest(part) for part in weight.split(height))
                found = found or [name for part in parts for name in self.by_digest.get(part, [])]
            self.by_view[view] = sorted(set(found))
        return self.by_view[view]

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if func in PRODUCTS and len(args) >= PRODUCTS[func] + 2:
            inputs, weight = args[PRODUCTS[func] :][:2]
            if weight.dim() == 2 and weight.untyped_storage().data_ptr() in self.parameters:
                self.add(inputs.reshape(-1, inputs.shape[-1]).float(), self.names_of(weight))
        return func(*args, **(kwargs or {}))

    def add(self, x: Tensor, names: list[str]) -> None:
        if len(x) > 0 and names:
            squares = x.square().sum(0) if self.diagonal else x.T @ x
            for name in names:
                self.sums[name] = self.sums.get(name, 0) + squares


def collect(
    model: PreTrainedModel, batches: Tensor, stored: dict[str, Path], diagonal: bool
) -> dict[str, Tensor]:
    if hasattr(model, "set_experts_implementation"):
        model.set_experts_implementation("eager")  # one product for each expert
    recorder = Recorder(model, stored, diagonal)
    with torch.no_grad(), recorder:
        for batch in batches:
            model.base_model(batch[None].to(model.device), use_cache=False)
    form = "gram_diagonal" if diagonal else "gram"
    calibration = {f"{name}.{form}": sums.cpu() for name, sums in recorder.sums.items()}
    for name, shape in recorder.shapes.items():
        if name not in recorder.sums:
            calibration[f"{name}.activations"] = torch.empty(0, shape[1])
    return calibration


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a folder with safetensors weights and a tokenizer")
    parser.add_argument("text", help="UTF-8 text like what the model will see")
    parser.add_argument("output")
    parser.add_argument("--samples", type=int, default=128, help="how many windows, at most")
    parser.add_argument("--length", type=int, default=512, help="tokens in a window")
    parser.add_argument("--diagonal", action="store_true", help="far smaller, but only for Wanda")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()

    stored = stored_names(args.model)
    if not stored:
        parser.error(f"{args.model} is no folder with safetensors files")
    batches = windows(args.model, args.text, args.length, args.samples)
    model = AutoModelForCausalLM.from_pretrained(args.model).to(args.device).eval()
    sums = collect(model, batches, stored, args.diagonal)
    save_file(sums, args.output, metadata={"tokens": str(batches.numel())})
    reached = sum(len(tensor) > 0 for tensor in sums.values())
    print(f"{args.output}: {reached} of {len(sums)} matrices, from {batches.numel()} tokens")


if __name__ == "__main__":
    main()
