"""Times one layer's attention in training, forward and backward: gated and sparse, against dense."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from teachkit import checks, sas
from teachkit.experiments import records
from teachkit.experiments.bench import timing
from teachkit.sas.ablations import as_mask
from teachkit.sas.gates import gated_blocks, select
from teachkit.sas.traffic import QWEN3_4B, SMOLLM2, Shape

Attention = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]


def bench_attention(
    context: int | None = None, device: str = "cpu", shapes: Sequence[Shape] = (QWEN3_4B, SMOLLM2), seconds: float = 1
) -> records.Stored:
    """The budget is an eighth of the context, or 32 blocks if that is less. The default is 8K, or 32K on a GPU."""
    checks.device(device)
    checks.at_least(512, context=context, or_none=True)
    context, dtype = context or (8192 if device == "cpu" else 32768), timing.dtype_for(device)
    rows = [time_shape(shape, context, device, seconds) for shape in shapes]
    return records.make("bench-attention", {"dtype": str(dtype).removeprefix("torch.")}, rows, device)


def time_shape(shape: Shape, context: int, device: str, seconds: float) -> dict[str, float | str]:
    size, random = shape.block_size, torch.Generator().manual_seed(0)
    top_k, blocks = min(32, context // size // 8), -(-context // size)
    numbers = context * (14 * shape.heads * shape.dim + 10 * shape.kv_heads * blocks)
    checks.memory(4 * numbers, device, f"context={context}", idle=True)

    def draw(heads: int, last: int) -> Tensor:
        values = torch.randn(1, heads, context, last, generator=random)
        return values.to(device, timing.dtype_for(device)).requires_grad_()

    sizes = [(shape.heads, shape.dim), *[(shape.kv_heads, shape.dim)] * 2, (shape.kv_heads, blocks)]  # q, k, v, scores
    inputs = [[draw(*each) for each in sizes] for _ in range(2)]

    def timed(attention: Attention) -> float:
        def step(i: int) -> None:
            out = attention(*inputs[i % 2])
            torch.autograd.grad(out, inputs[i % 2], inputs[0][0], allow_unused=True)

        return timing.milliseconds(step, seconds, device)

    ours = partial(sas.gated_attention, block_size=size, top_k=top_k, backend="cpu" if device == "cpu" else "triton")
    row = {
        "shape": shape.name,
        "batch": 1,
        "context": context,
        "budget": top_k * size,
        "ours": timed(ours),
        "dense": fastest_dense(timed, device),
    }
    with torch.no_grad():
        q, k, v, scores = inputs[0]
        out = ours(q, k, v, scores)[:, :, -size:]
        timing.require_agreement(out, ours(q[:, :, -size:], k, v, scores[:, :, -size:], backend="reference"))
    if device != "cpu":  # FlexAttention has no backward pass on a CPU
        flexes = {id(each[3]): flex(each[3], size, top_k) for each in inputs}
        timing.require_agreement(out, flexes[id(scores)](q, k, v, scores)[:, :, -size:].detach())
        row["flex"] = timed(lambda q, k, v, scores: flexes[id(scores)](q, k, v, scores))
    return row  # type: ignore[return-value]


def fastest_dense(timed: Callable[[Attention], float], device: str) -> float:
    times = []
    for backend in [SDPBackend.FLASH_ATTENTION] + [SDPBackend.CUDNN_ATTENTION] * (device != "cpu"):
        with sdpa_kernel(backend), suppress(RuntimeError):  # not every card has every backend
            times.append(
                timed(lambda q, k, v, _: scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True))
            )
    return min(times)


def flex(scores: Tensor, block_size: int, top_k: int) -> Attention:
    """FlexAttention on the same selection. Its mask is built once, outside the timing."""
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    prepare: Callable[..., Callable[..., Tensor]] = torch.compile if scores.is_cuda else lambda function: function
    _, kv_heads, time, _ = scores.shape
    history = torch.arange(time, device=scores.device) // block_size
    chosen, masks = as_mask(select(scores, history, top_k), history, scores.detach()).bool(), {}

    def attention(q: Tensor, k: Tensor, v: Tensor, scores: Tensor) -> Tensor:
        group, gates = q.shape[1] // kv_heads, sas.log_gates(scores, gated_blocks(scores, history))
        if group not in masks:
            masks[group] = prepare(create_block_mask)(
                lambda b, h, i, j: chosen[b, h // group, i, j // block_size] & (j <= i),
                1,
                q.shape[1],
                time,
                time,
                q.device,
            )
        return prepare(flex_attention)(
            q, k, v, lambda z, b, h, i, j: z + gates[b, h // group, i, j // block_size], masks[group], enable_gqa=True
        )

    return attention
