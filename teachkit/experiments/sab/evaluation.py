"""Held-out scores of SAB and its baselines."""

import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from torch import nn
from tqdm import tqdm

from teachkit import checks
from teachkit.sab import SAB, Adding, Copying, images, text, zoo
from teachkit.sab.tasks import BATCH, Task

TEST_SIZE = {"copying": 1024, "adding": 1024}  # tasks with data use their whole test split
WATCHED = 1000  # the longest sequence whose attention is looked at: the map is quadratic in length


def make_task(name: str, length: int, data: str | Path | None = None, alphabet: str | None = None) -> Task:
    path = None if data is None else Path(data)
    if name in TEST_SIZE:
        if path:
            raise ValueError(f"the {name} task makes its own sequences, got data {str(path)!r}")
        return Copying(length) if name == "copying" else Adding(length)
    if path and not path.exists():
        raise ValueError(f"data must be a file or a folder, and {path} does not exist")
    if name in images.HUB:
        train, test = (images.load_images(name, path, split) for split in ("train", "test"))
        return images.Pixels(train, test, length, permute=name != "cifar10")
    return text.Characters(text.load_text(name, path), length, alphabet)


def require_room(settings: dict[str, Any], batch: int, length: int, device: str, training: bool = False) -> None:
    request = f"a batch of {batch:,} at length {length:,} with {settings['hidden_size']:,} units"
    checks.memory(zoo.bytes_needed(settings, batch, length, training), device, request)


@torch.no_grad()
def measure(model: nn.Module, task: Task, split: str, size: int | None, progress: bool = False) -> dict[str, float]:
    """The mean loss and metrics on `size` held-out examples; None is the whole split."""
    sums: defaultdict[str, float] = defaultdict(float)
    count, device = 0, next(model.parameters()).device
    batches, total = task.held_out(split, size or sys.maxsize), size and -(-size // BATCH)
    for batch in tqdm(batches, split, total, leave=False, disable=not progress, unit="batch", delay=2):
        x, target = batch.to(device)
        run = model(x)
        values = {"loss": task.loss(run.outputs, target), **task.metrics(run.outputs, target)}
        if isinstance(model, SAB) and isinstance(task, Copying) and x.shape[1] <= WATCHED:
            values |= where_it_looks(run.attention[:, -task.SYMBOLS :], model.k_att, x.shape[1])
        for name, value in values.items():
            sums[name] += float(value) * len(x)
        count += len(x)
    return {name: float(f"{total / count:.5g}") for name, total in sums.items()}


def where_it_looks(recall: torch.Tensor, k_att: int, time: int) -> dict[str, torch.Tensor]:
    """While repeating the symbols: the share of attention on the first 12 steps, and on the last 20."""
    early, recent = recall[..., : Copying.EARLY // k_att], recall[..., (time - 20) // k_att :]
    return {"early_share": early.sum(-1).mean(), "recent_share": recent.sum(-1).mean()}


def evaluate(
    source: str | Path,
    length: int | None = None,
    data: str | Path | None = None,
    size: int | None = None,
    device: str = "cpu",
) -> dict[str, float]:
    """Test a shipped model or a finished run. Another `length` than it was trained on is the length-transfer test."""
    checks.at_least(1, length=length, size=size, or_none=True)
    checks.device(device)
    settings = zoo.read(source)[1]["settings"]
    name, length = settings["task"], length or settings["length"]
    if name in images.HUB and length != settings["length"]:
        raise ValueError(
            f"length must be {settings['length']}, the pixel order that the model was trained on, got {length}"
        )
    task = make_task(name, length, data, settings["data"].get("alphabet"))
    require_room(settings, min(size or BATCH, BATCH), length, device)
    return measure(zoo.load(source).to(device), task, "test", size or TEST_SIZE.get(name), progress=True)
