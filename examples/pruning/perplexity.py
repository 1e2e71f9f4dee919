"""Prints the perplexity of a dense model, and of pruned copies of it, on a text.

    pip install torch transformers
    python perplexity.py text.txt DENSE_FOLDER PRUNED_FOLDER... --torch-magnitude 0.5

Each folder is loaded by transformers as it is. The text is cut into windows that do not overlap.
"""

import argparse
import math
import sys

import torch
from export_calibration import windows
from torch.nn.utils import prune
from transformers import AutoModelForCausalLM, PreTrainedModel
from transformers.pytorch_utils import Conv1D


def linear_layers(model: PreTrainedModel) -> dict[str, torch.nn.Module]:
    """By name, without the output head."""
    return {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, (torch.nn.Linear, Conv1D))
        and module is not model.get_output_embeddings()
    }


def load(folder, device):
    model, info = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    if info["missing_keys"]:
        sys.exit(f"{folder} lacks {sorted(info['missing_keys'])}")
    return model.to(device).eval()


@torch.inference_mode()
def report(label, model, batches):
    weights = [layer.weight for layer in linear_layers(model).values()]
    zeros = sum(int((weight == 0).sum()) for weight in weights) / sum(map(torch.numel, weights))
    rows = batches.to(model.device).split(1)
    loss = sum(model(row, labels=row, use_cache=False).loss.item() for row in rows) / len(rows)
    print(f"{math.exp(loss):10.2f}  {zeros:7.2%}  {label}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", help="UTF-8 text that calibration did not see")
    parser.add_argument("dense")
    parser.add_argument("pruned", nargs="*")
    parser.add_argument("--samples", type=int, default=128, help="how many windows, at most")
    parser.add_argument("--length", type=int, default=512, help="tokens in a window")
    parser.add_argument(
        "--torch-magnitude",
        type=float,
        metavar="SPARSITY",
        help="also prune the dense model's layers with torch.nn.utils.prune.l1_unstructured",
    )
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()

    batches = windows(args.dense, args.text, args.length, args.samples)
    print(f"Perplexity    Zeros  Model, on {batches.numel()} tokens")
    for folder in [args.dense, *args.pruned]:
        report(folder, load(folder, args.device), batches)
    if args.torch_magnitude is not None:
        model = load(args.dense, args.device)
        for layer in linear_layers(model).values():
            prune.l1_unstructured(layer, "weight", args.torch_magnitude)
            prune.remove(layer, "weight")
        report("torch.nn.utils.prune", model, batches)


if __name__ == "__main__":
    main()
