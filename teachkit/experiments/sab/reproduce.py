"""Runs one of SAB's studies."""

from functools import partial
from pathlib import Path

from teachkit import storage
from teachkit.experiments import records
from teachkit.experiments.records import Stored
from teachkit.experiments.sab import mechanism, report, studies
from teachkit.experiments.sab.evaluation import evaluate
from teachkit.experiments.sab.recipes import Recipe
from teachkit.experiments.sab.training import train
from teachkit.experiments.study import Job, Measurement
from teachkit.sab.zoo import MODEL_FILE

TRANSFER_SIZE = 128  # sequences at each test delay


def folder_of(recipe: Recipe, home: Path) -> Path:
    return records.run_folder(home, f"{recipe.task}-{recipe.model}", recipe.settings())


def run(recipe: Recipe, job: Job, test_lengths: tuple[int, ...]) -> Stored:
    """One row of a study's record."""
    folder = folder_of(recipe, job.home)
    try:
        record = train(recipe.unasked(), folder, job.data, job.device, progress=job.processes == 1)
    except FloatingPointError:  # a seed that diverges is a result too
        return {"recipe": recipe.settings(), "diverged": True}
    row = {
        "recipe": record["settings"],
        "hardware": record["hardware"],
        "threads": record["threads"],
        **record["values"],
    }
    if test_lengths:
        test = partial(evaluate, folder, size=TRANSFER_SIZE, device=job.device)
        row["transfer"] = {str(length): test(length)["accuracy"] for length in test_lengths}
    return row


def measure(job: Job) -> Stored:
    study = studies.STUDIES[job.name]
    recipes = [recipe for _, recipe in study.runs]
    rows = job.map(partial(run, job=job, test_lengths=study.test_lengths), recipes)
    if job.name in studies.SHIPPED:
        weights = folder_of(recipes[0], job.home) / MODEL_FILE
        storage.write_atomically(job.home / f"{job.name}.safetensors", weights.read_bytes())
    names = [{"method": method.key, "label": method.label} for method, _ in study.runs]
    values = [name | row for name, row in zip(names, rows, strict=True)]
    return records.make(job.name, {"title": study.title}, values, job.device)


STUDIES = {
    name: Measurement(study.title, measure, report.study, study.needs_data) for name, study in studies.STUDIES.items()
} | {mechanism.NAME: mechanism.STUDY}
