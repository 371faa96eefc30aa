"""Loads a language model with its data, and makes the tiny one that ships."""

from pathlib import Path
from textwrap import shorten
from typing import Any

import torch
from safetensors import SafetensorError
from tqdm import tqdm

from teachkit import checks, optional, storage
from teachkit.data import drawing_from, generator
from teachkit.experiments.loop import Training, descend
from teachkit.experiments.sas.corpus import IGNORED, Batch, Corpus, Recall, Source
from teachkit.experiments.sas.losses import token_losses
from teachkit.experiments.sas.recipes import RECALL, RECALL_MODEL
from teachkit.sas.hf import backbone


def transformers() -> Any:
    optional.require("transformers")
    import transformers

    return transformers


def load_part(part: str, name: str, **options: Any) -> Any:
    """The "Config", "Tokenizer" or "ModelForCausalLM" of a Hub name or a folder."""
    try:
        return getattr(transformers(), f"Auto{part}").from_pretrained(name, **options)
    except SafetensorError as error:
        raise ValueError(f"a safetensors file of the model {name!r} is cut short or damaged: {error}") from None
    except (OSError, ValueError) as error:
        what = "the tokenizer of" if part == "Tokenizer" else "the model"
        raise ValueError(f"could not load {what} {name!r}: {shorten(str(error), 300)}") from None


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
        model, (tensors, _) = recall_model(), storage.load_tensors(storage.ASSETS / f"{name}.safetensors", "model")
        model.load_state_dict(storage.under("best", tensors))
        model.to(dtype)
    else:
        checks.memory(count_parameters(load_config(name)) * dtype.itemsize, device, f"{name} in {precision}")
        model = load_part("ModelForCausalLM", name, dtype=dtype, use_safetensors=True)
    return model.to(device).eval().requires_grad_(False)


def load_source(name: str, data: str | Path | None, length: int, budget: int = 0) -> Source:
    if getattr(load_config(name), "task", None) == "recall":
        if data is not None:
            raise ValueError(f"{name} has its own task and no tokenizer, got data {str(data)!r}: name a model too")
        return Recall(length)
    if data is None:
        raise ValueError(f"{name} needs data: a text or JSON Lines file, a folder of splits, or a Hub data set")
    return Corpus(data, load_part("Tokenizer", name), length, budget)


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


def recall_model() -> Any:
    with drawing_from(generator(0, "weights")):
        return transformers().Qwen3ForCausalLM(recall_config())


@torch.no_grad()
def held_out_losses(model: Any, examples: list[Batch], tokens: int = 4096) -> tuple[torch.Tensor, torch.Tensor]:
    """Each example's mean loss and accuracy."""
    size, means = max(1, tokens // max(len(each.tokens) for each in examples)), []
    for at in tqdm(range(0, len(examples), size), "held out", leave=False, disable=None, unit="batch", delay=5):
        batch = Batch.of(examples[at : at + size], model.device)
        means.append(torch.stack(token_losses(model, batch)).sum(2) / (batch.labels != IGNORED).sum(1))
    losses, accuracies = torch.cat(means, 1).cpu()
    return losses, accuracies


def validate(model: Any, examples: list[Batch]) -> dict[str, float]:
    losses, accuracies = held_out_losses(model, examples)
    return {"loss": float(f"{losses.mean():.5g}"), "accuracy": float(f"{accuracies.mean():.5g}")}


def pretrain_recall(path: Path, steps: int = 1000, batch_size: int = 16) -> dict[str, float]:
    """Trains "recall-tiny" with dense attention, and returns its test scores."""
    model, task = recall_model(), Recall(RECALL.length)
    held_out = task.held_out("validation", 64)

    def loss(step: int) -> torch.Tensor:
        batch = Batch.of([task.example("train", step * batch_size + row, seed=1) for row in range(batch_size)])
        return token_losses(model, batch)[0].sum() / (batch.labels != IGNORED).sum()

    optimizer = torch.optim.AdamW(model.parameters())
    training = Training(
        model,
        optimizer,
        descend(loss),
        lambda: validate(model, held_out),
        lambda step: [3e-3 * min(1, 3 - 3 * step / steps)],
        steps,
        validate_every=100,
        clip=1,
    )
    training.run("accuracy", progress=True)
    storage.save_tensors(path, "model", training.kept, {"settings": {"model": RECALL_MODEL, "steps": steps}})
    model.load_state_dict(storage.under("best", training.kept))
    return validate(model, task.held_out("test", 256))
