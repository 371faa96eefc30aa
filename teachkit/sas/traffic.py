"""How many bytes one decode step must move. At these batch sizes that bounds its speed."""

from dataclasses import dataclass

from teachkit import checks


@dataclass(frozen=True)
class Shape:
    """A model's sizes. The defaults are Qwen3-4B's, in bfloat16."""

    name: str = "Qwen3-4B"
    parameters: float = 4.02e9
    layers: int = 36
    heads: int = 32
    kv_heads: int = 8
    dim: int = 128
    block_size: int = 64
    value_bytes: int = 2


QWEN3_4B = Shape()
SMOLLM2 = Shape("SmolLM2-135M", 135e6, layers=30, heads=9, kv_heads=3, dim=64)


def bytes_per_step(context: int, batch: int, budget_tokens: int | None, shape: Shape = QWEN3_4B) -> dict[str, float]:
    """The bytes read, by kind. The weights are read once for the whole batch. With no `budget_tokens`, it is dense."""
    checks.at_least(1, context=context, batch=batch)
    checks.at_least(1, budget_tokens=budget_tokens, or_none=True)
    vector = batch * shape.layers * shape.kv_heads * shape.dim * shape.value_bytes  # one for each layer, head and row
    tokens = context if budget_tokens is None else min(context, budget_tokens + shape.block_size)
    summaries = 0 if budget_tokens is None else (context - 1) // shape.block_size
    return {
        "weights": shape.parameters * shape.value_bytes,
        "K and V": 2 * tokens * vector,
        "summaries": summaries * vector,
    }


def ideal_speed_up(context: int, batch: int, budget_tokens: int, shape: Shape = QWEN3_4B) -> float:
    """How many times fewer bytes a sparse step moves than a dense one."""
    dense = bytes_per_step(context, batch, None, shape)
    sparse = bytes_per_step(context, batch, budget_tokens, shape)
    return sum(dense.values()) / sum(sparse.values())
