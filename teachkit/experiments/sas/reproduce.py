"""Runs one of SAS's studies. Every run and measurement is kept as it ends, so a stopped study goes on."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from teachkit import sas, storage
from teachkit.experiments import records
from teachkit.experiments.sas import backbones, report, studies
from teachkit.experiments.sas import training as train_sas
from teachkit.experiments.sas.evaluation import MEASURES
from teachkit.experiments.sas.example import what_is_read
from teachkit.experiments.sas.recipes import GateRecipe
from teachkit.experiments.sas.studies import GateStudy
from teachkit.experiments.study import Job, Measurement
from teachkit.sas.hf import files

Method = tuple[str, GateRecipe | dict[str, Any]]
UNTRAINED = ("model", "length", "block_size", "top_k", "precision")  # all that an untrained method depends on


def methods(study: GateStudy) -> list[Method]:
    return [*study.untrained.items(), *study.runs]


def run(
    method: Method, study: GateStudy, home: Path, data: str | Path | None, device: str, progress: bool
) -> dict[str, Any]:
    (label, how), base = method, study.base
    source = cache(lambda length: backbones.load_source(base.model, data, length))
    identity = how.settings() if isinstance(how, GateRecipe) else how | {key: getattr(base, key) for key in UNTRAINED}
    folder = records.run_folder(home, "sas", identity | source(base.length).describe())
    row: dict[str, Any] = {"label": label, "trials": {}}
    if isinstance(how, GateRecipe):
        try:
            record = train_sas.train(how, folder, data, device, progress)
        except FloatingPointError:  # a run that diverges is a result too
            return row | {"recipe": how.settings(), "diverged": True}
        row |= {"recipe": record["settings"], **record["values"]}
    if label in study.ships:
        state, description = files.read(folder)
        halves = {name: tensor.half() for name, tensor in state.items()}
        storage.save_tensors(home / study.ships[label] / files.OURS, "gates", halves, description)
    handle = cache(
        lambda: open_method(how, base, home / study.ships[label] if label in study.ships else folder, device)
    )
    for name, trial in study.trials.items():
        if trial.labels is None or label in trial.labels:
            path = folder / f"{trial.measure}-{trial.size}-{trial.top_k}-{trial.length}.json"
            if not path.exists():
                with handle().using(top_k=trial.top_k or base.top_k):
                    values = MEASURES[trial.measure](handle(), source(trial.length or base.length), trial.size)
                records.save(records.make(name, trial._asdict(), values, device), path)
            row["trials"][name] = records.load(path)["values"]
    return row


def open_method(how: GateRecipe | dict[str, Any], base: GateRecipe, gates: Path, device: str) -> "sas.Handle":
    if isinstance(how, GateRecipe):
        return train_sas.prepare(how, device, gates)
    if how.get("method") == "attngate":
        return train_sas.prepare(replace(base, **how), device)
    return sas.sparsify(backbones.load_model(base.model, base.precision, device), base.block_size, base.top_k, **how)


def measure(job: Job) -> records.Stored:
    study = studies.STUDIES[job.name]
    values = job.map(
        partial(run, study=study, home=job.home, data=job.data, device=job.device, progress=job.processes == 1),
        methods(study),
    )
    return records.make(job.name, {"title": study.title} | study.base.settings(), values, job.device)


def train_recall_model(job: Job) -> records.Stored:
    return records.make(job.name, {}, backbones.pretrain_recall(job.home / f"{job.name}.safetensors"), job.device)


def read_example(job: Job) -> records.Stored:
    return records.make(job.name, {}, what_is_read(last=24), job.device)


STUDIES = {
    name: Measurement(study.title, measure, report.TABLES[name], name != "sas-recall")
    for name, study in studies.STUDIES.items()
} | {
    "recall-tiny": Measurement(
        "The tiny backbone that ships, trained with dense attention", train_recall_model, report.TABLES["recall-tiny"]
    ),
    "sas-example": Measurement(
        "What each method reads of the lesson's text", read_example, report.TABLES["sas-example"]
    ),
}
