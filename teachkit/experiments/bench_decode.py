"""Times one layer's decode step on the CPU: dense against sparse, and the sparse step stage by stage."""

from collections.abc import Sequence

import psutil
import torch
from torch import Tensor

from teachkit import checks
from teachkit.experiments import records
from teachkit.experiments.timing import milliseconds
from teachkit.sas.decode import attend_to_blocks, dense_decode
from teachkit.sas.gates import top_blocks
from teachkit.sas.selector import score_blocks
from teachkit.sas.traffic import QWEN3_4B as SHAPE

BUDGETS = (512, 1024, 2048, 4096)
SHORTEST, ROTATION = 8192, 64


def bench_decode(longest: int = 128 * 1024, budgets: Sequence[int] = BUDGETS, seconds: float = 0.06) -> records.Record:
    """Contexts double from 8K tokens up to `longest`. K and V take 8 KB for each token of that."""
    checks.at_least(SHORTEST, longest=longest)
    for budget in budgets:
        checks.at_least(SHAPE.block_size, budget=budget)
    contexts = [SHORTEST << doublings for doublings in range((longest // SHORTEST).bit_length())]
    needed, free = 2 * SHAPE.kv_heads * contexts[-1] * SHAPE.dim * 4, psutil.virtual_memory().available
    if needed > 0.8 * free:
        raise ValueError(f"longest={longest} needs {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB is free: lower it")

    random = torch.Generator().manual_seed(0)
    pattern = torch.randn(1, SHAPE.kv_heads, SHORTEST, SHAPE.dim, generator=random)
    k, v = (pattern.repeat(1, 1, contexts[-1] // SHORTEST, 1) for _ in "kv")
    rows = [row for context in contexts for row in time_context(k, v, context, budgets, seconds, random)]
    settings = {name: getattr(SHAPE, name) for name in ("heads", "kv_heads", "dim", "block_size")} | {
        "dtype": "float32"
    }
    return records.make("bench-decode", settings, rows)


def time_context(
    k: Tensor, v: Tensor, context: int, budgets: Sequence[int], seconds: float, random: torch.Generator
) -> list[dict[str, float]]:
    """Each call takes the next stretch of k and v, as the next layer would: a real step finds nothing in the cache."""
    history = (context - 1) // SHAPE.block_size
    caches = list(zip(k.split(context, 2), v.split(context, 2), strict=True))
    summaries = k.view(-1, SHAPE.dim)[: k.numel() // SHAPE.dim // (SHAPE.kv_heads * history) * SHAPE.kv_heads * history]
    summaries = summaries.view(-1, 1, SHAPE.kv_heads, history, SHAPE.dim)  # any numbers will do, so these are k's
    q = torch.randn(1, SHAPE.heads, 1, SHAPE.dim, generator=random)
    scores = torch.randn(ROTATION, 1, SHAPE.kv_heads, history, generator=random)
    dense = milliseconds(lambda i: dense_decode(q, *caches[i % len(caches)]), seconds)
    score = milliseconds(lambda i: score_blocks(q[:, : SHAPE.kv_heads], summaries[i % len(summaries)]), seconds)

    def time_budget(budget: int) -> dict[str, float]:
        top_k = budget // SHAPE.block_size
        blocks = top_blocks(scores, top_k)
        select = milliseconds(lambda i: top_blocks(scores[i % ROTATION], top_k), seconds / 4)
        attend = milliseconds(
            lambda i: attend_to_blocks(q, *caches[i % len(caches)], blocks[i % ROTATION], SHAPE.block_size), seconds
        )
        return {"context": context, "budget": budget, "dense": dense, "score": score, "top_k": select, "attend": attend}

    return [time_budget(budget) for budget in budgets]
