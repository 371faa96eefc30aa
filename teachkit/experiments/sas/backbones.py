"""Loads a language model with its data."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from textwrap import shorten
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from teachkit import checks, optional, sas, storage
from teachkit.data import drawing_from, generator
from teachkit.experiments.sas.corpus import Corpus, Recall, Source
from teachkit.experiments.sas.recipes import RECALL_MODEL
from teachkit.sas.hf import backbone

FEWEST_WEIGHTS = 2**16  # in a smaller linear layer, oneDNN's conversion costs more than it saves
MAIN_FILES = {  # if the Hub's cache has one of these, that part of the model has been downloaded before
    "Config": ["config.json"],
    "Tokenizer": ["tokenizer.json"],
    "ModelForCausalLM": ["model.safetensors", "model.safetensors.index.json"],
}


def transformers() -> Any:
    optional.require("transformers")
    import transformers

    return transformers


def load_part(part: str, name: str, **options: Any) -> Any:
    """The "Config", "Tokenizer" or "ModelForCausalLM" of a Hub name or a folder. A cached one needs no network."""
    load = getattr(transformers(), f"Auto{part}").from_pretrained
    place = str(Path(name).expanduser()) if name.startswith("~") else name
    try:
        with suppress(OSError):  # a download that was stopped goes on below
            if is_cached(part, place):
                offline: dict[str, Any] = {"local_files_only": True}
                if part == "ModelForCausalLM":  # with peft installed, it would ask the Hub for an adapter
                    offline["adapter_kwargs"] = {"local_files_only": True}
                return load(place, **offline, **options)
        return load(place, **options)
    except SafetensorError as error:
        raise ValueError(f"a safetensors file of the model {name!r} is cut short or damaged: {error}") from None
    except (OSError, ValueError) as error:
        what = "the tokenizer of" if part == "Tokenizer" else "the model"
        raise ValueError(f"could not load {what} {name!r}: {shorten(str(error), 300)}") from None


def is_cached(part: str, name: str) -> bool:
    from huggingface_hub import try_to_load_from_cache

    if Path(name).is_dir():
        return False
    return any(isinstance(try_to_load_from_cache(name, file), str) for file in MAIN_FILES[part])


def load_config(name: str) -> Any:
    config = recall_config() if name == RECALL_MODEL else load_part("Config", name)
    backbone.check_family(config.model_type)
    return config


def count_parameters(config: Any) -> int:
    with torch.device("meta"):
        return transformers().AutoModelForCausalLM.from_config(config).num_parameters()


def load_model(name: str, precision: str = "float32", device: torch.device | str = "cpu") -> Any:
    """A Hub name, a folder, or "recall-tiny". One of another family, or too large, is refused before its download."""
    dtype = getattr(torch, precision)
    if name == RECALL_MODEL:
        tensors, _ = storage.load_tensors(storage.ASSETS / f"{name}.safetensors", "model")
        model = recall_model()
        model.load_state_dict(storage.under("best", tensors))
        model.to(dtype)
    else:
        checks.memory(count_parameters(load_config(name)) * dtype.itemsize, device, f"{name} in {precision}")
        model = load_part("ModelForCausalLM", name, dtype=dtype, use_safetensors=True)
    return model.to(device).eval().requires_grad_(False)


class FrozenProduct(torch.autograd.Function):
    """x @ weightᵀ + bias, with a gradient for x alone. Plain autograd would keep x and the result, in both layouts."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, bias: Tensor | None, x: Tensor) -> Tensor:
        ctx.save_for_backward(weight)
        return nn.functional.linear(x.to_mkldnn(), weight, bias).to_dense()

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[None, None, Tensor]:
        (weight,) = ctx.saved_tensors
        return None, None, FrozenProduct.apply(weight.T, None, d_out)


def speed_up(model: nn.Module) -> None:
    """Makes the large, frozen linear layers multiply with oneDNN. MKL leaves AVX-512 unused on AMD's processors."""
    for layer in model.modules():
        if type(layer) is nn.Linear and not layer.weight.requires_grad and layer.weight.numel() >= FEWEST_WEIGHTS:
            layer.forward = partial(FrozenProduct.apply, layer.weight, layer.bias)  # type: ignore[method-assign]


@contextmanager
def sparsified(model: Any, **options: Any) -> Iterator["sas.Handle"]:
    """`sparsify` for a while, so that several methods can share one model."""
    handle = sas.sparsify(model, **options)
    try:
        yield handle
    finally:
        handle.remove()


def load_source(
    name: str,
    data: str | Path | None,
    length: int,
    budget_tokens: int = 0,
    column: str | None = None,
    loss_on: str = "all",
) -> Source:
    """The sequences for the model of this name: its own task, or the user's data."""
    if getattr(load_config(name), "task", None) == "recall":
        if data is not None or column is not None:
            raise ValueError(f"{name} has its own task and no tokenizer, got {str(data or column)!r}: name a model too")
        return Recall(length)
    if data is None:
        raise ValueError(f"{name} needs data: a file of text, a table, a folder or a Hub data set")
    return Corpus(data, load_part("Tokenizer", name), length, budget_tokens, column, loss_on)


def recall_config() -> Any:
    """A real Qwen3 with two layers, whose config says that it needs no tokenizer."""
    return transformers().Qwen3Config(
        vocab_size=Recall.VOCABULARY,
        hidden_size=48,
        intermediate_size=48,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        head_dim=32,
        rope_parameters={"rope_type": "default", "rope_theta": 1e6},
        task="recall",
        name_or_path=RECALL_MODEL,
    )


def recall_model(seed: int = 0) -> Any:
    with drawing_from(generator(seed, "weights")):
        return transformers().Qwen3ForCausalLM(recall_config())
