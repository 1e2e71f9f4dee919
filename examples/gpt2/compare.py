"""Checks that generate.lua gives the same tokens as greedy decoding in transformers.

usage: python compare.py FOLDER [COUNT]
"""

import subprocess
import sys
from pathlib import Path

from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPTS = [
    "The meaning of life is",
    "In 1969, they'd said:\n\n  \"It's $3.50!\"",
    "Café “naïve” — 東京 🙂<|endoftext|>Once",
]


def generate_in_lua(folder: str, prompt: str, count: int) -> list[int]:
    script = Path(__file__).with_name("generate.lua")
    command = ["lua5.4", str(script), folder, prompt, str(count)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return [int(word) for word in output.rsplit(b"ids:", 1)[1].split()]


def main(folder: str, count: str = "20") -> int:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder)
    failures = 0
    for prompt in PROMPTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        want = model.generate(
            **inputs, do_sample=False, max_new_tokens=int(count), pad_token_id=0
        ).tolist()[0]
        got = generate_in_lua(folder, prompt, int(count))
        print("same:" if got == want else f"DIFFERENT: {got} and {want}:", end=" ")
        print(repr(tokenizer.decode(want)))
        failures += got != want
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else __doc__)
