"""Runs one of SAB's studies, and prints its record."""

from functools import partial
from pathlib import Path
from statistics import mean

from teachkit import storage
from teachkit.experiments import records
from teachkit.experiments.markdown import markdown
from teachkit.experiments.records import Stored
from teachkit.experiments.sab import evaluate, mechanism, results, studies, train
from teachkit.experiments.sab.recipes import Recipe
from teachkit.experiments.sab.results import LEARNED, METRICS, Result
from teachkit.experiments.study import Job, Measurement

TRANSFER_SIZE = 128  # sequences at each test delay
REWOUND = "\\* Its gradient kept overflowing, and it went back to its best weights."


def folder_of(recipe: Recipe, home: Path) -> Path:
    return records.run_folder(home, f"{recipe.task}-{recipe.model}", recipe.settings())


def run(recipe: Recipe, job: Job, test_lengths: tuple[int, ...]) -> Stored:
    """One row of a study's record."""
    folder = folder_of(recipe, job.home)
    try:
        record = train(recipe.unasked(), folder, job.data, job.device, progress=job.processes == 1)
    except FloatingPointError:  # a seed that diverges is a result too
        return {"recipe": recipe.settings(), "diverged": True}
    row = {"recipe": record["settings"], "hardware": record["hardware"], "threads": record["threads"]}
    if test_lengths:
        test = partial(evaluate, folder, size=TRANSFER_SIZE, device=job.device)
        row["transfer"] = {str(length): test(length)["accuracy"] for length in test_lengths}
    return row | record["values"]


def measure(job: Job) -> Stored:
    study = studies.STUDIES[job.name]
    methods, recipes = zip(*study.runs, strict=True)
    rows = job.map(partial(run, job=job, test_lengths=study.test_lengths), recipes)
    if job.name in studies.SHIPPED:
        weights = folder_of(recipes[0], job.home) / storage.MODEL_FILE
        storage.write_atomically(job.home / f"{job.name}.safetensors", weights.read_bytes())
    values = [{"method": method.key, "label": method.label} | row for method, row in zip(methods, rows, strict=True)]
    return records.make(job.name, {"title": study.title}, values, job.device)


def table(stored: Stored) -> str:
    """A row for each method and length, with every seed in order."""
    record = results.parse(stored)
    metric = results.metric_of(record.values)
    task = record.values[0].recipe.task
    test_lengths = sorted({length for run in record.values for length in run.transfer})
    study = studies.STUDIES.get(record.name)

    rows = []
    for method, runs in results.by_method(record.values).items():
        for length in test_lengths or dict.fromkeys(run.recipe.length for run in runs):
            seeds = runs if test_lengths else results.runs_of(record, method, length)
            row = {"method": seeds[0].label, "delay" if task == "copying" else "length": str(length)}
            row[f"measured: {METRICS[metric].name}, by seed"] = ", ".join(score(run, metric, length) for run in seeds)
            if task == "copying" and not test_lengths:
                row["seeds at 99%"] = f"{sum(run.accuracy >= LEARNED for run in seeds)} of {len(seeds)}"
                row["mean updates to 99% (seeds that got there)"] = steps_to_learn(seeds)
            if study and study.paper:
                stated = study.reported(method, length) or study.reported(method, task)
                row[f"reported: {study.paper.source}"] = str(stated or "")
            rows.append(row)
    header = [name for name in rows[0] if any(row[name] for row in rows)]
    text = markdown(header, [[row[name] for name in header] for row in rows])
    return f"{text}\n\n{REWOUND}" if any(run.rewinds for run in record.values) else text


def score(run: Result, metric: str, length: int) -> str:
    if run.diverged:
        return "diverged"
    value = run.transfer[length] if run.transfer else run.test[metric]
    return METRICS[metric].show(value) + ("*" if run.rewinds else "")


def steps_to_learn(seeds: list[Result]) -> str:
    """The mean step of the first validation at 99% or more, over the seeds that had one."""
    learned = [[row["step"] for row in run.history if row["accuracy"] >= LEARNED] for run in seeds]
    firsts = [steps[0] for steps in learned if steps]
    return f"{mean(firsts):,.0f}" if firsts else f"none in {seeds[0].recipe.steps:,}"


STUDIES = {name: Measurement(each.title, measure, table, each.needs_data) for name, each in studies.STUDIES.items()}
STUDIES[mechanism.NAME] = mechanism.STUDY
