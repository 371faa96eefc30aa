"""Times a whole model's reading of a prompt, stock and sparsified, with random weights."""

from collections.abc import Iterator
from pathlib import Path

import torch

from teachkit import checks, optional, sas
from teachkit.experiments import records
from teachkit.experiments.bench import generate, rows, timing
from teachkit.experiments.bench.rows import SpeedRow


def bench_prefill(
    context: int | None = None, device: str = "cpu", results: Path | None = None, seconds: float = 1
) -> records.Stored:
    """The time to `generate`'s first token. A query reads an eighth of the context, or 32 blocks if that is less.

    The context is 4K, or 32K on a GPU. The kernels are those of `bench_attention`, which checks their output.
    """
    checks.device(device)
    optional.require("transformers")
    shape = generate.shape_for(device)
    checks.at_least(8 * shape.block_size, context=context, or_none=True)
    tokens = context or (4096 if device == "cpu" else 32768)
    top_k = min(32, tokens // shape.block_size // 8)
    generate.require_room(shape, tokens, device)
    model = generate.random_model(shape, device)
    prompt = torch.randint(model.config.vocab_size, (1, tokens), generator=torch.Generator().manual_seed(0)).to(device)

    def first_token(_: int) -> None:
        model.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=1, do_sample=False)

    def measured() -> Iterator[SpeedRow]:
        dense = timing.measure(first_token, seconds, device).milliseconds
        sas.sparsify(model, shape.block_size, top_k).mode = "sparse"
        ours = timing.measure(first_token, seconds, device).milliseconds
        yield SpeedRow(shape.name, 1, tokens, top_k * shape.block_size, dense, ours)

    return rows.collect("bench-prefill", {"dtype": timing.dtype_name(device)}, measured(), device, results)
