"""The language-model example runs. Nothing here depends on a speed."""

import pytest

from tests.test_bench import run_module

from .losses import torch


def test_the_example_gives_the_same_numbers_with_each_loss(tmp_path):
    transformers = pytest.importorskip("transformers")
    tokenizer = transformers.ByT5Tokenizer()  # of bytes, so nothing is downloaded
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "initializer_range": 0.5}
    config = transformers.GPT2Config(
        vocab_size=len(tokenizer), bos_token_id=1, eos_token_id=1, **sizes
    )
    for part in (tokenizer, transformers.GPT2LMHeadModel(config)):
        part.save_pretrained(tmp_path)
    (tmp_path / "text").write_text("the quick brown fox " * 20)

    paths = "--model", tmp_path, "--text", tmp_path / "text"
    _, *lines = run_module("examples.language_model --length 16", *paths).splitlines()
    # The perplexity and the three training losses.
    numbers = torch.tensor([[float(line.split()[i]) for i in (2, -3, -2, -1)] for line in lines])
    torch.testing.assert_close(numbers, numbers[0].expand(3, 4), rtol=1e-5, atol=0)
