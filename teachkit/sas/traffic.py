"""How many bytes one decode step must move. At these batch sizes that bounds its speed."""

from dataclasses import dataclass

from teachkit import checks


@dataclass(frozen=True)
class Shape:
    """The defaults are Qwen3-4B's, in bfloat16."""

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


def bytes_per_step(context: int, batch: int, budget: int | None, shape: Shape = QWEN3_4B) -> dict[str, float]:
    """The weights are read once for the whole batch. A `budget` in tokens makes attention sparse; None is dense."""
    checks.at_least(1, context=context, batch=batch)
    checks.at_least(1, budget=budget, or_none=True)
    vector = batch * shape.layers * shape.kv_heads * shape.dim * shape.value_bytes  # one for each layer, head and row
    tokens = context if budget is None else min(context, budget + shape.block_size)
    summaries = 0 if budget is None else (context - 1) // shape.block_size
    return {
        "weights": shape.parameters * shape.value_bytes,
        "K and V": 2 * tokens * vector,
        "summaries": summaries * vector,
    }


def ideal_speed_up(context: int, batch: int, budget: int, shape: Shape = QWEN3_4B) -> float:
    dense, sparse = (sum(bytes_per_step(context, batch, each, shape).values()) for each in (None, budget))
    return dense / sparse
