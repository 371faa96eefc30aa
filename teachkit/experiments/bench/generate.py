"""Times `generate` for each token, stock and sparsified, with random weights and a cache of random keys.

The prompt is in the cache already, so prefill is left out.
"""

import gc
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch import Tensor

from teachkit import checks, optional, sas
from teachkit.experiments import records
from teachkit.experiments.bench import rows, timing
from teachkit.experiments.bench.rows import SpeedRow
from teachkit.sas.traffic import QWEN3_4B, SMOLLM2, Shape

SEVERAL_BUDGETS = (512, 2048, 4096)
TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 0.4}  # in bfloat16, rounding can swap a block that nearly ties
OTHER_SIZES: dict[str, dict[str, Any]] = {  # what a config needs besides a Shape
    SMOLLM2.name: {"model_type": "llama", "hidden_size": 576, "intermediate_size": 1536, "vocab_size": 49152},
    QWEN3_4B.name: {"model_type": "qwen3", "hidden_size": 2560, "intermediate_size": 9728, "vocab_size": 151936},
}


@dataclass(frozen=True)
class Case:
    context: int
    batch: int = 1
    budgets_tokens: Sequence[int] = (2048,)


@dataclass(frozen=True)
class Method:
    """How tokens are generated and timed."""

    cache: str  # "dynamic" or "static"
    tokens: int
    rounds: int  # stock and sparse take turns, so that a change in the machine's pace falls on both
    is_compiled: bool = False  # by Transformers, which compiles the decode step of a static cache


CPU_CASES = (Case(512), Case(2048), Case(8192, 1, SEVERAL_BUDGETS), Case(32768), Case(8192, 4, SEVERAL_BUDGETS))
GPU_CASES = (Case(65536), Case(262144))  # few, since each is compiled twice
DYNAMIC = Method("dynamic", tokens=12, rounds=3)
COMPILED = Method("static", tokens=32, rounds=1, is_compiled=True)


def bench_generate(
    contexts: Sequence[int] | None = None, device: str = "cpu", results: Path | None = None
) -> records.Stored:
    """SmolLM2 with a dynamic cache on a CPU, and Qwen3-4B with a compiled step on a GPU: the usual way for each."""
    method = DYNAMIC if device == "cpu" else COMPILED
    usual_cases = CPU_CASES if device == "cpu" else GPU_CASES
    cases = [Case(context) for context in contexts] if contexts else usual_cases
    return time_cases("bench-generate", cases, method, device, results)


def bench_compiled(context: int | None = None, device: str = "cpu", results: Path | None = None) -> records.Stored:
    """The compiled step on any device. The context is 8K."""
    return time_cases("bench-compiled", [Case(context or 8192)], COMPILED, device, results)


def time_cases(name: str, cases: Sequence[Case], method: Method, device: str, results: Path | None) -> records.Stored:
    checks.device(device)
    optional.require("transformers")
    import transformers

    shape = shape_for(device)
    checks.at_least(2, context=min(case.context for case in cases))
    require_room(shape, max(case.context * case.batch for case in cases), device)
    model = random_model(shape, device)
    measured = (row for case in cases for row in time_case(model, shape, case, method))
    settings = {"dtype": timing.dtype_name(device), "transformers": transformers.__version__, "cache": method.cache}
    return rows.collect(name, settings, measured, device, results)


def shape_for(device: str) -> Shape:
    return SMOLLM2 if device == "cpu" else QWEN3_4B


def require_room(shape: Shape, tokens: int, device: str) -> None:
    copies = 5 if device == "cpu" else 2.3  # keys, values and working space; a dynamic cache is copied as it grows
    numbers = shape.parameters + copies * shape.layers * shape.kv_heads * shape.dim * tokens
    checks.memory(numbers * timing.dtype_for(device).itemsize, device, f"context={tokens}", idle=True)


def random_model(shape: Shape, device: str) -> Any:
    import transformers

    config = transformers.AutoConfig.for_model(
        **OTHER_SIZES[shape.name],
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        head_dim=shape.dim,
        num_key_value_heads=shape.kv_heads,
        tie_word_embeddings=True,
        max_position_embeddings=2**20,
        eos_token_id=None,
    )
    with torch.device(device):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=timing.dtype_for(device)).eval()


