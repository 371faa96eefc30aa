"""Times a whole model, stock and sparsified: `generate` for each token, and its reading of a prompt."""

import gc
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import torch
from torch import Tensor

from teachkit import checks, sas
from teachkit.experiments import records
from teachkit.experiments.bench import rows, timing
from teachkit.experiments.bench.rows import SpeedRow
from teachkit.experiments.sas import backbones
from teachkit.sas.hf import backbone
from teachkit.sas.traffic import QWEN3_4B, SMOLLM2, Shape

BLOCK_SIZE = 64
TOP_K = 32
TOKENS = 12  # in one call of `generate`
ROUNDS = 2  # stock and sparse take turns, so that a change in the machine's pace falls on both
CPU_CASES = ((2048, 1), (8192, 1), (32768, 1), (8192, 8))  # context, batch
GPU_CASES = ((65536, 1), (262144, 1))  # few, since each is compiled twice
TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 0.4}  # in bfloat16, rounding can swap a block that nearly ties
OTHER_SIZES: dict[str, dict[str, Any]] = {  # what a config needs besides a Shape
    SMOLLM2.name: {"model_type": "llama", "hidden_size": 576, "intermediate_size": 1536, "vocab_size": 49152},
    QWEN3_4B.name: {"model_type": "qwen3", "hidden_size": 2560, "intermediate_size": 9728, "vocab_size": 151936},
}


class Way(NamedTuple):
    """How `generate` is run."""

    is_static: bool  # the cache
    is_compiled: bool = False


PLAIN = (Way(is_static=False), Way(is_static=True))
COMPILED = (Way(is_static=True), Way(is_static=True, is_compiled=True))


class Stopwatch:
    """Times `generate` for each token, in each way. The prompt is in the cache already, as random keys."""

    def __init__(self, context: int, batch: int = 1, ways: Sequence[Way] = PLAIN) -> None:
        self.context = context
        self.batch = batch
        self.ways = ways
        self.gaps: dict[tuple[str, Way], list[float]] = defaultdict(list)  # between tokens, in seconds

    def time(self, label: str, model: Any) -> Tensor:
        """Returns the second layer's values in the first decode step, which show what the first layer's attention gave.

        Logits cannot be compared: one block that rounding swaps changes what every later layer selects.
        """
        for way in self.ways:
            times, values = self.generate(model, way)
            self.gaps[label, way] += [after - before for before, after in pairwise(times)]
        return values

    def fastest(self, label: str) -> float:
        """The milliseconds for a token, in the way that suits this model best."""
        return round(1000 * min(median(self.gaps[label, way]) for way in self.ways), 2)

    @torch.no_grad()
    def generate(self, model: Any, way: Way, tokens: int = TOKENS) -> tuple[list[float], Tensor]:
        transformers = backbones.transformers()
        shape = backbone.shape(model.config.to_dict())
        random = torch.Generator(model.device).manual_seed(0)
        keys = torch.empty(self.batch, shape["kv_heads"], self.context - 1, shape["dim"], device=model.device)
        keys = keys.normal_(generator=random).to(model.dtype)
        cache = transformers.DynamicCache(config=model.config)
        if way.is_static:
            cache = transformers.StaticCache(model.config, self.context + tokens)
        for layer in range(shape["layers"]):
            cache.update(keys, keys, layer)
        options: dict[str, Any] = {"max_new_tokens": tokens, "min_new_tokens": tokens}
        options["disable_compile"] = not way.is_compiled
        if way.is_compiled:
            options["compile_config"] = transformers.CompileConfig()
            options["compile_config"]._compile_all_devices = True  # Transformers would not compile on a CPU
        times = []

        def note_time(_: Tensor, logits: Tensor) -> Tensor:
            torch.get_device_module(logits.device).synchronize(logits.device)
            times.append(time.perf_counter())
            return logits

        prompt = torch.ones(self.batch, self.context, dtype=torch.long, device=model.device)
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # 5.9 has no other name for the cache
            options |= {"past_key_values": cache, "logits_processor": [note_time], "pad_token_id": 0}
            model.generate(prompt, attention_mask=prompt, do_sample=False, **options)
        values = cache.layers[1 % shape["layers"]].values[:, :, self.context : self.context + 1].clone()
        del cache, options
        if way.is_compiled:
            torch.compiler.reset()  # a compiled step keeps its cache alive
            gc.collect()
        return times, values


