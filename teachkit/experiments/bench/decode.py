"""Times one layer's decode step: dense, the plain PyTorch gather, and ours, whole and stage by stage."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from teachkit import checks, sas
from teachkit.backends import sas_decode
from teachkit.experiments import records
from teachkit.experiments.bench import rows, timing
from teachkit.experiments.bench.rows import DecodeRow
from teachkit.sas import decode
from teachkit.sas.traffic import QWEN3_4B, SMOLLM2, Shape

BUDGETS_TOKENS = (512, 1024, 2048, 4096)
SHAPES = (QWEN3_4B, SMOLLM2)
BATCHES = (1, 8)  # as in the paper
SHORTEST = 8192
LONGEST = 512 * 1024
GATE_QUERIES = 64  # that take turns


def bench_decode(
    longest: int = LONGEST,
    budgets_tokens: Sequence[int] = BUDGETS_TOKENS,
    seconds: float = 0.1,
    device: str = "cpu",
    backend: str = "auto",
    results: Path | None = None,
) -> records.Stored:
    """Contexts double from 8K tokens while a batch of them has `longest` tokens at most."""
    checks.at_least(SHORTEST, longest=longest)
    checks.device(device)
    for budget_tokens in budgets_tokens:
        checks.at_least(QWEN3_4B.block_size, budget_tokens=budget_tokens)
    contexts = [SHORTEST << doublings for doublings in range((longest // SHORTEST).bit_length())]
    tokens = contexts[-1]

    def measured() -> Iterator[DecodeRow]:
        for shape in SHAPES:
            needed = 2 * shape.kv_heads * tokens * shape.dim * timing.dtype_for(device).itemsize
            checks.memory(needed, device, f"longest={longest}", idle=True)
            keys = random_pool(shape, tokens, device, seed=0)
            values = random_pool(shape, tokens, device, seed=1)
            for batch in BATCHES:
                for context in (each for each in contexts if batch * each <= tokens):
                    inputs = Inputs(keys, values, shape, batch, context)
                    yield from time_context(inputs, budgets_tokens, seconds, backend)

    settings = {"shapes": [asdict(shape) for shape in SHAPES], "dtype": timing.dtype_name(device), "backend": backend}
    return rows.collect("bench-decode", settings, measured(), device, results)


def random_pool(shape: Shape, tokens: int, device: str, seed: int) -> Tensor:
    """Random vectors, [tokens * kv_heads, dim]. They repeat, since drawing them all would take seconds."""
    drawn = torch.randn(SHORTEST * shape.kv_heads, shape.dim, generator=torch.Generator().manual_seed(seed))
    return drawn.to(device, timing.dtype_for(device)).repeat(tokens // SHORTEST, 1)


class Inputs:
    """A step's inputs. Each call takes other keys and summaries, as a next layer would, so no cache holds them."""

    def __init__(self, keys: Tensor, values: Tensor, shape: Shape, batch: int, context: int) -> None:
        self.shape = shape
        self.batch = batch
        self.context = context
        self.history = (context - 1) // shape.block_size
        self.k = keys.view(-1, batch, shape.kv_heads, context, shape.dim)
        self.v = values.view(self.k.shape)
        vectors = batch * shape.kv_heads * self.history  # in one set of summaries
        self.summaries = keys[: len(keys) // vectors * vectors].view(-1, batch, shape.kv_heads, self.history, shape.dim)
        random = torch.Generator().manual_seed(2)
        self.q = torch.randn(batch, shape.heads, 1, shape.dim, generator=random).to(keys)
        self.gate_queries = torch.randn(GATE_QUERIES, batch, shape.kv_heads, shape.dim, generator=random).to(keys)

    def attending(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """q, k and v."""
        return self.q, self.k[count % len(self.k)], self.v[count % len(self.v)]

    def scoring(self, count: int) -> tuple[Tensor, Tensor]:
        """The gate query and the summaries."""
        return self.gate_queries[count % GATE_QUERIES], self.summaries[count % len(self.summaries)]


def plain_step(
    q: Tensor, k: Tensor, v: Tensor, gate_query: Tensor, summaries: Tensor, top_k: int, room: Tensor
) -> Tensor:
    """The peer: the fewest PyTorch calls that do it, for a context of whole blocks, with no checks or rule for ties.

    It gathers K and V into `room`, [2, blocks read, block_size, dim]. Fresh pages would cost more than the step.
    """
    batch, kv_heads, history, dim = summaries.shape
    block_size = room.shape[2]
    scores = (gate_query[:, :, None] @ summaries.mT)[:, :, 0]
    blocks = pad(scores.topk(top_k).indices, (0, 1), value=history)  # with the query's own
    first = torch.arange(0, batch * kv_heads * (history + 1), history + 1, device=q.device)  # of each KV head
    chosen = (blocks + first.view(batch, kv_heads, 1)).flatten()
    torch.index_select(k.view(-1, block_size, dim), 0, chosen, out=room[0])
    torch.index_select(v.view(-1, block_size, dim), 0, chosen, out=room[1])
    return decode.dense_decode(q, *room.view(2, batch, kv_heads, -1, dim))


@torch.no_grad()
def time_context(inputs: Inputs, budgets_tokens: Sequence[int], seconds: float, backend: str) -> Iterator[DecodeRow]:
    shape = inputs.shape
    device = inputs.q.device
    stages = decode.stages_of(sas_decode.package(backend, inputs.q))
    scores = [stages.score(gate_query, inputs.summaries[0]) for gate_query in inputs.gate_queries]
    extents = torch.tensor([[0, inputs.context]] * inputs.batch, device=device)

    def timed(call: timing.Call) -> float:
        return timing.measure_as_served(call, seconds, device.type)

    dense = timed(lambda count: decode.dense_decode(*inputs.attending(count)))
    if inputs.q.is_cuda:  # where SDPA's other form may be the faster
        dense = min(dense, timed(lambda count: scaled_dot_product_attention(*inputs.attending(count), enable_gqa=True)))
    score = timed(lambda count: stages.score(*inputs.scoring(count)))

    def time_top_k(top_k: int) -> DecodeRow:
        def select(count: int) -> Tensor:
            return stages.select(scores[count % GATE_QUERIES], extents, shape.block_size, top_k)

        blocks = [select(count) for count in range(GATE_QUERIES)]
        chosen = min(top_k, inputs.history)
        room = inputs.k.new_empty(2, inputs.batch * shape.kv_heads * (chosen + 1), shape.block_size, shape.dim)

        def ours(count: int) -> Tensor:
            tensors = (*inputs.attending(count), *inputs.scoring(count))
            return sas.decode_attention(*tensors, shape.block_size, top_k, backend)

        def plain(count: int) -> Tensor:
            return plain_step(*inputs.attending(count), *inputs.scoring(count), chosen, room)

        def attend(count: int) -> Tensor:
            return stages.attend(*inputs.attending(count), blocks[count % GATE_QUERIES], extents, shape.block_size)

        reference = decode.ReferenceStages().attend(*inputs.attending(0), blocks[0], extents, shape.block_size)
        timing.require_agreement(attend(0), reference)
        if not inputs.q.is_cuda:  # in bfloat16 the peer rounds its scores, and so picks other blocks
            timing.require_agreement(ours(0), plain(0))
        sizes = (inputs.batch, inputs.context, top_k * shape.block_size)
        return DecodeRow(shape.name, *sizes, dense, timed(plain), timed(ours), score, timed(select), timed(attend))

    for budget_tokens in budgets_tokens:
        yield time_top_k(budget_tokens // shape.block_size)
