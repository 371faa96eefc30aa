"""A recipe is everything that decides a SAB training run. Presets are named recipes."""

import math
from dataclasses import dataclass
from typing import Any

from teachkit import checks
from teachkit.experiments.settings import Fields, from_preset
from teachkit.sab import SAB, Transformer, zoo
from teachkit.sab.tasks import images, text

OWN_TASK = "own"  # what a run stores when it was given a task as an object
TASKS = ("copying", "adding", "text", *text.HUB, *images.HUB, OWN_TASK)
NOVELTY_INITS = ("novelty", "reversed")
INITS = ("pytorch", "wide", *NOVELTY_INITS, "chrono")


@dataclass(frozen=True)
class Recipe(Fields):
    """The defaults are those of the preset `copying-exact`. docs/sab-training.md explains each field."""

    task: str = "copying"
    length: int = 100
    model: str = "sab"
    hidden_size: int = 64
    score_size: int = 32
    k_top: int | None = 5
    k_att: int = 2
    k_trunc: int | None = 5
    gradient_floor: float = 0.0
    init: str = "novelty"
    query_scale: float = 2.5
    steps: int = 8000
    batch_size: int = 32
    learning_rate: float = 6e-3
    scorer_rate: float = 0.1
    beta2: float = 0.99
    warmup: int = 300
    peak_until: int | None = None
    decay: float = 0.3
    clip: float = 1.0
    curriculum: float = 0.0
    shift_grid: bool = False
    stop_at: float | None = 0.995
    validate_every: int = 200
    validation_size: int = 256
    snapshot_at: tuple[int, ...] = ()
    seed: int = 0

    def __post_init__(self) -> None:
        checks.one_of(TASKS, task=self.task)
        checks.one_of(zoo.MODELS, model=self.model)
        checks.one_of(INITS, init=self.init)
        checks.at_least(1, length=self.length, hidden_size=self.hidden_size, score_size=self.score_size)
        checks.at_least(1, k_att=self.k_att, steps=self.steps, batch_size=self.batch_size)
        checks.at_least(1, validate_every=self.validate_every, validation_size=self.validation_size)
        checks.at_least(1, k_top=self.k_top, k_trunc=self.k_trunc, peak_until=self.peak_until, or_none=True)
        checks.at_least(0, seed=self.seed, warmup=self.warmup)
        checks.between(0, math.inf, learning_rate=self.learning_rate, scorer_rate=self.scorer_rate, clip=self.clip)
        checks.between(0, math.inf, gradient_floor=self.gradient_floor, query_scale=self.query_scale)
        checks.between(0, 1, beta2=self.beta2, decay=self.decay, curriculum=self.curriculum)
        checks.between(0, 1, stop_at=1 if self.stop_at is None else self.stop_at)
        checks.flag(shift_grid=self.shift_grid)
        listed = isinstance(self.snapshot_at, list | tuple)
        if not listed or not all(isinstance(step, int) for step in self.snapshot_at):
            raise ValueError(f"snapshot_at must be a list of steps, such as [0,100], got {self.snapshot_at!r}")
        object.__setattr__(self, "snapshot_at", tuple(self.snapshot_at))
        if self.init == "chrono" and not self.model.startswith("lstm"):
            raise ValueError(f"init 'chrono' is for the plain LSTMs, got model {self.model!r}")
        if self.curriculum and self.task != "copying":
            raise ValueError(f"curriculum is for the copying task, got task {self.task!r}: set curriculum=0")
        if self.model == "transformer" and self.task not in images.HUB:
            raise ValueError(f"the transformer is for the image tasks, got task {self.task!r}")

    def unused(self) -> dict[str, str]:
        kind, fixed = zoo.MODELS[self.model]
        taken = set(zoo.ARGUMENTS[kind]) - set(fixed)
        ignored = {"k_top", "k_att", "k_trunc", "score_size"} - taken
        has_scorer = issubclass(kind, SAB)
        if not has_scorer:
            ignored |= {"scorer_rate", "query_scale", "shift_grid"}
        if kind is Transformer or (not has_scorer and self.init in NOVELTY_INITS):
            ignored.add("init")
        if kind is not SAB or "k_top" in fixed:
            ignored.add("gradient_floor")
        unused = dict.fromkeys(sorted(ignored), f"model {self.model!r} does not use it")
        if "k_trunc" in fixed:
            unused["k_trunc"] = f"model {self.model!r} has full BPTT: use model '{self.model}-truncated'"
        if self.k_top is None:
            unused["gradient_floor"] = "the floor is for the threshold rule, and this model reads by softmax"
        if self.init not in NOVELTY_INITS:
            unused["query_scale"] = f"it is part of the novelty start, and init is {self.init!r}"
        if self.peak_until and self.peak_until >= self.steps:
            unused["peak_until"] = f"the run ends at step {self.steps}"
        if not all(0 <= step <= self.steps for step in self.snapshot_at):
            unused["snapshot_at"] = f"the run has only the steps 0 to {self.steps}"
        return unused

    def rate(self, step: int) -> float:
        """The share of the learning rate at this step: a linear rise, a plateau, and a linear fall to 0.

        After step `peak_until`, the plateau sinks in proportion to 1 / step, down to a quarter of its height.
        """
        rise = (step + 1) / max(self.warmup, 1)
        fall = (1 - step / self.steps) / self.decay if self.decay else 1
        height = max(1 / 4, self.peak_until / max(step, self.peak_until)) if self.peak_until else 1
        return height * min(1, rise, fall)


