"""Runs one of SAS's studies. Every run and measurement is kept as it ends, so a stopped study goes on."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

from teachkit import sas, storage
from teachkit.data import loader
from teachkit.experiments import records
from teachkit.experiments.records import Stored
from teachkit.experiments.sas import backbones, dials, example, measures, report, results, studies, training, why
from teachkit.experiments.sas.corpus import Corpus
from teachkit.experiments.sas.recipes import GateRecipe, budget_tokens
from teachkit.experiments.sas.results import DENSE, Result, Run
from teachkit.experiments.sas.studies import GateStudy, Planned, Untrained
from teachkit.experiments.study import Job, Measurement
from teachkit.sas.hf import files


@dataclass
class Entry:
    """One method of a study, with one seed: it makes one run of the record."""

    study: GateStudy
    job: Job
    method: str
    how: GateRecipe | Untrained

    @cached_property
    def folder(self) -> Path:
        """Named after all that decides the method's results."""
        base = self.study.base
        if isinstance(self.how, GateRecipe):
            identity = dict(self.how.settings().items() - {("loss_on", "all")})  # the first runs had no such field
        else:
            identity = self.how | {"model": base.model, "block_size": base.block_size, "precision": base.precision}
        data = backbones.load_source(base.model, self.job.data, base.length).describe()
        return records.run_folder(self.job.home, "sas", identity | data)

    @cached_property
    def handle(self) -> "sas.Handle":
        base = self.study.base
        if isinstance(self.how, GateRecipe):
            return training.prepare(self.how, self.job.device, gates=self.folder)
        if self.method == results.UNTRAINED:
            return training.prepare(replace(base, **self.how), self.job.device)
        model = backbones.load_model(base.model, base.precision, self.job.device)
        options: Untrained = {"dense_layers": (), **self.how}
        return sas.sparsify(model, base.block_size, **options)

    def run(self) -> Run:
        run = Run(self.method, studies.LABELS[self.method])
        if isinstance(self.how, GateRecipe):
            recipe = self.how.unasked()
            try:
                trained = training.train(recipe, self.folder, self.job.data, self.job.device, self.job.processes == 1)
            except FloatingPointError:  # a run that diverges is a result too
                return replace(run, recipe=recipe.settings(), diverged=True)
            run = replace(run, recipe=trained["settings"], training=trained["values"])
        else:
            run = replace(run, dense_layers=self.how.get("dense_layers", []))
        if self.method in self.study.ships:
            ship(self.folder, self.job.home / self.study.ships[self.method])
        plan = [each for each in self.study.plan if each.methods is None or self.method in each.methods]
        return replace(run, results={each.trial: self.result(each) for each in plan})

    def result(self, planned: Planned) -> Result:
        measure, length, top_k, text = planned.trial
        reads_everything = budget_tokens(top_k, self.study.base.block_size) >= length
        if reads_everything and measure == "needles" and self.method != DENSE:
            return Entry(self.study, self.job, DENSE, {}).result(planned)
        budget = 0 if self.method == DENSE else top_k  # one dense measurement serves for every top_k
        path = self.folder / f"{records.slug(f'{measure} at {length} top_k {budget} {text} size {planned.size}')}.json"
        if not path.exists():
            source = backbones.load_source(self.study.base.model, self.job.data, length)
            if text and isinstance(source, Corpus):
                keep_only(text, source)
            test = measures.prepare(measure, source, planned.size, by_passage=True, needle_texts=planned.needle_texts)
            with self.handle.using(top_k=top_k):
                values = asdict(test(self.handle))
            records.save(records.make(measure, planned.trial._asdict(), values, self.job.device), path)
        return results.parse_result(measure, records.load(path)["values"])


def keep_only(text: str, corpus: Corpus) -> None:
    """Keeps the test documents that are "prose", or those that are "code". The corpus names each one's file."""
    names = loader.load(corpus.data, column="name").split()["test"]
    kinds = ["code" if str(name).endswith(".py") else "prose" for name in names]
    documents = corpus.documents["test"]
    corpus.documents["test"] = [each for each, kind in zip(documents, kinds, strict=True) if kind == text]


def ship(run: Path, folder: Path) -> None:
    """Writes a run's gates as the package ships them: in float16, with a default that suits long text."""
    state, description = files.read(run)
    description["settings"] |= {"top_k": studies.SHIPPED_TOP_K, "dense_layers": studies.SHIPPED_DENSE_LAYERS}
    halves = {name: tensor.half() for name, tensor in state.items()}
    storage.save_tensors(folder / files.OURS, "gates", halves, description)


def run_study(job: Job, study: GateStudy | None = None) -> Stored:
    study = study or studies.STUDIES[job.name]
    every_method: list[tuple[str, GateRecipe | Untrained]] = [*study.untrained.items(), *study.trained]
    rows = job.map(row_of, [Entry(study, job, method, how) for method, how in every_method])
    return records.make(job.name, {"title": study.title} | study.base.settings(), rows, job.device)


def row_of(entry: Entry) -> Stored:
    return replace(entry).run().store()  # on a copy, whose model is freed when the row is done


def run_dense_layers(job: Job) -> Stored:
    """The layers are chosen first, since they decide two of the study's methods."""
    lookups = Entry(studies.dense_layers(), job, DENSE, {}).result(studies.LOOKUPS)
    assert isinstance(lookups, results.Lookups)
    return run_study(job, studies.dense_layers(lookups))


def train_recall_model(job: Job) -> Stored:
    return records.make(job.name, {}, backbones.pretrain_recall(job.home / f"{job.name}.safetensors"), job.device)


TABLES = {"sas-at-scale": report.at_scale, "sas-ablations": report.ablations}
STUDIES = {
    **{
        name: Measurement(study.title, run_study, TABLES.get(name, report.every_trial), study is not studies.ON_RECALL)
        for name, study in studies.STUDIES.items()
    },
    "dense-layers": Measurement(studies.dense_layers().title, run_dense_layers, report.dense_layers, needs_data=True),
    "recall-tiny": Measurement(
        "The tiny backbone that ships, trained with dense attention", train_recall_model, report.recall_model
    ),
    "sas-example": example.STUDY,
    dials.NAME: dials.STUDY,
    why.NAME: why.STUDY,
}
