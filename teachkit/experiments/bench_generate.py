"""Times a whole model's decode step, with random weights and a cache of random keys. Prefill is left out."""

import time
from collections.abc import Sequence
from statistics import median
from typing import Any

import torch
from torch import Tensor

from teachkit import checks, sas
from teachkit.experiments import backbones, records, timing
from teachkit.sas import backbone, decode
from teachkit.sas.selector import inverse, rotate
from teachkit.sas.traffic import QWEN3_4B, SMOLLM2, Shape

TOP_K, TOKENS, ROUNDS = 32, 24, 3
REST = {  # of each model's config
    SMOLLM2.name: {"model_type": "llama", "hidden_size": 576, "intermediate_size": 1536, "vocab_size": 49152},
    QWEN3_4B.name: {"model_type": "qwen3", "hidden_size": 2560, "intermediate_size": 9728, "vocab_size": 151936},
}


def bench_generate(contexts: Sequence[int] | None = None, device: str = "cpu") -> records.Record:
    """On a CPU, SmolLM2 through `generate`. On a GPU, Qwen3-4B under a CUDA graph, without which launches hide all."""
    checks.device(device)
    shape, dtype = SMOLLM2 if device == "cpu" else QWEN3_4B, timing.dtype_for(device)
    contexts = contexts or ((512, 2048, 4096, 8192, 32768) if device == "cpu" else (65536, 262144))
    checks.at_least(2, context=min(contexts))
    numbers = shape.parameters + (2 if device != "cpu" else 5) * shape.layers * shape.kv_heads * shape.dim * max(contexts)
    timing.require_memory(numbers * dtype.itemsize, device, f"context={max(contexts)}")
    model, measure = random_model(shape, device), through_generate if device == "cpu" else under_a_graph
    rows = [{"shape": shape.name, "context": context, **measure(model, shape, context)} for context in contexts]
    settings = {"budget": TOP_K * shape.block_size, "dtype": str(dtype).removeprefix("torch.")}
    return records.make("bench-generate", settings | {"transformers": backbones.transformers().__version__}, rows, device)


def random_model(shape: Shape, device: str) -> Any:
    transformers = backbones.transformers()
    config = transformers.AutoConfig.for_model(
        **REST[shape.name], num_hidden_layers=shape.layers, num_attention_heads=shape.heads, head_dim=shape.dim,
        num_key_value_heads=shape.kv_heads, tie_word_embeddings=True, max_position_embeddings=2**20, eos_token_id=None,
    )  # fmt: skip
    with torch.device(device):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=timing.dtype_for(device)).eval()


@torch.no_grad()
def through_generate(model: Any, shape: Shape, context: int) -> dict[str, float]:
    """Stock and sparse take turns, so that a change in the machine's pace falls on both."""
    keys, prompt = torch.randn(1, shape.kv_heads, context - 1, shape.dim), torch.ones(1, context, dtype=torch.long)

    def gaps() -> list[float]:
        cache, times = backbones.transformers().DynamicCache(), []
        for layer in range(shape.layers):
            cache.update(keys, keys, layer)
        clock = [lambda _, scores: times.append(time.perf_counter()) or scores]  # type: ignore[func-returns-value]
        model.generate(prompt, attention_mask=prompt, max_new_tokens=TOKENS, logits_processor=clock, past_key_values=cache)
        return torch.tensor(times, dtype=torch.float64).diff().tolist()

    found: dict[str, list[float]] = {"dense": [], "ours": []}
    for _ in range(ROUNDS):
        found["dense"] += gaps()
        handle = sas.sparsify(model, shape.block_size, TOP_K)
        handle.mode = "decode"
        found["ours"] += gaps()
        handle.remove()
    return {name: round(1000 * median(values), 2) for name, values in found.items()}


@torch.no_grad()
def under_a_graph(model: Any, shape: Shape, context: int) -> dict[str, float]:
    """A graph needs fixed buffers, so the cache is ours, and its newest token is written over at each step."""
    size, device = shape.block_size, model.device
    k, v = (torch.randn(shape.layers, 1, shape.kv_heads, context, shape.dim, device=device, dtype=model.dtype) for _ in "kv")
    summaries = k[:, :, :, : (context - 1) // size].clone()
    gate = sas.AttnGate(shape.heads, shape.kv_heads, shape.dim, size).to(device, model.dtype)
    position, extents = torch.tensor([[context - 1]], device=device), torch.tensor([[0, context]], device=device)
    rotary, stages = backbone.rope(model, position), decode.stages_for("auto", k)
    back, history = inverse(rotary), position // size
    gate_query = torch.compile(lambda q: gate.query(rotate(q, back), rotary)[:, :, 0], disable=not k.is_cuda)

    def sparse(q: Tensor, layer: int) -> Tensor:
        blocks = stages.select(stages.score(gate_query(q), summaries[layer]), history, TOP_K)
        return stages.attend(q, k[layer], v[layer], blocks, extents, size)

    methods = {
        "ours": sparse,
        "folded": lambda q, layer: decode.dense_decode(q, k[layer], v[layer]),
        "grouped": lambda q, layer: torch.nn.functional.scaled_dot_product_attention(q, k[layer], v[layer], enable_gqa=True),
    }
    times = {}
    for name, method in methods.items():

        def attention(module: Any, q: Tensor, key: Tensor, value: Tensor, *_: Any, method: Any = method, **__: Any) -> Any:
            k[module.layer_idx, :, :, -1:], v[module.layer_idx, :, :, -1:] = key, value
            return method(q, module.layer_idx).transpose(1, 2), None

        backbones.transformers().AttentionInterface.register("teachkit_bench", attention)
        model.set_attn_implementation("teachkit_bench")
        times[name] = timing.milliseconds(lambda _: model(position * 0, position_ids=position, use_cache=False), 0, device.type, graph=True)
    return {"dense": min(times["folded"], times["grouped"]), "ours": times["ours"]}