EXACT = Recipe()
COPYING = EXACT.but(
    gradient_floor=0.1,
    query_scale=1.0,
    learning_rate=0.014,
    scorer_rate=0.2,
    peak_until=1100,
    steps=20_000,
    validate_every=100,
    validation_size=512,
)
CURRICULUM = EXACT.but(curriculum=0.8, steps=3200, warmup=100, learning_rate=1e-2, validate_every=100, stop_at=0.999)
ADDING = EXACT.but(task="adding", length=200, k_top=10, k_trunc=10, steps=4000, stop_at=None)
REAL_DATA = EXACT.but(warmup=0, stop_at=None, validate_every=500, validation_size=1024)
TEXT = REAL_DATA.but(task="text", hidden_size=192, k_trunc=10, k_att=10, steps=4000, init="wide", scorer_rate=1.0)
IMAGES = REAL_DATA.but(length=196, k_trunc=14, k_top=10, k_att=14, steps=5000, learning_rate=3e-3)

# What the paper states is in docs/sab-training.md. The rest is the default of the authors' code, or ours.
PAPER = Recipe(
    hidden_size=128,
    score_size=128,
    init="pytorch",
    steps=200_000,
    batch_size=64,
    learning_rate=1e-3,
    scorer_rate=1.0,
    beta2=0.999,
    warmup=0,
    decay=0.0,
    stop_at=None,
    validate_every=1000,
    validation_size=4096,
)
PAPER_TEXT = PAPER.but(hidden_size=1000, k_trunc=20, k_top=10, k_att=20, learning_rate=2e-3)
PAPER_IMAGES = PAPER.but(k_top=10, steps=84_000)

PRESETS = {
    "copying": COPYING,
    "copying-long": COPYING.but(length=300),
    "copying-exact": EXACT,
    "copying-curriculum": CURRICULUM,
    "copying-live": CURRICULUM.but(stop_at=0.995, steps=4000, curriculum=0.6, gradient_floor=0.1),
    "adding": ADDING,
    "text": TEXT,
    "ptb": TEXT.but(task="ptb"),
    "text8": TEXT.but(task="text8", length=180),
    "pmnist": IMAGES.but(task="pmnist"),
    "pfashion": IMAGES.but(task="pfashion"),
    "cifar10": IMAGES.but(task="cifar10", length=256, k_trunc=16, k_att=16),
    "copying-paper": PAPER,
    "adding-paper": PAPER.but(task="adding", length=200, k_top=10, k_trunc=10),
    "ptb-paper": PAPER_TEXT.but(task="ptb", batch_size=32, steps=157_000),
    "text8-paper": PAPER_TEXT.but(task="text8", length=180, steps=234_000),
    "pmnist-paper": PAPER_IMAGES.but(task="pmnist", length=784, k_trunc=50, k_att=50),
    "cifar10-paper": PAPER_IMAGES.but(task="cifar10", length=1024, k_trunc=16, k_att=16),
}


def preset(name: str = "copying", **changes: Any) -> Recipe:
    return from_preset("sab", PRESETS, name, changes)