def bench_generate(
    contexts: Sequence[int] | None = None,
    device: str = "cpu",
    results: Path | None = None,
    model: str | None = None,
    compiled: bool = False,
) -> records.Stored:
    """Without a `model`, random weights in SmolLM2's shape, or in Qwen3-4B's on a GPU. A GPU always tries compiling."""
    cases = [(context, 1) for context in contexts] if contexts else CPU_CASES if device == "cpu" else GPU_CASES
    checks.at_least(2, context=min(context for context, _ in cases))
    name, loaded = model_to_time(model, max(context * batch for context, batch in cases), device)
    ways = COMPILED if compiled or device != "cpu" else PLAIN
    measured = (time_case(name, loaded, Stopwatch(*case, ways), is_checked=not model) for case in cases)
    settings = {"dtype": timing.dtype_name(device), "transformers": backbones.transformers().__version__}
    title = "bench-compiled" if compiled else "bench-generate"
    return rows.collect(title, settings | {"cache": "the fastest"}, measured, device, results)


def time_case(name: str, model: Any, stopwatch: Stopwatch, is_checked: bool = True) -> SpeedRow:
    difference = None
    for _ in range(ROUNDS if stopwatch.ways == PLAIN else 1):
        stopwatch.time("dense", model)
        handle = sas.sparsify(model, BLOCK_SIZE, TOP_K)
        handle.mode = "decode"
        ours = stopwatch.time("ours", model)
        if is_checked:
            handle.backend = "reference"
            _, reference = stopwatch.generate(model, stopwatch.ways[0], tokens=2)
            difference = timing.require_agreement(ours, reference, TOLERANCES[model.dtype])
        handle.remove()
    sizes = (stopwatch.batch, stopwatch.context, TOP_K * BLOCK_SIZE)
    return SpeedRow(name, *sizes, stopwatch.fastest("dense"), stopwatch.fastest("ours"), difference=difference)


def bench_prefill(
    context: int | None = None, device: str = "cpu", results: Path | None = None, seconds: float = 1
) -> records.Stored:
    """The time to `generate`'s first token. A query reads an eighth of the context, or 32 blocks if that is less.

    The context is 4K, or 32K on a GPU. The kernels are those of `bench_attention`, which checks their output.
    """
    checks.at_least(8 * BLOCK_SIZE, context=context, or_none=True)
    tokens = context or (4096 if device == "cpu" else 32768)
    top_k = min(TOP_K, tokens // BLOCK_SIZE // 8)
    name, model = model_to_time(None, tokens, device)
    prompt = torch.randint(model.config.vocab_size, (1, tokens), generator=torch.Generator().manual_seed(0)).to(device)

    def first_token(_: int) -> None:
        model.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=1, do_sample=False)

    def measured() -> Iterator[SpeedRow]:
        dense = timing.measure(first_token, seconds, device).milliseconds
        sas.sparsify(model, BLOCK_SIZE, top_k).mode = "sparse"
        ours = timing.measure(first_token, seconds, device).milliseconds
        yield SpeedRow(name, 1, tokens, top_k * BLOCK_SIZE, dense, ours)

    return rows.collect("bench-prefill", {"dtype": timing.dtype_name(device)}, measured(), device, results)


def model_to_time(name: str | None, tokens: int, device: str) -> tuple[str, Any]:
    """A model and its name, if there is room for it and for a cache of this many tokens."""
    checks.device(device)
    usual = SMOLLM2 if device == "cpu" else QWEN3_4B
    config = backbones.load_config(name) if name else config_of(usual)
    shape = backbone.shape(config.to_dict())
    copies = 5 if device == "cpu" else 2.3  # keys, values and working space; a dynamic cache is copied as it grows
    numbers = backbones.count_parameters(config) + copies * shape["layers"] * shape["kv_heads"] * shape["dim"] * tokens
    dtype = timing.dtype_for(device)
    checks.memory(numbers * dtype.itemsize, device, f"context={tokens}", idle=True)
    if name:
        return name, backbones.load_model(name, timing.dtype_name(device), device)
    with torch.device(device):
        return usual.name, backbones.transformers().AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def config_of(shape: Shape) -> Any:
    return backbones.transformers().AutoConfig.for_model(
        **OTHER_SIZES[shape.name],
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        head_dim=shape.dim,
        num_key_value_heads=shape.kv_heads,
        tie_word_embeddings=True,
        max_position_embeddings=2**20,
        eos_token_id=None,
    )
