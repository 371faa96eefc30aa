"""Runs one of SAB's studies."""

from functools import partial
from pathlib import Path
from typing import Any

from teachkit import storage
from teachkit.experiments import records
from teachkit.experiments.sab import report, studies
from teachkit.experiments.sab.evaluation import evaluate
from teachkit.experiments.sab.recipes import Recipe
from teachkit.experiments.sab.training import train
from teachkit.experiments.study import Job, Measurement
from teachkit.sab.zoo import MODEL_FILE, PRETRAINED

TRANSFER_SIZE = 128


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


def measure(job: Job) -> records.Stored:
    study = studies.STUDIES[job.name]
    labels, recipes = zip(*study.runs, strict=True)
    rows = job.map(
        partial(
            run,
            home=job.home,
            data=job.data,
            device=job.device,
            test_lengths=study.test_lengths,
            progress=job.processes == 1,
        ),
        recipes,
    )
    if job.name in PRETRAINED:
        weights = folder_of(recipes[0], job.home) / MODEL_FILE
        storage.write_atomically(job.home / f"{job.name}.safetensors", weights.read_bytes())
    values = [{"label": label, **row} for label, row in zip(labels, rows, strict=True)]
    return records.make(job.name, {"title": study.title}, values, job.device)


STUDIES = {
    name: Measurement(study.title, measure, report.study, name in ("ptb", "pfashion"))
    for name, study in studies.STUDIES.items()
}
