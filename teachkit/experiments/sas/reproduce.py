"""Runs one of SAS's studies. Every run and measurement is kept as it ends, so a stopped study goes on."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

from teachkit import sas, storage
from teachkit.data import loader
from teachkit.experiments import records
from teachkit.experiments.records import Stored
from teachkit.experiments.sas import backbones, example, example_maps, measures, methods, report, studies, training
from teachkit.experiments.sas.corpus import Corpus, Source
from teachkit.experiments.sas.recipes import GateRecipe, budget_tokens
from teachkit.experiments.sas.runs import Trial
from teachkit.experiments.sas.studies import GateStudy, Planned, Untrained
from teachkit.experiments.study import Job, Measurement
from teachkit.sas.hf import files


@dataclass
class Entry:
    """One method of a study, with one seed: it makes one row of the record."""

    study: GateStudy
    job: Job
    method: str
    how: GateRecipe | Untrained

    @cached_property
    def folder(self) -> Path:
        """Named after all that decides the method's results."""
        base = self.study.base
        if isinstance(self.how, GateRecipe):
            settings = self.how.settings().items() - GateRecipe.ADDED_FIELDS.items()  # older runs keep their folders
            identity = dict(settings)
        else:
            identity = self.how | {"model": base.model, "block_size": base.block_size, "precision": base.precision}
        data = backbones.load_source(base.model, self.job.data, base.length).describe()
        return records.run_folder(self.job.home, "sas", identity | data)

    @cached_property
    def handle(self) -> "sas.Handle":
        base = self.study.base
        if isinstance(self.how, GateRecipe):
            return training.prepare(self.how, self.job.device, gates=self.folder)
        if self.method == methods.UNTRAINED:
            return training.prepare(replace(base, **self.how), self.job.device)
        model = backbones.load_model(base.model, base.precision, self.job.device)
        return sas.sparsify(model, base.block_size, **self.how)

    def row(self) -> Stored:
        row: Stored = {"method": self.method, "label": methods.LABELS[self.method], "trials": {}}
        if isinstance(self.how, GateRecipe):
            try:
                run = training.train(self.how, self.folder, self.job.data, self.job.device, self.job.processes == 1)
            except FloatingPointError:  # a run that diverges is a result too
                return row | {"recipe": self.how.settings(), "diverged": True}
            row |= {"recipe": run["settings"], **run["values"]}
        if self.method in self.study.ships:
            ship(self.folder, self.job.home / self.study.ships[self.method])
        for planned in self.study.plan:
            if planned.methods is None or self.method in planned.methods:
                row["trials"][planned.trial.name] = self.result(planned)
        return row

    def result(self, planned: Planned) -> Stored:
        trial = planned.trial
        reads_everything = budget_tokens(trial.top_k, self.study.base.block_size) >= trial.length
        if reads_everything and trial.measure == "needles" and self.method != methods.DENSE:
            return Entry(self.study, self.job, methods.DENSE, {}).result(planned)
        path = self.result_path(planned)
        if not path.exists():
            test = measures.prepare(trial.measure, self.source(trial), planned.size, by_passage=True)
            with self.handle.using(top_k=trial.top_k):
                values = asdict(test(self.handle))
            records.save(records.make(trial.name, trial._asdict(), values, self.job.device), path)
        return records.load(path)["values"]

    def result_path(self, planned: Planned) -> Path:
        """Dense attention has no budget, so one measurement serves for every top_k."""
        trial = planned.trial._replace(top_k=0) if self.method == methods.DENSE else planned.trial
        return self.folder / f"{records.slug(trial.name)}-size-{planned.size}.json"

    def source(self, trial: Trial) -> Source:
        source = backbones.load_source(self.study.base.model, self.job.data, trial.length)
        if trial.text and isinstance(source, Corpus):
            keep_only(trial.text, source)
        return source


def keep_only(text: str, corpus: Corpus) -> None:
    """Keeps the test documents that are "prose", or those that are "code". The corpus names each one's file."""
    names = loader.load(corpus.data, column="name").split()["test"]
    kinds = ["code" if str(name).endswith(".py") else "prose" for name in names]
    corpus.test_documents = [each for each, kind in zip(corpus.test_documents, kinds, strict=True) if kind == text]


def ship(run: Path, folder: Path) -> None:
    """Writes a run's gates as the package ships them: in float16, with a default budget that suits long text."""
    state, description = files.read(run)
    description["settings"]["top_k"] = studies.SHIPPED_TOP_K
    halves = {name: tensor.half() for name, tensor in state.items()}
    storage.save_tensors(folder / files.OURS, "gates", halves, description)


def run_gate_study(job: Job) -> Stored:
    study = studies.STUDIES[job.name]
    every_method: list[tuple[str, GateRecipe | Untrained]] = [*study.untrained.items(), *study.trained]
    entries = [Entry(study, job, method, how) for method, how in every_method]
    rows = job.map(row_of, entries)
    return records.make(job.name, {"title": study.title} | study.base.settings(), rows, job.device)


def row_of(entry: Entry) -> Stored:
    return replace(entry).row()  # on a copy, whose model is freed when the row is done


def train_recall_model(job: Job) -> Stored:
    return records.make(job.name, {}, backbones.pretrain_recall(job.home / f"{job.name}.safetensors"), job.device)


TABLES = {"sas-at-scale": report.at_scale, "sas-ablations": report.ablations, "sas-recall": report.recall}
STUDIES = {
    **{
        name: Measurement(
            study.title, run_gate_study, TABLES.get(name, report.every_trial), study is not studies.ON_RECALL
        )
        for name, study in studies.STUDIES.items()
    },
    "recall-tiny": Measurement(
        "The tiny backbone that ships, trained with dense attention", train_recall_model, report.recall_model
    ),
    "sas-example": example.STUDY,
    "sas-attention": example_maps.STUDY,
}
