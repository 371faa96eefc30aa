"""Times one layer's attention in training, forward and backward: gated and sparse, against dense."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from textwrap import shorten
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from teachkit import checks, sas
from teachkit.experiments import records
from teachkit.experiments.bench import rows, timing
from teachkit.experiments.bench.rows import SpeedRow
from teachkit.sas.ablations import as_mask
from teachkit.sas.gates import gated_blocks, select
from teachkit.sas.traffic import QWEN3_4B, SMOLLM2, Shape

Attention = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]  # of q, k, v and the scores


class Inputs(NamedTuple):
    q: Tensor
    k: Tensor
    v: Tensor
    scores: Tensor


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


def draw_inputs(shape: Shape, context: int, device: str, seed: int) -> Inputs:
    blocks = -(-context // shape.block_size)
    random = torch.Generator().manual_seed(seed)

    def draw(heads: int, width: int) -> Tensor:
        values = torch.randn(1, heads, context, width, generator=random)
        return values.to(device, timing.dtype_for(device)).requires_grad_()

    return Inputs(
        q=draw(shape.heads, shape.dim),
        k=draw(shape.kv_heads, shape.dim),
        v=draw(shape.kv_heads, shape.dim),
        scores=draw(shape.kv_heads, blocks),
    )


def time_shape(shape: Shape, context: int, device: str, seconds: float) -> SpeedRow:
    block_size = shape.block_size
    top_k = min(32, context // block_size // 8)
    numbers = context * (14 * shape.heads * shape.dim + 10 * shape.kv_heads * context // block_size)  # in one pass
    checks.memory(4 * numbers, device, f"context={context}", idle=True)
    turns = [draw_inputs(shape, context, device, seed) for seed in range(2)]
    q, k, v, scores = turns[0]

    def timed(attention: Attention) -> float:
        def step(count: int) -> None:
            inputs = turns[count % 2]
            torch.autograd.grad(attention(*inputs), inputs, grad_outputs=q, allow_unused=True)

        return timing.measure(step, seconds, device).milliseconds

    backend = "cpu" if device == "cpu" else "triton"
    ours = partial(sas.gated_attention, block_size=block_size, top_k=top_k, backend=backend)
    last = slice(-block_size, None)  # the queries on which outputs are compared
    with torch.no_grad():
        reference = ours(q[:, :, last], k, v, scores[:, :, last], backend="reference")
        difference = timing.require_agreement(ours(q, k, v, scores)[:, :, last], reference)
    dense = fastest_dense(timed, device)
    row = SpeedRow(shape.name, 1, context, top_k * block_size, dense, timed(ours), difference=difference)
    if device == "cpu":
        return row  # FlexAttention has no backward pass there
    return with_flex(row, turns, timed, reference, block_size)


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


def with_flex(
    row: SpeedRow, turns: list[Inputs], timed: Callable[[Attention], float], reference: Tensor, block_size: int
) -> SpeedRow:
    """The row with FlexAttention's time, or with the reason why it has none."""
    try:
        heads = turns[0].q.shape[1]
        by_scores = {id(each.scores): flex(each.scores, heads, block_size, row.budget_tokens) for each in turns}

        def attention(q: Tensor, k: Tensor, v: Tensor, scores: Tensor) -> Tensor:
            return by_scores[id(scores)](q, k, v, scores)

        timing.require_agreement(attention(*turns[0])[:, :, -block_size:].detach(), reference)
        return replace(row, flex=timed(attention))
    except Exception as error:  # a compiler can fail in any way
        return replace(row, flex_failure=f"{type(error).__name__}: {shorten(str(error), 200)}")


def flex(scores: Tensor, heads: int, block_size: int, budget_tokens: int) -> Attention:
    """FlexAttention on the same selection. Its mask is built here, outside the timing."""
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    make_mask = torch.compile(create_block_mask) if scores.is_cuda else create_block_mask
    attend: Callable[..., Tensor] = torch.compile(flex_attention) if scores.is_cuda else flex_attention
    _, kv_heads, time, _ = scores.shape
    group = heads // kv_heads
    history = torch.arange(time, device=scores.device) // block_size
    blocks = select(scores, history, budget_tokens // block_size)
    chosen = as_mask(blocks, history, scores.detach()).bool()

    def is_read(row: Tensor, head: Tensor, query: Tensor, token: Tensor) -> Tensor:
        return chosen[row, head // group, query, token // block_size] & (token <= query)

    mask = make_mask(is_read, 1, heads, time, time, scores.device)

    def attention(q: Tensor, k: Tensor, v: Tensor, scores: Tensor) -> Tensor:
        log_gates = sas.log_gates(scores, gated_blocks(scores, history))

        def add_gate(logit: Tensor, row: Tensor, head: Tensor, query: Tensor, token: Tensor) -> Tensor:
            return logit + log_gates[row, head // group, query, token // block_size]

        return attend(q, k, v, add_gate, mask, enable_gqa=True)

    return attention
