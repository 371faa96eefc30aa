"""Times a whole model's decode step, with random weights and a cache of random keys. Prefill is left out."""

import time
import warnings
from collections.abc import Sequence
from functools import partial
from statistics import median
from typing import Any

import torch
from torch import Tensor

from teachkit import checks, sas
from teachkit.experiments import records
from teachkit.experiments.bench import timing
from teachkit.experiments.sas import backbones
from teachkit.sas import decode
from teachkit.sas.selector import inverse, rotate
from teachkit.sas.traffic import QWEN3_4B, SMOLLM2, Shape

BUDGET, BUDGETS, TOKENS, ROUNDS = 2048, (512, 2048, 4096), 12, 3
Case = tuple[int, int, Sequence[int]]  # context, batch, budgets
CPU_CASES: list[Case] = [
    (512, 1, [BUDGET]),
    (2048, 1, [BUDGET]),
    (8192, 1, BUDGETS),
    (32768, 1, [BUDGET]),
    (8192, 4, BUDGETS),
]
GPU_CASES: list[Case] = [(65536, 1, BUDGETS), (262144, 1, [BUDGET]), (65536, 4, BUDGETS)]
Times = dict[int | None, float]  # milliseconds by budget; None is dense
REST = {  # of each model's config
    SMOLLM2.name: {"model_type": "llama", "hidden_size": 576, "intermediate_size": 1536, "vocab_size": 49152},
    QWEN3_4B.name: {"model_type": "qwen3", "hidden_size": 2560, "intermediate_size": 9728, "vocab_size": 151936},
}


def bench_generate(contexts: Sequence[int] | None = None, device: str = "cpu") -> records.Stored:
    """On a CPU, SmolLM2 through `generate`. On a GPU, Qwen3-4B under a CUDA graph, without which launches hide all."""
    checks.device(device)
    shape, dtype = SMOLLM2 if device == "cpu" else QWEN3_4B, timing.dtype_for(device)
    usual = CPU_CASES if device == "cpu" else GPU_CASES
    cases: list[Case] = [(context, 1, [BUDGET]) for context in contexts] if contexts else usual
    checks.at_least(2, context=min(case[0] for case in cases))
    tokens = max(context * batch for context, batch, _ in cases)
    numbers = shape.parameters + (5 if device == "cpu" else 2.1) * shape.layers * shape.kv_heads * shape.dim * tokens
    checks.memory(numbers * dtype.itemsize, device, f"context={tokens}", idle=True)
    model, measure = random_model(shape, device), through_generate if device == "cpu" else under_a_graph
    rows = []
    for context, batch, budgets in cases:
        times = measure(model, shape, context, batch, budgets)
        common = {"shape": shape.name, "context": context, "batch": batch, "dense": times[None]}
        rows += [common | {"budget": budget, "ours": times[budget]} for budget in budgets]
    settings = {"dtype": str(dtype).removeprefix("torch."), "transformers": backbones.transformers().__version__}
    return records.make("bench-generate", settings, rows, device)


def random_model(shape: Shape, device: str) -> Any:
    transformers = backbones.transformers()
    config = transformers.AutoConfig.for_model(
        **REST[shape.name],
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


@torch.no_grad()
def through_generate(model: Any, shape: Shape, context: int, batch: int, budgets: Sequence[int]) -> Times:
    """Stock and sparse take turns, so that a change in the machine's pace falls on both."""
    keys = torch.randn(batch, shape.kv_heads, context - 1, shape.dim)
    prompt = torch.ones(batch, context, dtype=torch.long)

    def gaps() -> list[float]:
        cache, times = backbones.transformers().DynamicCache(), []
        for layer in range(shape.layers):
            cache.update(keys, keys, layer)
        clock = [lambda _, scores: times.append(time.perf_counter()) or scores]  # type: ignore[func-returns-value]
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # 5.9 has no other name for the cache
            model.generate(
                prompt, attention_mask=prompt, max_new_tokens=TOKENS, logits_processor=clock, past_key_values=cache
            )
        return torch.tensor(times, dtype=torch.float64).diff().tolist()

    found: dict[int | None, list[float]] = {budget: [] for budget in (None, *budgets)}
    for _ in range(ROUNDS):
        found[None] += gaps()
        handle = sas.sparsify(model, shape.block_size)
        for budget in budgets:
            with handle.using(mode="decode", top_k=budget // shape.block_size):
                found[budget] += gaps()
        handle.remove()
    return {name: round(1000 * median(values), 2) for name, values in found.items()}


@torch.no_grad()
def under_a_graph(model: Any, shape: Shape, context: int, batch: int, budgets: Sequence[int]) -> Times:
    """A graph needs fixed buffers, so the cache is ours, and its newest token is written over at each step."""
    size, device = shape.block_size, model.device
    k, v = (
        torch.randn(shape.layers, batch, shape.kv_heads, context, shape.dim, device=device, dtype=model.dtype)
        for _ in "kv"
    )
    summaries = k[:, :, :, : (context - 1) // size].clone()
    gate = sas.AttnGate(shape.heads, shape.kv_heads, shape.dim, size).to(device, model.dtype)
    position = torch.tensor([[context - 1]] * batch, device=device)
    extents = torch.tensor([[0, context]] * batch, device=device)
    rotary, stages = model.base_model.rotary_emb(k, position), decode.stages_for("auto", k)
    back, history = inverse(rotary), position // size
    gate_query = torch.compile(lambda q: gate.query(rotate(q, back), rotary)[:, :, 0], disable=not k.is_cuda)

    def sparse(top_k: int, q: Tensor, layer: int) -> Tensor:
        blocks = stages.select(stages.score(gate_query(q), summaries[layer]), history, top_k)
        return stages.attend(q, k[layer], v[layer], blocks, extents, size)

    methods: dict[Any, Any] = {
        **{budget: partial(sparse, budget // size) for budget in budgets},
        "folded": lambda q, layer: decode.dense_decode(q, k[layer], v[layer]),
        "grouped": lambda q, layer: torch.nn.functional.scaled_dot_product_attention(
            q, k[layer], v[layer], enable_gqa=True
        ),
    }
    times = {}
    for name, method in methods.items():

        def attention(
            module: Any, q: Tensor, key: Tensor, value: Tensor, *_: Any, method: Any = method, **__: Any
        ) -> Any:
            k[module.layer_idx, :, :, -1:], v[module.layer_idx, :, :, -1:] = key, value
            return method(q, module.layer_idx).transpose(1, 2), None

        backbones.transformers().AttentionInterface.register("teachkit_bench", attention)
        model.set_attn_implementation("teachkit_bench")
        times[name] = timing.milliseconds(
            lambda _: model(position * 0, position_ids=position, use_cache=False), 0, device.type, graph=True
        )
    return {None: min(times.pop("folded"), times.pop("grouped")), **times}
