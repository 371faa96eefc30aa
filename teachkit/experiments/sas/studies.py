"""SAS's studies. Each is data: what to train, what to compare it with, and what to measure on which of them.

Every run and measurement is kept as it ends, so a stopped study goes on.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from teachkit import sas, storage
from teachkit.data import loader
from teachkit.experiments import records
from teachkit.experiments.records import Stored, slug
from teachkit.experiments.sas import (
    backbones,
    dials,
    example,
    measures,
    pretraining,
    recipes,
    report,
    results,
    training,
    why,
)
from teachkit.experiments.sas.corpus import Corpus
from teachkit.experiments.sas.recipes import AS_PUBLISHED, DISTIL_ONLY, RECALL, GateRecipe
from teachkit.experiments.sas.results import Run, Trial
from teachkit.experiments.study import Job, Measurement
from teachkit.sas.gates import GateFunction
from teachkit.sas.hf import files
from teachkit.sas.hf.methods import BASELINES

SHIPPED_DENSE_LAYERS = [7, 17, 18, 20, 21, 23]  # those that the measure "lookups" chooses in the study "dense-layers"
CONTROL_LAYERS = [2, 6, 11, 15, 24, 28]  # as many others, evenly spread
SHIPPED_TOP_K = 63  # with those layers, the largest that reads at most 30% of the keys at 8,192 tokens
TEXTS = ("prose", "code")


class Entry(NamedTuple):
    """One method with one seed: it makes one run of the record."""

    method: str  # records store this key, so it never changes
    label: str
    how: GateRecipe | dict[str, Any]  # a recipe to train, or else the arguments of `sparsify`
    ships_as: str = ""  # the name under which its gates ship, if they do
    gate: GateFunction | None = None  # in place of the recipe's


class Planned(NamedTuple):
    trial: Trial
    size: int  # test sequences
    methods: tuple[str, ...] | None = None  # None is every method
    needle_texts: int | None = None  # for a tradeoff, whose needles vary more than its losses


@dataclass(frozen=True)
class GateStudy:
    title: str
    base: GateRecipe  # the model and the block size of the methods that are not trained
    entries: list[Entry]
    plan: list[Planned]

    def folder_of(self, entry: Entry, job: Job) -> Path:
        """Named after all that decides the entry's results."""
        base = self.base
        if isinstance(entry.how, GateRecipe):
            identity = dict(entry.how.settings().items() - {("loss_on", "all")})  # the first runs had no such field
        else:
            identity = entry.how | {"model": base.model, "block_size": base.block_size, "precision": base.precision}
        identity |= {"own_code": entry.gate.__name__} if entry.gate else {}
        data = backbones.load_source(base.model, job.data, base.length).describe()
        return records.run_folder(job.home, "sas", identity | data)

    def load(self, entry: Entry, folder: Path, device: str) -> "sas.Handle":
        if isinstance(entry.how, GateRecipe):
            return training.prepare(entry.how, device, gates=folder)
        if entry == UNTRAINED:
            return training.prepare(replace(self.base, **entry.how), device)
        model = backbones.load_model(self.base.model, self.base.precision, device)
        options: dict[str, Any] = {"dense_layers": (), **entry.how}
        return sas.sparsify(model, self.base.block_size, **options)

    def run(self, job: Job, entry: Entry) -> Stored:
        """Trains the entry if it has a recipe, and then takes it through the plan."""
        folder = self.folder_of(entry, job)
        run = Run(entry.method, entry.label)
        if isinstance(entry.how, GateRecipe):
            try:
                trained = training.train(
                    entry.how.unasked(), folder, job.data, job.device, job.processes == 1, gate=entry.gate, resume=True
                )
            except FloatingPointError:  # a run that diverges is a result too
                return replace(run, recipe=entry.how.settings(), diverged=True).store()
            run = replace(run, recipe=trained["settings"], training=trained["values"])
        else:
            run = replace(run, dense_layers=entry.how.get("dense_layers", []))
        if entry.ships_as:
            ship(folder, job.home / entry.ships_as)

        handle = cache(lambda: self.load(entry, folder, job.device))  # only if something is left to measure
        for trial, size, methods, needle_texts in self.plan:
            if methods and entry.method not in methods:
                continue
            measure, length, top_k, text = trial
            budget = 0 if entry == DENSE else top_k  # one dense measurement serves for every top_k
            path = folder / f"{slug(f'{measure} at {length} top_k {budget} {text} size {size}')}.json"
            if not path.exists():
                source = backbones.load_source(self.base.model, job.data, length)
                if text and isinstance(source, Corpus):
                    keep_only(text, source)
                test = measures.prepare(measure, source, size, by_passage=True, needle_texts=needle_texts)
                with handle().using(top_k=top_k):
                    records.save(records.make(measure, trial._asdict(), asdict(test(handle())), job.device), path)
            run.results[trial] = results.parse_result(measure, records.load(path)["values"])
        return run.store()


