"""A language model's perplexity, and a few fine-tuning steps, with PyTorch's loss and with ours.

    python -m examples.language_model [--model NAME_OR_FOLDER] [--text FILE]

Needs PyTorch and transformers. Each loss runs in a new process, for a fair peak of memory.
"""

import argparse
import math
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

import torch
import transformers
from torch import Tensor, nn

import fastlik.torch


def pytorch_loss(hidden: Tensor, head: nn.Linear, labels: Tensor) -> Tensor:
    return nn.functional.cross_entropy(head(hidden), labels)


def drop_in_loss(hidden: Tensor, head: nn.Linear, labels: Tensor) -> Tensor:
    return fastlik.torch.cross_entropy(head(hidden), labels)


def fused_loss(hidden: Tensor, head: nn.Linear, labels: Tensor) -> Tensor:
    return fastlik.torch.linear_cross_entropy(hidden, head.weight, labels, linear_bias=head.bias)


LOSSES = {
    "PyTorch cross_entropy": pytorch_loss,
    "fastlik cross_entropy": drop_in_loss,
    "fastlik linear_cross_entropy": fused_loss,
}


class Run(NamedTuple):
    perplexity: float
    scoring_seconds: float
    losses: list[float]
    step_seconds: float
    peak_bytes: int


def run(loss_name: str, options: argparse.Namespace) -> Run:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    model.eval()  # no dropout, so that the runs can be compared

    # With no file, the text is the Python language reference, which ships with Python.
    text = options.text.read_text(encoding="utf-8") if options.text else "".join(topics.values())
    tokens = torch.tensor(tokenizer(text).input_ids)
    shape = (1 + options.steps, options.batch, options.length + 1)
    if len(tokens) < math.prod(shape):
        sys.exit(f"the text has {len(tokens)} tokens, and these options need {math.prod(shape)}")
    holdout, *batches = tokens[: math.prod(shape)].view(shape)

    def next_token_loss(batch: Tensor) -> Tensor:
        hidden = model.base_model(batch[:, :-1], use_cache=False).last_hidden_state
        head = model.get_output_embeddings()
        return LOSSES[loss_name](hidden.flatten(0, 1), head, batch[:, 1:].flatten())

    with torch.no_grad():
        next_token_loss(holdout[:1, :2])  # loads the weights and the libraries, off the clock
        start = time.perf_counter()
        perplexity = math.exp(next_token_loss(holdout).item())
    scoring_seconds = time.perf_counter() - start

    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    losses, start = [], time.perf_counter()
    for batch in batches:
        optimizer.zero_grad()
        loss = next_token_loss(batch)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    step_seconds = (time.perf_counter() - start) / options.steps

    unit = 1 if sys.platform == "darwin" else 1024
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return Run(perplexity, scoring_seconds, losses, step_seconds, peak_bytes)


def main() -> None:
    parser = argparse.ArgumentParser("python -m examples.language_model", description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--text", type=Path, help="a UTF-8 file to score and train on")
    parser.add_argument("--batch", type=int, default=4, help="sequences in a step")
    parser.add_argument("--length", type=int, default=256, help="tokens in a sequence")
    parser.add_argument("--steps", type=int, default=3)
    options = parser.parse_args()
    if min(options.batch, options.length, options.steps) < 1:
        parser.error("--batch, --length and --steps must be at least 1")

    print(f"{'Loss':<28}  Perplexity  Scoring    Step  Peak memory  Training losses")
    spawn = multiprocessing.get_context("spawn")
    for name in LOSSES:
        with ProcessPoolExecutor(1, spawn) as process:
            result = process.submit(run, name, options).result()
        print(
            f"{name:<28}  {result.perplexity:10.5f}  {result.scoring_seconds:5.2f} s"
            f"  {result.step_seconds:4.2f} s  {result.peak_bytes / 1e9:8.2f} GB ",
            *(f"{loss:.5f}" for loss in result.losses),
            flush=True,
        )


if __name__ == "__main__":
    main()
