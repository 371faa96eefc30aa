"""Times one layer's attention in training, forward and backward: gated and sparse, against dense."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from teachkit import checks, sas
from teachkit.experiments import records
from teachkit.experiments.bench import rows, timing
from teachkit.experiments.bench.rows import SpeedRow
from teachkit.sas.traffic import QWEN3_4B, SMOLLM2, Shape

Attention = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]  # of q, k, v and the scores


def bench_attention(
    context: int | None = None,
    device: str = "cpu",
    shapes: Sequence[Shape] = (QWEN3_4B, SMOLLM2),
    seconds: float = 1,
    results: Path | None = None,
) -> records.Stored:
    """A query reads an eighth of the context, or 32 blocks if that is less. The context is 8K, or 32K on a GPU."""
    checks.device(device)
    checks.at_least(512, context=context, or_none=True)
    tokens = context or (8192 if device == "cpu" else 32768)

    measured = (time_shape(shape, tokens, device, seconds) for shape in shapes)
    return rows.collect("bench-attention", {"dtype": timing.dtype_name(device)}, measured, device, results)


def draw_inputs(shape: Shape, context: int, device: str, seed: int) -> list[Tensor]:
    """q, k, v and the scores."""
    blocks = -(-context // shape.block_size)
    random = torch.Generator(device).manual_seed(seed)

    def draw(heads: int, width: int) -> Tensor:
        values = torch.randn(1, heads, context, width, generator=random, device=device, dtype=timing.dtype_for(device))
        return values.requires_grad_()

    q = draw(shape.heads, shape.dim)
    k = draw(shape.kv_heads, shape.dim)
    v = draw(shape.kv_heads, shape.dim)
    return [q, k, v, draw(shape.kv_heads, blocks)]


def time_shape(shape: Shape, context: int, device: str, seconds: float) -> SpeedRow:
    top_k = min(32, context // shape.block_size // 8)
    numbers = context * (14 * shape.heads * shape.dim + 10 * shape.kv_heads * context // shape.block_size)
    checks.memory(4 * numbers, device, f"context={context}", idle=True)  # what one pass holds
    turns = [draw_inputs(shape, context, device, seed) for seed in range(2)]
    gated = partial(sas.gated_attention, block_size=shape.block_size, top_k=top_k)
    ours = partial(gated, backend="cpu" if device == "cpu" else "triton")

    q, k, v, scores = turns[0]
    last = slice(-shape.block_size, None)
    with torch.no_grad():
        reference = gated(q[:, :, last], k, v, scores[:, :, last], backend="reference")
    difference = timing.require_agreement(ours(q, k, v, scores).detach()[:, :, last], reference)

    def timed(attention: Attention) -> float:
        def step(count: int) -> None:
            inputs = turns[count % 2]
            torch.autograd.grad(attention(*inputs), inputs, grad_outputs=q, allow_unused=True)

        return timing.measure(step, seconds, device)

    dense = fastest_dense(timed, device)
    return SpeedRow(shape.name, 1, context, top_k * shape.block_size, dense, timed(ours), difference=difference)


def fastest_dense(timed: Callable[[Attention], float], device: str) -> float:
    def dense(q: Tensor, k: Tensor, v: Tensor, scores: Tensor) -> Tensor:
        return scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

    backends = [SDPBackend.FLASH_ATTENTION]
    if device != "cpu":
        backends.append(SDPBackend.CUDNN_ATTENTION)
    times = []
    for backend in backends:
        with sdpa_kernel(backend), suppress(RuntimeError):  # not every card has every backend
            times.append(timed(dense))
    return min(times) if times else timed(dense)