def measure(job: Job) -> Stored:
    study = GATE_STUDIES[job.name]
    rows = job.map(partial(study.run, job), study.entries)
    return records.make(job.name, {"title": study.title} | study.base.settings(), rows, job.device)


def keep_only(text: str, corpus: Corpus) -> None:
    """Keeps the test documents that are "prose", or those that are "code". The corpus names each one's file."""
    names = loader.load(corpus.data, column="name").split()["test"]
    kinds = ["code" if str(name).endswith(".py") else "prose" for name in names]
    documents = corpus.documents["test"]
    corpus.documents["test"] = [each for each, kind in zip(documents, kinds, strict=True) if kind == text]


def ship(run: Path, folder: Path) -> None:
    """Writes a run's gates as the package ships them: in float16, with a default that suits long text."""
    state, description = files.read(run)
    description["settings"] |= {"top_k": SHIPPED_TOP_K, "dense_layers": SHIPPED_DENSE_LAYERS}
    halves = {name: tensor.half() for name, tensor in state.items()}
    storage.save_tensors(folder / files.OURS, "gates", halves, description)


DENSE = Entry(results.DENSE, "dense", {})
UNTRAINED = Entry("our-start-untrained", "untrained selector", {"method": "attngate", "pinned": True})
TABLE_1: dict[str, dict[str, Any]] = {  # the paper's ablations, and its rival
    "softmax gate, full scope": {"scope": "full"},
    "outer gate": {"scope": "full", "gate": "outer"},
    "sigmoid gate": {"scope": "full", "gate": "sigmoid"},
    "raw logits": {"scope": "full", "gate": "raw"},
    "straight-through": {"scope": "full", "gate": "straight-through"},
    "sparse scope (SAS)": {"scope": "sparse"},
    "noise scope": {"scope": "noise"},
    "distillation": {"distil": 1.0},
}
LABELS = {slug(label): label for label in TABLE_1}
VARIANTS = {key: TABLE_1[label] for key, label in LABELS.items()}


def baselines(*keys: str) -> list[Entry]:
    return [Entry(key, BASELINES[key].label, {"method": key, "pinned": BASELINES[key].pinned}) for key in keys]


def variants(base: GateRecipe, seeds: Sequence[int]) -> list[Entry]:
    return [Entry(key, LABELS[key], base.but(**VARIANTS[key], seed=seed)) for key in VARIANTS for seed in seeds]


def tenth_of_softmax(scores: Tensor, top_k: int) -> Tensor:
    """The toy's last dial: in training, the tokens that are always read gain tenfold on the others."""
    return scores.softmax(-1) / 10


def quieter(recipe: GateRecipe, seeds: Sequence[int]) -> list[Entry]:
    label = "sparse scope, not pinned, gates ÷ 10"
    return [Entry("quieter", label, recipe.but(scope="sparse", seed=seed), gate=tenth_of_softmax) for seed in seeds]


SAS = recipes.SAS.but(seed=10)  # the recipes were chosen on other seeds
SAS_ALONE = SAS.but(distil=0.0, scope="full", learning_rate=1e-3, norm_rate=30.0)
SAS_4096 = recipes.SAS_4096.but(seed=10)
DISTILLED_4096 = SAS_4096.but(**DISTIL_ONLY)
SHIPPING = [
    Entry(results.SAS_4096, "SAS, trained at 4,096", SAS_4096, "smollm2-135m"),
    Entry(results.DISTILLATION_4096, "distillation, trained at 4,096", DISTILLED_4096, "smollm2-135m-distilled"),
]
AT_SCALE = GateStudy(
    title="SAS and distillation on 6.6 million tokens",
    base=SAS,
    entries=[
        DENSE,
        *baselines("oracle", "first-and-window", "quest"),
        UNTRAINED,
        *(Entry(results.SAS, "SAS", SAS.but(seed=seed)) for seed in (10, 11)),
        *(Entry(results.DISTILLATION, "distillation", SAS.but(**DISTIL_ONLY, seed=seed)) for seed in (10, 11)),
        Entry("distillation-first-half-only", "distillation, first 200 steps", SAS.but(**DISTIL_ONLY, steps=200)),
        Entry("sas-alone-full-scope", "SAS with no distillation", SAS_ALONE),
        *SHIPPING,
    ],
    plan=[
        *(Planned(Trial("loss", 1024, top_k), 48) for top_k in (2, 3, 5, 7, 15)),
        *(Planned(Trial("loss", 4096, top_k), 24) for top_k in (3, 7, 15, 31)),
        *(Planned(Trial("coverage", 1024, top_k), 16, (results.SAS, results.DISTILLATION)) for top_k in (3, 7, 15)),
    ],
)

