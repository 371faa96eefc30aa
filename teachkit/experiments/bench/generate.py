"""Times a whole model, stock and sparsified: `generate` for each token, and its reading of a prompt."""

import gc
import time
import warnings
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch import Tensor

from teachkit import checks, sas
from teachkit.experiments import records
from teachkit.experiments.bench import rows, timing
from teachkit.experiments.bench.rows import SpeedRow
from teachkit.experiments.sas import backbones
from teachkit.experiments.sas.studies import SHIPPED_DENSE_LAYERS, SHIPPED_TOP_K
from teachkit.sas.hf import backbone
from teachkit.sas.traffic import QWEN3_4B, SMOLLM2, Shape

AS_IN_THE_PAPER: dict[str, Any] = {"block_size": 64, "top_k": 32}
AS_SHIPPED: dict[str, Any] = {
    "block_size": 16,
    "top_k": SHIPPED_TOP_K,
    "pinned": True,
    "dense_layers": SHIPPED_DENSE_LAYERS,
}
PLAIN = ("dynamic", "static")  # the ways to run `generate`, by their cache
COMPILED = ("static", "compiled")  # which has a static cache too
TOKENS = 12  # in one call of `generate`
ROUNDS = 2  # stock and sparse take turns, so that a change in the machine's pace falls on both
CPU_CASES = ((2048, 1), (8192, 1), (32768, 1), (8192, 8))  # context, batch
GPU_CASES = ((65536, 1), (262144, 1))  # few, since each is compiled twice
TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 0.4}  # in bfloat16, rounding can swap a block that nearly ties
OTHER_SIZES: dict[str, dict[str, Any]] = {  # what a config needs besides a Shape
    SMOLLM2.name: {"model_type": "llama", "hidden_size": 576, "intermediate_size": 1536, "vocab_size": 49152},
    QWEN3_4B.name: {"model_type": "qwen3", "hidden_size": 2560, "intermediate_size": 9728, "vocab_size": 151936},
}


class Stopwatch:
    """Times `generate` for each token, in each way. The prompt is in the cache already, as random keys."""

    def __init__(self, context: int, batch: int = 1, ways: Sequence[str] = PLAIN) -> None:
        self.context = context
        self.batch = batch
        self.ways = ways
        self.gaps: dict[tuple[str, str], list[float]] = defaultdict(list)  # between tokens, in seconds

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
    def generate(self, model: Any, way: str, tokens: int = TOKENS) -> tuple[list[float], Tensor]:
        transformers = backbones.transformers()
        shape = backbone.shape(model.config.to_dict())
        random = torch.Generator(model.device).manual_seed(0)
        keys = torch.empty(self.batch, shape["kv_heads"], self.context - 1, shape["dim"], device=model.device)
        keys = keys.normal_(generator=random).to(model.dtype)
        cache = transformers.DynamicCache(config=model.config)
        if way != "dynamic":
            cache = transformers.StaticCache(model.config, self.context + tokens)
        for layer in range(shape["layers"]):
            cache.update(keys, keys, layer)
        options: dict[str, Any] = {"max_new_tokens": tokens, "min_new_tokens": tokens}
        options["disable_compile"] = way != "compiled"
        if way == "compiled":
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
        if way == "compiled":
            torch.compiler.reset()  # a compiled step keeps its cache alive
            gc.collect()
        return times, values


def bench_generate(
    contexts: Sequence[int] | None = None,
    device: str = "cpu",
    results: Path | None = None,
    model: str | None = None,
    compiled: bool = False,
    precision: str | None = None,
) -> records.Stored:
    """The time for each token after the first. A GPU always tries compiling."""
    cases = [(context, 1) for context in contexts] if contexts else CPU_CASES if device == "cpu" else GPU_CASES
    checks.at_least(2, context=min(context for context, _ in cases))
    subject = Subject(model, max(context * batch for context, batch in cases), device, precision)
    ways = COMPILED if compiled or device != "cpu" else PLAIN
    measured = (subject.time_tokens(Stopwatch(*case, ways), is_checked=not model) for case in cases)
    title = "bench-compiled" if compiled else "bench-generate"
    return rows.collect(title, subject.settings | {"cache": "the fastest"}, measured, device, results)


def bench_prefill(
    context: int | None = None, device: str = "cpu", results: Path | None = None, precision: str | None = None
) -> records.Stored:
    """The time to the first token, at 8K or on a GPU at 32K. `bench_attention` checks these kernels' output."""
    checks.at_least(2, context=context, or_none=True)
    tokens = context or (8192 if device == "cpu" else 32768)
    subject = Subject(None, tokens, device, precision)
    model = subject.model
    random = torch.Generator().manual_seed(0)
    prompt = torch.randint(model.config.vocab_size, (1, tokens), generator=random).to(device)

    def first_token(_: int) -> None:
        model.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=1, do_sample=False)

    dense = timing.measure(first_token, 1, device)
    sas.sparsify(model, **subject.sparsity).mode = "sparse"
    ours = timing.measure(first_token, 1, device)
    row = SpeedRow(subject.name, 1, tokens, subject.budget_tokens, dense, ours)
    return rows.collect("bench-prefill", subject.settings, [row], device, results)


class Subject:
    """The model to time, if there is room for it and for a cache of this many tokens.

    With no `name`, it has random weights: SmolLM2's shape with the shipped gates' settings, or Qwen3-4B's on a GPU.
    """

    def __init__(self, name: str | None, tokens: int, device: str, precision: str | None) -> None:
        checks.device(device)
        usual = SMOLLM2 if device == "cpu" else QWEN3_4B
        precision = precision or timing.dtype_name(device)
        self.name = name or usual.name
        self.sparsity = AS_SHIPPED if device == "cpu" and not name else AS_IN_THE_PAPER
        self.budget_tokens = self.sparsity["top_k"] * self.sparsity["block_size"]
        self.settings = {"dtype": precision, "transformers": backbones.transformers().__version__} | self.sparsity

        config = backbones.load_config(name) if name else config_of(usual)
        shape = backbone.shape(config.to_dict())
        copies = 5 if device == "cpu" else 2.3  # keys, values and working space; a dynamic cache is copied as it grows
        cached = copies * shape["layers"] * shape["kv_heads"] * shape["dim"] * tokens
        dtype = getattr(torch, precision)
        needed = (backbones.count_parameters(config) + cached) * dtype.itemsize
        checks.memory(needed, device, f"context={tokens}", idle=True)
        if name:
            self.model = backbones.load_model(name, precision, device)
        else:
            with torch.device(device):
                self.model = backbones.transformers().AutoModelForCausalLM.from_config(config, dtype=dtype).eval()

    def time_tokens(self, stopwatch: Stopwatch, is_checked: bool) -> SpeedRow:
        difference = None
        for _ in range(ROUNDS if stopwatch.ways == PLAIN else 1):
            stopwatch.time("dense", self.model)
            handle = sas.sparsify(self.model, **self.sparsity)
            handle.mode = "decode"
            ours = stopwatch.time("ours", self.model)
            if is_checked:
                handle.backend = "reference"
                _, reference = stopwatch.generate(self.model, stopwatch.ways[0], tokens=2)
                difference = timing.require_agreement(ours, reference, TOLERANCES[self.model.dtype])
            handle.remove()
        sizes = (stopwatch.batch, stopwatch.context, self.budget_tokens)
        return SpeedRow(self.name, *sizes, stopwatch.fastest("dense"), stopwatch.fastest("ours"), difference=difference)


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
