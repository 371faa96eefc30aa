"""Times one layer's attention in training, forward and backward: gated and sparse, against dense."""

from collections.abc import Callable, Iterator, Sequence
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

    def measured() -> Iterator[SpeedRow]:
        found = []
        for shape in shapes:
            found.append(against_dense(Problem(shape, tokens, device, seconds)))
            yield found[-1]
        if device != "cpu":  # FlexAttention has no backward pass there. It comes last, as it is slow to compile.
            for shape, row in zip(shapes, found, strict=True):
                yield with_flex(row, Problem(shape, tokens, device, seconds))

    return rows.collect("bench-attention", {"dtype": timing.dtype_name(device)}, measured(), device, results)


def draw_inputs(shape: Shape, context: int, device: str, seed: int) -> Inputs:
    blocks = -(-context // shape.block_size)
    random = torch.Generator(device).manual_seed(seed)

    def draw(heads: int, width: int) -> Tensor:
        values = torch.randn(1, heads, context, width, generator=random, device=device, dtype=timing.dtype_for(device))
        return values.requires_grad_()

    return Inputs(
        q=draw(shape.heads, shape.dim),
        k=draw(shape.kv_heads, shape.dim),
        v=draw(shape.kv_heads, shape.dim),
        scores=draw(shape.kv_heads, blocks),
    )


class Problem:
    """Two sets of inputs that take turns, and the reference's output for the first set's last block of queries."""

    def __init__(self, shape: Shape, context: int, device: str, seconds: float) -> None:
        self.shape = shape
        self.context = context
        self.device = device
        self.seconds = seconds
        self.top_k = min(32, context // shape.block_size // 8)
        numbers = context * (14 * shape.heads * shape.dim + 10 * shape.kv_heads * context // shape.block_size)
        checks.memory(4 * numbers, device, f"context={context}", idle=True)  # what one pass holds
        self.turns = [draw_inputs(shape, context, device, seed) for seed in range(2)]
        q, k, v, scores = self.turns[0]
        last = slice(-shape.block_size, None)
        with torch.no_grad():
            self.reference = self.gated("reference")(q[:, :, last], k, v, scores[:, :, last])

    def gated(self, backend: str) -> Attention:
        return partial(sas.gated_attention, block_size=self.shape.block_size, top_k=self.top_k, backend=backend)

    def difference(self, attention: Attention) -> float:
        """From the reference's output. A large one is refused."""
        out = attention(*self.turns[0]).detach()
        return timing.require_agreement(out[:, :, -self.shape.block_size :], self.reference)

    def timed(self, attention: Attention) -> float:
        def step(count: int) -> None:
            inputs = self.turns[count % 2]
            torch.autograd.grad(attention(*inputs), inputs, grad_outputs=self.turns[0].q, allow_unused=True)

        return timing.measure(step, self.seconds, self.device).milliseconds


def against_dense(problem: Problem) -> SpeedRow:
    ours = problem.gated("cpu" if problem.device == "cpu" else "triton")
    return SpeedRow(
        shape=problem.shape.name,
        batch=1,
        context=problem.context,
        budget_tokens=problem.top_k * problem.shape.block_size,
        difference=problem.difference(ours),
        dense=fastest_dense(problem.timed, problem.device),
        ours=problem.timed(ours),
    )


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


def with_flex(row: SpeedRow, problem: Problem) -> SpeedRow:
    """The row with FlexAttention's time, or with the reason why it has none."""
    try:
        sizes = (problem.shape.heads, problem.shape.block_size, row.budget_tokens)
        by_scores = {id(each.scores): flex(each.scores, *sizes) for each in problem.turns}

        def attention(q: Tensor, k: Tensor, v: Tensor, scores: Tensor) -> Tensor:
            return by_scores[id(scores)](q, k, v, scores)

        problem.difference(attention)
        return replace(row, flex=problem.timed(attention))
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
