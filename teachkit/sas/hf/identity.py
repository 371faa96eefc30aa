"""How gates recognise the model that they were trained with."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from teachkit.sas.hf import backbone

SELECTOR = ".self_attn.selector."  # in the name of each of the selectors' weights
SAMPLE_SIZE = 64  # how many weights are kept to recognise a model by
SAME_WEIGHTS = 0.005  # rounding to bfloat16 moves the sample by a third of this


def weights_of(model: Any) -> Iterator[nn.Parameter]:
    """The backbone's parameters: the model's, less the selectors'."""
    return (weight for name, weight in model.named_parameters() if SELECTOR not in name)


def checksum(weight: Tensor) -> int:
    """The sum of its bits as integers, which is exact and so the same on any device."""
    integers = {1: torch.int8, 2: torch.int16}.get(weight.element_size(), torch.int32)
    return int(weight.detach().flatten().view(integers).sum(dtype=torch.int32))


def checksums(model: Any) -> set[tuple[float, ...]]:
    """They tell whether the backbone has been trained. A first entry shows a doubling, which may overflow the sum."""
    return {(checksum(weight), *weight.flatten()[:1].tolist()) for weight in weights_of(model) if not weight.is_meta}


def rounded_checksums(model: Any) -> list[int]:
    """Of all the weights, in each half precision. One of the two outlasts a cast. An offloaded model has none."""
    weights = list(weights_of(model))
    if any(weight.is_meta for weight in weights):
        return []
    return [sum(checksum(weight.to(dtype)) for weight in weights) for dtype in (torch.bfloat16, torch.float16)]


def name_of(model: Any) -> str:
    """The model's Hub name, or the absolute path of its folder. A model that was never saved has the name ""."""
    name = model.name_or_path
    is_folder = bool(name) and (Path(name) / "config.json").is_file()
    return str(Path(name).resolve()) if is_folder else name


def describe(model: Any, is_trained: bool = False) -> dict[str, Any]:
    """The model's name, its shape, and a sample of its weights, which tells two models of one shape apart.

    Training may leave the sample nearly as it was, so a backbone that `is_trained` gets checksums too.
    """
    *_, last = backbone.attention_layers(model).values()
    projection = last.k_proj if hasattr(last, "k_proj") else last.qkv_proj
    with backbone.loaded(projection):
        weight = projection.weight().dequantize() if callable(projection.weight) else projection.weight  # if quantised
        sample = weight.detach().flatten()[:SAMPLE_SIZE].float().tolist()
    description = {"name": name_of(model), **backbone.shape(model.config.to_dict()), "sample": sample}
    return description | {"checksums": rounded_checksums(model)} if is_trained else description


def require_same(stored: dict[str, Any], model: Any, source: object, same_weights: bool) -> None:
    """Refuses a model that is not the one which `stored` describes."""
    made_for = f"the gates in {source} are for {stored['name'] or 'another model'}"
    sizes = backbone.shape(model.config.to_dict())
    changes = [f"{key} {stored[key]}, not {size}" for key, size in sizes.items() if stored[key] != size]
    if changes:
        raise ValueError(f"{made_for}, which has {'; '.join(changes)}")
    if not same_weights or "sample" not in stored:
        return
    found = describe(model, is_trained=bool(stored.get("checksums")))
    expected = torch.tensor(stored["sample"])
    is_near = (torch.tensor(found["sample"]) - expected).norm() <= SAME_WEIGHTS * expected.norm()
    if not is_near or (found.get("checksums") and set(found["checksums"]).isdisjoint(stored["checksums"])):
        raise ValueError(
            f"{made_for}, and {found['name'] or 'this model'} has its shape but other weights. "
            "For a fine-tuned or quantised copy, pass same_weights=False (--no-same-weights on the command line)."
        )
