"""Exports what `gpumem prune --calibration` needs from a Hugging Face causal language model.

    pip install torch transformers
    python export_calibration.py MODEL_FOLDER text.txt calibration.safetensors

It runs the text through the dense model, and saves the Gram matrix of each linear layer's inputs as
NAME.gram, where NAME is the weight's name in the model's own safetensors files.
"""

import argparse
import sys
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.pytorch_utils import Conv1D


def windows(folder, path, length, most):
    """The text's first tokens, as at most `most` rows of `length`."""
    text = Path(path).read_text(encoding="utf-8-sig")
    tokens = AutoTokenizer.from_pretrained(folder)(text, verbose=False).input_ids
    count = min(len(tokens) // length, most)
    if count == 0:
        sys.exit(f"{path} has {len(tokens)} tokens, fewer than --length {length}")
    return torch.tensor(tokens[: count * length]).view(count, length)


def linear_layers(model):
    """By name, without the output head."""
    return {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, (torch.nn.Linear, Conv1D))
        and module is not model.get_output_embeddings()
    }


def stored_names(folder):
    names = set()
    for path in Path(folder).glob("*.safetensors"):
        with safe_open(path, "pt") as file:
            names.update(file.keys())
    return names


def collect(model, batches, stored, diagonal):
    sums = {}

    def watch(key):
        def add(_module, inputs):
            x = inputs[0].flatten(0, -2).float()
            sums[key] = sums.get(key, 0) + (x.square().sum(0) if diagonal else x.T @ x)

        return add

    for name, module in linear_layers(model).items():
        weight = f"{name}.weight"
        # A checkpoint saved from the base model lacks the prefix that the loaded model has.
        if weight not in stored:
            weight = weight.removeprefix(f"{model.base_model_prefix}.")
        module.register_forward_pre_hook(
            watch(weight + (".gram_diagonal" if diagonal else ".gram"))
        )
    with torch.inference_mode():
        for batch in batches:
            model.base_model(batch[None].to(model.device), use_cache=False)
    return {key: value.cpu().contiguous() for key, value in sums.items()}


def main():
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
    print(f"{args.output}: {len(sums)} layers, from {batches.numel()} tokens")


if __name__ == "__main__":
    main()
