"""GPT-2 with its feed-forward weights pruned and swapped for sparse layers. Needs `transformers`.

The logits are checked against the dense model with the same weights set to 0. Nothing is trained
after pruning, so the text that such a model writes is poor.
"""

import argparse
import copy
import statistics
import sys
import time
from typing import Any

import torch
import transformers

import sparsa
import sparsa.torch

TOLERANCE = 1e-4  # of the largest logit


def generated_model() -> Any:
    """A small GPT-2 with random weights."""
    sizes: dict[str, Any] = {"vocab_size": 1000, "n_embd": 256, "n_layer": 2, "n_head": 4}
    return transformers.GPT2LMHeadModel(
        transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    )


def prune(model: Any, sparsity: float) -> Any:
    """Set the small feed-forward weights of `model` to 0, and return a copy with sparse layers."""
    sparse = copy.deepcopy(model)
    for block, twin in zip(model.transformer.h, sparse.transformer.h, strict=True):
        for name in ("c_fc", "c_proj"):
            layer = getattr(block.mlp, name)  # its weight is (in_features, out_features)
            weight = sparsa.nn.prune_magnitude(layer.weight.T, sparsity)
            layer.weight.copy_(weight.to_dense().T)
            setattr(twin.mlp, name, sparsa.torch.Linear.from_weight(weight, layer.bias))
    return sparse


def milliseconds(module: torch.nn.Module, x: torch.Tensor, repeats: int) -> float:
    """The median time of `module(x)`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        module(x)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


@torch.no_grad()
def main() -> None:
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model", nargs="?", help="a GPT-2 by its folder or name, such as distilbert/distilgpt2"
    )
    parser.add_argument("--sparsity", type=float, default=0.9)
    parser.add_argument("--tokens", type=int, default=128, help="how many random ones to run on")
    parser.add_argument("--repeats", type=int, default=5, help="how often to time each model")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("time each model at least once")
    torch.manual_seed(0)
    try:
        load: Any = transformers.AutoModelForCausalLM.from_pretrained
        dense = (
            load(options.model, dtype="float32") if options.model else generated_model()
        ).eval()
        if dense.config.model_type != "gpt2":
            raise ValueError(f"{options.model} is a {dense.config.model_type}, not a GPT-2")
        if not 1 <= options.tokens <= dense.config.n_positions:
            raise ValueError(f"the model takes from 1 to {dense.config.n_positions} tokens")
        sparse = prune(dense, options.sparsity)
    except (OSError, ValueError) as error:
        sys.exit(f"pruned_gpt2: {error}")

    tokens = torch.randint(dense.config.vocab_size, (1, options.tokens))
    hidden = torch.randn(1, options.tokens, dense.config.n_embd)
    expected, logits = dense(tokens).logits, sparse(tokens).logits
    for name, model in ("Masked dense", dense), ("Sparse", sparse):
        whole = milliseconds(model, tokens, options.repeats)
        part = sum(
            milliseconds(block.mlp, hidden, options.repeats) for block in model.transformer.h
        )
        print(
            f"{name}: {model.num_parameters():,} parameters, {whole:.1f} ms for "
            f"{options.tokens} tokens; the feed-forward layers alone take {part:.1f} ms"
        )
    error_size = (logits - expected).abs().max() / expected.abs().max()
    if not error_size <= TOLERANCE:
        sys.exit(f"pruned_gpt2: the logits differ by {error_size:.1e} of the largest")
    print(
        f"The result matches the masked dense model's logits, to {error_size:.1e} of the largest."
    )


if __name__ == "__main__":
    main()
