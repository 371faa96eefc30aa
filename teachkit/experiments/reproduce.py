"""Runs a study, and writes its record."""

import hashlib
import json
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from teachkit import checks, storage
from teachkit.experiments import records
from teachkit.experiments.evaluate_sab import evaluate
from teachkit.experiments.recipes import Recipe
from teachkit.experiments.studies import STUDIES
from teachkit.experiments.train_sab import train
from teachkit.sab.zoo import PRETRAINED

TRANSFER_SIZE = 128


def reproduce(
    name: str, results: str | Path = "results", data: str | Path | None = None, device: str = "cpu", jobs: int = 1
) -> Path:
    """Returns the record's path. Runs are kept beside it: studies share them, and a stopped study goes on."""
    checks.one_of(STUDIES, name=name)
    checks.at_least(1, jobs=jobs)
    checks.device(device)
    study, home = STUDIES[name], records.folder(Path(results), records.hardware(device))
    work = partial(run, home=home, data=data, device=device, test_lengths=study.test_lengths, progress=jobs == 1)
    labels, recipes = zip(*study.runs, strict=True)
    threads = (max(1, torch.get_num_threads() // jobs),)
    with ProcessPoolExecutor(jobs, get_context("spawn"), torch.set_num_threads, threads) as pool:
        finished = tqdm((map if jobs == 1 else pool.map)(work, recipes), name, len(recipes), unit="run")
        rows = [{"label": label, **row} for label, row in zip(labels, finished, strict=True)]
    if name in PRETRAINED:
        weights = folder_of(recipes[0], home) / "model.safetensors"
        storage.write_atomically(home / f"{name}.safetensors", weights.read_bytes())
    return records.file(records.make(name, {"title": study.title}, rows, device), Path(results))


def folder_of(recipe: Recipe, home: Path) -> Path:
    digest = hashlib.sha256(json.dumps(recipe.settings(), sort_keys=True).encode()).hexdigest()
    return home / "runs" / f"{recipe.task}-{recipe.model}-{digest[:10]}"


def run(
    recipe: Recipe, home: Path, data: str | Path | None, device: str, test_lengths: tuple[int, ...], progress: bool
) -> dict[str, Any]:
    folder = folder_of(recipe, home)
    try:
        record = train(recipe, folder, data, device, progress)
    except FloatingPointError:  # a seed that diverges is a result too
        return {"recipe": recipe.settings(), "diverged": True}
    row = {"recipe": record["settings"], "threads": record["threads"], **record["values"]}
    if test_lengths:
        row["transfer"] = {n: evaluate(folder, n, size=TRANSFER_SIZE, device=device)["accuracy"] for n in test_lengths}
    return row
