"""Runs a study, and writes its record."""

from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from teachkit import checks, storage
from teachkit.experiments import records, reproduce_sas, studies_sas
from teachkit.experiments.backbones import pretrain_recall
from teachkit.experiments.evaluate_sab import evaluate
from teachkit.experiments.example import what_is_read
from teachkit.experiments.recipes import Recipe
from teachkit.experiments.recipes_sas import RECALL_MODEL
from teachkit.experiments.studies import STUDIES
from teachkit.experiments.train_sab import train
from teachkit.sab.zoo import MODEL_FILE, PRETRAINED

TRANSFER_SIZE = 128
TITLES = {name: study.title for studies in (STUDIES, studies_sas.STUDIES) for name, study in studies.items()} | {
    RECALL_MODEL: "The tiny backbone that ships, trained with dense attention",
    "sas-example": "What each method reads of the lesson's text",
}


def reproduce(
    name: str, results: str | Path = "results", data: str | Path | None = None, device: str = "cpu", jobs: int = 1
) -> Path:
    """Returns the record's path. Runs are kept beside it: studies share them, and a stopped study goes on."""
    checks.one_of(TITLES, name=name)
    checks.at_least(1, jobs=jobs)
    checks.device(device)
    home, settings = records.folder(Path(results), records.hardware(device)), {"title": TITLES[name]}
    common: dict[str, Any] = {"home": home, "data": data, "device": device, "progress": jobs == 1}
    values: Any
    if name in STUDIES:
        labels, recipes = zip(*STUDIES[name].runs, strict=True)
        rows = each(partial(run, test_lengths=STUDIES[name].test_lengths, **common), recipes, name, jobs)
        values = [{"label": label, **row} for label, row in zip(labels, rows, strict=True)]
        if name in PRETRAINED:
            weights = folder_of(recipes[0], home) / MODEL_FILE
            storage.write_atomically(home / f"{name}.safetensors", weights.read_bytes())
    elif study := studies_sas.STUDIES.get(name):
        values = each(partial(reproduce_sas.run, study=study, **common), reproduce_sas.methods(study), name, jobs)
        settings |= study.base.settings()
    elif name == RECALL_MODEL:
        values = pretrain_recall(home / f"{name}.safetensors")
    else:
        values = what_is_read(last=24)
    return records.file(records.make(name, settings, values, device), Path(results))


def each(work: Callable[[Any], Any], items: Sequence[Any], name: str, jobs: int) -> list[Any]:
    threads = (max(1, torch.get_num_threads() // jobs),)
    with ProcessPoolExecutor(jobs, get_context("spawn"), torch.set_num_threads, threads) as pool:
        return list(tqdm((map if jobs == 1 else pool.map)(work, items), name, len(items), leave=False, unit="run"))


def folder_of(recipe: Recipe, home: Path) -> Path:
    return records.run_folder(home, f"{recipe.task}-{recipe.model}", recipe.settings())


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
