"""Records the tensor allocations of two training steps of DistilGPT2 as a gpumem CSV log.

    pip install torch transformers
    python record_distilgpt2.py distilgpt2_train.csv

It needs no GPU. PyTorch's profiler reports each allocation and free on the CPU, and each is tagged
with the part of the model or the phase of the step that made it, and with the operator.
"""

import argparse
import csv
import re

import torch
from torch._C._profiler import _EventType
from torch.profiler import ProfilerActivity, profile, record_function
from transformers import AutoModelForCausalLM

MODEL = "distilbert/distilgpt2"
SCOPE = "scope:"  # tells our own ranges from PyTorch's operators
BACKWARD_NODE = "autograd::engine::evaluate_function: "


def label_forward(module, name):
    """Makes the module's forward pass a range of the profile."""
    forward = module.forward

    def labelled(*args, **kwargs):
        with record_function(SCOPE + name):
            return forward(*args, **kwargs)

    module.forward = labelled


def train(model, tokens, steps):
    # Copy the weights while the profiler watches, as moving them to a GPU would.
    with record_function(SCOPE + "weights"):
        for parameter in model.parameters():
            parameter.data = parameter.data.clone()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    for _ in range(steps):
        with record_function(SCOPE + "forward"):
            loss = model(tokens, labels=tokens, use_cache=False).loss
        with record_function(SCOPE + "backward"):
            loss.backward()
        with record_function(SCOPE + "AdamW state"):
            optimizer.step()
        optimizer.zero_grad()


def memory_events(nodes, scope="", operator=""):
    """Yields (time, address, bytes, tag) under the nodes; a free has negative bytes."""
    for node in nodes:
        if node.tag == _EventType.Allocation:
            fields = node.extra_fields
            named = scope in ("weights", "AdamW state") or not operator
            tag = scope if named else f"{scope} {operator}"
            yield node.start_time_ns, fields.ptr, fields.alloc_size, tag
        elif node.name.startswith(SCOPE):
            yield from memory_events(node.children, node.name.removeprefix(SCOPE))
        else:
            outermost = operator or node.name.removeprefix(BACKWARD_NODE).split("::")[-1]
            yield from memory_events(node.children, scope, outermost)


def write_log(path, events, smallest):
    """Writes the columns that a replay needs. A serial number stands in for each address."""
    serials = {}
    count = 0
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["action", "ptr", "bytes", "tag"])
        for _, address, size, tag in sorted(events, key=lambda event: event[0]):
            if size >= smallest:
                count += 1
                serials[address] = count
                writer.writerow(["allocate", hex(count), size, tag])
            elif size < 0 and address in serials:
                writer.writerow(["deallocate", hex(serials.pop(address)), -size, ""])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", help="the CSV file to write")
    parser.add_argument("--batch", type=int, default=4, help="sequences in a step")
    parser.add_argument("--length", type=int, default=256, help="tokens in a sequence")
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument(
        "--smallest",
        type=int,
        default=16,
        help="leave out smaller allocations: Python scalars, which a GPU never holds",
    )
    options = parser.parse_args()

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).train()
    for name, module in model.named_modules():
        # The layers are alike, so the same part of each gets the same name.
        if re.fullmatch(r"transformer\.h\.\d+\.(attn|mlp|ln_\d)|lm_head", name):
            label_forward(module, name.split(".")[-1])
    tokens = torch.randint(model.config.vocab_size, (options.batch, options.length))

    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        train(model, tokens, options.steps)
    roots = profiler.profiler.kineto_results.experimental_event_tree()
    write_log(options.output, memory_events(roots), options.smallest)


if __name__ == "__main__":
    main()