GATES = (results.SAS_4096, results.DISTILLATION_4096)
SAS_AND_DENSE = (results.SAS_4096, results.DENSE)
SHIPPED = GateStudy(
    title="The shipped selector weights: needles, coverage and generation",
    base=SAS_4096,
    entries=[DENSE, *(Entry(each.method, each.label, {"gates": each.ships_as}) for each in SHIPPING)],
    plan=[
        *(Planned(Trial("loss", 1024, top_k), 8, GATES) for top_k in (2, 7)),  # to compare with the GPU's record
        *(Planned(Trial("needles", 2048, top_k, text), 8) for top_k in (15, 255) for text in TEXTS),
        *(Planned(Trial("needles", 8192, top_k, text), 8, SAS_AND_DENSE) for top_k in (15, 255) for text in TEXTS),
        Planned(Trial("needles", 8192, 127, "code"), 8, SAS_AND_DENSE),  # the paper's budget of 2,048 tokens
        Planned(Trial("coverage", 1024, 7), 32, GATES),
        Planned(Trial("generation", 256, 3), 32),
    ],
)

DEFAULT_AND_DENSE = (results.CHOSEN_DENSE, results.DENSE)
SAS_GATES: dict[str, Any] = {"gates": "smollm2-135m"}
DENSE_LAYERS = GateStudy(
    title="The few layers that fetch distant facts, kept dense",
    base=SAS_4096.but(top_k=SHIPPED_TOP_K),
    entries=[
        DENSE,
        Entry(results.ALL_SPARSE, "all layers sparse", SAS_GATES),
        Entry(results.CHOSEN_DENSE, "chosen layers dense", SAS_GATES | {"dense_layers": SHIPPED_DENSE_LAYERS}),
        Entry(results.CONTROL_DENSE, "other layers dense", SAS_GATES | {"dense_layers": CONTROL_LAYERS}),
    ],
    plan=[
        Planned(Trial("lookups", 1024, top_k=1), 4, (results.DENSE,)),  # dense attention reads all, at any top_k
        *(
            Planned(Trial("tradeoff", length, SHIPPED_TOP_K, text), 2, DEFAULT_AND_DENSE, needle_texts=8)
            for length in (2048, 4096, 6144)
            for text in TEXTS
        ),
        *(Planned(Trial("tradeoff", 8192, SHIPPED_TOP_K, text), 2, needle_texts=8) for text in TEXTS),
    ],
)

SMALL = recipes.LAPTOP.but(precision="bfloat16", validation_size=4, seed=10)
CAPPED = Entry("sas-our-recipe", "capped gate", SMALL)
LAPTOP = GateStudy(
    title="What a laptop's run of 307,200 tokens gives",
    base=SMALL,
    entries=[
        DENSE,
        *baselines(*BASELINES),
        UNTRAINED,
        CAPPED,
        Entry(results.DISTILLATION, "distillation", SMALL.but(**DISTIL_ONLY)),
        Entry("our-recipe-the-paper-s-gate", "SAS, full scope", SMALL.but(gate="softmax")),
        Entry(results.AS_PUBLISHED, "SAS, the paper's whole recipe", SMALL.but(**AS_PUBLISHED)),
    ],
    plan=[Planned(Trial("loss", 1024, 7), 48)],
)

SHORT = SMALL.but(**AS_PUBLISHED).but(
    pinned=True, length=256, block_size=8, top_k=3, steps=300, validate_every=30, learning_rate=3e-3, distil_rate=3e-3
)
UNPINNED = SHORT.but(pinned=False)
ABLATIONS = GateStudy(
    title="Each way to train the selector, on SmolLM2-135M",
    base=SHORT,
    entries=[
        DENSE,
        *baselines("first-and-window"),
        *variants(SHORT, seeds=(11, 12, 13)),
        *(Entry("unpinned", "sparse scope, not pinned", UNPINNED.but(seed=seed)) for seed in (11, 12, 13)),
        *quieter(UNPINNED, seeds=(11, 12, 13)),
    ],
    plan=[Planned(Trial("loss", SHORT.length, SHORT.top_k), 48)],
)

UNPINNED_ORACLE = Entry("oracle", "oracle", {"method": "oracle", "pinned": False})
ON_RECALL = GateStudy(
    title="Each way to train the selector, on the tiny recall model",
    base=RECALL,
    entries=[
        DENSE,
        UNPINNED_ORACLE,
        *baselines("window"),
        *variants(RECALL, seeds=(10, 11)),
        *quieter(RECALL, seeds=(10, 11)),
    ],
    plan=[Planned(Trial("loss", RECALL.length, RECALL.top_k), 64)],
)

GATE_STUDIES = {
    "sas-at-scale": AT_SCALE,
    "smollm2-135m": SHIPPED,
    "sas-laptop": LAPTOP,
    "sas-ablations": ABLATIONS,
    "sas-recall": ON_RECALL,
    "dense-layers": DENSE_LAYERS,
}
STUDIES = {
    **{
        name: Measurement(each.title, measure, report.study, each is not ON_RECALL)
        for name, each in GATE_STUDIES.items()
    },
    **pretraining.STUDIES,
    example.NAME: example.STUDY,
    dials.NAME: dials.STUDY,
    why.NAME: why.STUDY,
}