@dataclass(frozen=True)
class Generation:
    """What one call of `generate` measured."""

    gaps: list[float]  # between its tokens, in milliseconds
    # The second layer's values in the first decode step, which show what the first layer's attention gave.
    # Logits cannot be compared: one block that rounding swaps changes what every later layer selects.
    output: Tensor


class Clock:
    """A logits processor that notes the time of each token."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def __call__(self, tokens: Tensor, logits: Tensor) -> Tensor:
        torch.get_device_module(logits.device).synchronize(logits.device)
        self.times.append(time.perf_counter())
        return logits

    def gaps(self) -> list[float]:
        return [1000 * (after - before) for before, after in pairwise(self.times)]


def generate(model: Any, keys: Tensor, cache_kind: str, tokens: int, **options: Any) -> Generation:
    """Generates from a cache that holds `keys` as every layer's keys and values."""
    import transformers

    batch, _, cached, _ = keys.shape
    is_static = cache_kind == "static"
    cache = transformers.StaticCache(model.config, cached + 1 + tokens) if is_static else transformers.DynamicCache()
    for layer in range(model.config.num_hidden_layers):
        cache.update(keys, keys, layer)
    prompt = torch.ones(batch, cached + 1, dtype=torch.long, device=keys.device)
    clock = Clock()
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # 5.9 has no other name for the cache
        model.generate(
            prompt,
            attention_mask=prompt,
            max_new_tokens=tokens,
            do_sample=False,
            logits_processor=[clock],
            past_key_values=cache,
            **options,
        )
    output = cache.layers[1].values[:, :, cached + 1].clone()  # after the prompt's last token, which is read densely
    del cache
    if is_static:
        torch.compiler.reset()  # a compiled step keeps its cache alive
        gc.collect()
    return Generation(clock.gaps(), output)


def compilation(method: Method) -> dict[str, Any]:
    """The options of `generate` that turn its compilation on or off."""
    import transformers

    if not method.is_compiled:
        return {"disable_compile": True}
    config = transformers.CompileConfig()
    config._compile_all_devices = True  # left to itself, Transformers does not compile on a CPU
    return {"compile_config": config}


@torch.no_grad()
def time_case(model: Any, shape: Shape, case: Case, method: Method) -> Iterator[SpeedRow]:
    keys = torch.randn(case.batch, shape.kv_heads, case.context - 1, shape.dim, device=model.device, dtype=model.dtype)
    dense: list[float] = []
    sparse: dict[int, list[float]] = {budget_tokens: [] for budget_tokens in case.budgets_tokens}
    differences: dict[int, float] = {}
    dense_uncompiled = None
    if method.is_compiled:  # compilation can also slow stock Transformers down
        dense_uncompiled = round(median(generate(model, keys, method.cache, tokens=8, disable_compile=True).gaps), 2)
    for _ in range(method.rounds):
        dense += generate(model, keys, method.cache, method.tokens, **compilation(method)).gaps
        handle = sas.sparsify(model, shape.block_size)
        handle.mode = "decode"
        for budget_tokens in case.budgets_tokens:
            handle.top_k = budget_tokens // shape.block_size
            timed = generate(model, keys, method.cache, method.tokens, **compilation(method))
            sparse[budget_tokens] += timed.gaps
            if budget_tokens not in differences:
                with handle.using(backend="reference"):
                    reference = generate(model, keys, method.cache, tokens=2, disable_compile=True)
                tolerance = TOLERANCES[model.dtype]
                differences[budget_tokens] = timing.require_agreement(timed.output, reference.output, tolerance)
        handle.remove()
    for budget_tokens, gaps in sparse.items():
        yield SpeedRow(
            shape=shape.name,
            batch=case.batch,
            context=case.context,
            budget_tokens=budget_tokens,
            dense=round(median(dense), 2),
            ours=round(median(gaps), 2),
            dense_uncompiled=dense_uncompiled,
            difference=differences[budget_tokens],
        )
