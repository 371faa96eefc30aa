"""Times one layer's decode step: dense, the plain PyTorch gather, and ours, whole and stage by stage."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from teachkit import checks, sas
from teachkit.experiments import records
from teachkit.experiments.bench import timing
from teachkit.sas import decode
from teachkit.sas.traffic import QWEN3_4B, SMOLLM2, Shape

BUDGETS = (512, 1024, 2048, 4096)
SHORTEST, ROTATION = 8192, 64


def bench_decode(
    longest: int = 64 * 1024,
    budgets: Sequence[int] = BUDGETS,
    seconds: float = 0.04,
    device: str = "cpu",
    backend: str = "auto",
    shapes: Sequence[Shape] = (QWEN3_4B,),
    batches: Sequence[int] = (1,),
) -> records.Stored:
    """Contexts double from 8K tokens while a batch of them has `longest` tokens at most."""
    checks.at_least(SHORTEST, longest=longest)
    checks.device(device)
    for budget in budgets:
        checks.at_least(QWEN3_4B.block_size, budget=budget)
    tokens, dtype, rows = SHORTEST << (longest // SHORTEST).bit_length() - 1, timing.dtype_for(device), []
    for shape in shapes:
        checks.memory(2 * shape.kv_heads * tokens * shape.dim * dtype.itemsize, device, f"longest={longest}", idle=True)
        random = torch.Generator().manual_seed(0)
        short = torch.randn(2, SHORTEST * shape.kv_heads, shape.dim, generator=random).to(device, dtype)
        k, v = (each.repeat(tokens // SHORTEST, 1) for each in short)
        for batch in batches:
            for context in (SHORTEST << doublings for doublings in range((tokens // batch // SHORTEST).bit_length())):
                rows += time_context(k, v, shape, batch, context, budgets, seconds, backend, random)
    settings = {
        "shapes": [asdict(shape) for shape in shapes],
        "dtype": str(dtype).removeprefix("torch."),
        "backend": backend,
    }
    return records.make("bench-decode", settings, rows, device)


def in_full(longest: int = 512 * 1024, device: str = "cpu") -> records.Stored:
    """Both shapes, and a batch of 8 as in the paper."""
    return bench_decode(longest, seconds=0.1, device=device, shapes=(QWEN3_4B, SMOLLM2), batches=(1, 8))


def plain_step(
    q: Tensor, k: Tensor, v: Tensor, gate_query: Tensor, summaries: Tensor, block_size: int, top_k: int, room: Tensor
) -> Tensor:
    """The peer: the fewest PyTorch calls that do it, for a context of whole blocks, with no checks or rule for ties.

    It gathers K and V into `room`, [2, blocks read, block_size, dim]. Fresh pages would cost more than the step.
    """
    batch, kv_heads, history, dim = summaries.shape
    blocks = (gate_query[:, :, None] @ summaries.mT)[:, :, 0].topk(top_k).indices
    first = torch.arange(0, batch * kv_heads * (history + 1), history + 1, device=q.device).view(batch, kv_heads, 1)
    chosen = (torch.nn.functional.pad(blocks, (0, 1), value=history) + first).flatten()
    for source, target in zip((k, v), room, strict=True):
        torch.index_select(source.view(-1, block_size, dim), 0, chosen, out=target)
    return decode.dense_decode(q, *room.view(2, batch, kv_heads, -1, dim))


@torch.no_grad()
def time_context(
    keys: Tensor,
    values: Tensor,
    shape: Shape,
    batch: int,
    context: int,
    budgets: Sequence[int],
    seconds: float,
    backend: str,
    random: torch.Generator,
) -> list[dict[str, float | str]]:
    """Each call takes other keys, summaries and blocks, as the next layer would, so the CPU's cache holds none."""
    size, history, device = shape.block_size, (context - 1) // shape.block_size, keys.device
    k, v = (each.view(-1, batch, shape.kv_heads, context, shape.dim) for each in (keys, values))
    count = len(keys) // (batch * shape.kv_heads * history)
    summaries = keys[: count * batch * shape.kv_heads * history].view(count, batch, shape.kv_heads, history, shape.dim)
    q = torch.randn(batch, shape.heads, 1, shape.dim, generator=random).to(keys)
    gate_queries = torch.randn(ROTATION, batch, shape.kv_heads, shape.dim, generator=random).to(keys)
    stages = decode.stages_for(backend, q)
    scores = [stages.score(each, summaries[0]) for each in gate_queries]
    extents = torch.tensor([[0, context]] * batch, device=device)
    histories = torch.full([batch, 1], history, device=device)

    def timed(call: Callable[[int], object], share: float = 1) -> float:
        return timing.milliseconds(call, seconds * share, device.type, graph=True)

    def inputs(i: int) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        return q, k[i % len(k)], v[i % len(k)], gate_queries[i % ROTATION], summaries[i % count]

    dense = [decode.dense_decode] + [partial(scaled_dot_product_attention, enable_gqa=True)] * q.is_cuda
    common = {"shape": shape.name, "batch": batch, "context": context}
    common["dense"] = min(timed(lambda i, each=each: each(*inputs(i)[:3])) for each in dense)  # type: ignore[misc]
    common["score"] = timed(lambda i: stages.score(*inputs(i)[3:]))

    def time_budget(top_k: int) -> dict[str, float]:
        blocks = [stages.select(each, histories, top_k) for each in scores]
        ours = partial(sas.decode_attention, block_size=size, top_k=top_k, backend=backend)
        room = keys.new_empty(2, batch * shape.kv_heads * (min(top_k, history) + 1), size, shape.dim)
        plain = partial(plain_step, block_size=size, top_k=min(top_k, history), room=room)
        given = (*inputs(0)[:3], blocks[0], extents, size)
        timing.require_agreement(stages.attend(*given), decode.ReferenceStages().attend(*given))
        if not q.is_cuda:  # in bfloat16 the peer rounds its scores, and so picks other blocks
            timing.require_agreement(ours(*inputs(0)), plain(*inputs(0)))
        return {
            "budget": top_k * size,
            "top_k": timed(lambda i: stages.select(scores[i % ROTATION], histories, top_k), 1 / 4),
            "attend": timed(lambda i: stages.attend(*inputs(i)[:3], blocks[i % ROTATION], extents, size)),
            "step": timed(lambda i: ours(*inputs(i))),
            "plain": timed(lambda i: plain(*inputs(i))),
        }

    return [common | time_budget(budget // size) for budget in budgets]  # type: ignore[misc]
