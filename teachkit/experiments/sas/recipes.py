"""A gate recipe is everything that decides a SAS training run."""

import math
from dataclasses import dataclass
from typing import Any

from teachkit import checks
from teachkit.experiments.settings import Fields, from_preset
from teachkit.sas import ablations, attention

RECALL_MODEL = "recall-tiny"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M"
PRECISIONS = ("float32", "bfloat16")


@dataclass(frozen=True)
class GateRecipe(Fields):
    """The defaults are a run that a laptop finishes, with the capped gate. docs/sas-training.md explains each field."""

    model: str = SMOLLM2
    length: int = 1024
    block_size: int = 16
    top_k: int = 7
    pinned: bool = True
    method: str = "attngate"
    init: str = "attention"
    gate: str = "capped"
    scope: str = "full"
    loss_on: str = "all"
    distil: float = 0.5
    steps: int = 300
    batch_size: int = 1
    learning_rate: float = 1e-4
    distil_rate: float = 5e-4
    norm_rate: float = 30.0
    backbone_rate: float = 0.0
    warmup: float = 0.03
    clip: float = 1.0
    precision: str = "float32"
    validate_every: int = 75
    validation_size: int = 8
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.model, str):
            raise ValueError(f"model must be a Hub name or a folder, as text, got {self.model!r}")
        for name in ("gate", "method"):
            if callable(getattr(self, name)):
                raise ValueError(f"a recipe's {name} is a name: give your own to train, as train(..., {name}=...)")
        checks.one_of(("attngate", "retrieval"), method=self.method)
        checks.one_of(("attention", "xavier"), init=self.init)
        checks.one_of(ablations.GATES, gate=self.gate)
        checks.one_of(attention.SCOPES, scope=self.scope)
        checks.one_of(("all", "assistant"), loss_on=self.loss_on)
        checks.one_of(PRECISIONS, precision=self.precision)
        checks.flag(pinned=self.pinned)
        checks.at_least(1, block_size=self.block_size, steps=self.steps, batch_size=self.batch_size)
        checks.at_least(1, validate_every=self.validate_every, validation_size=self.validation_size)
        checks.at_least(1 + self.pinned, top_k=self.top_k)
        checks.at_least(self.budget_tokens + 1, length=self.length)  # else every block is read
        checks.at_least(0, seed=self.seed)
        checks.between(0, 1, distil=self.distil, warmup=self.warmup)
        checks.between(0, math.inf, learning_rate=self.learning_rate, distil_rate=self.distil_rate, clip=self.clip)
        checks.between(0, math.inf, norm_rate=self.norm_rate, backbone_rate=self.backbone_rate)
        if self.backbone_rate and self.distil == 1:
            raise ValueError(f"distillation alone trains no backbone, got backbone_rate {self.backbone_rate}")

    def unused(self) -> dict[str, str]:
        reasons = {}
        if self.distil_steps == self.steps:
            for name in ("gate", "scope", "learning_rate", "norm_rate", "backbone_rate"):
                reasons[name] = "every step distils"
        if self.distil_steps == 0:
            reasons["distil_rate"] = "no step distils"
        if self.method != "attngate":
            reasons["init"] = "it starts only the method attngate"
        return reasons

    @property
    def budget_tokens(self) -> int:
        return budget_tokens(self.top_k, self.block_size)

    @property
    def distil_steps(self) -> int:
        """The number of steps that distil, before the language model's loss takes over."""
        return round(self.distil * self.steps)

    def rates(self, step: int) -> list[float]:
        """The learning rates of the selectors' projections, of their norms, and of the backbone."""
        if step < self.distil_steps:
            return [self.share_of_peak(step, self.distil_steps) * self.distil_rate] * 3
        rate = self.share_of_peak(step - self.distil_steps, self.steps - self.distil_steps) * self.learning_rate
        return [rate, rate * self.norm_rate, rate * self.backbone_rate]

    def share_of_peak(self, step: int, steps: int) -> float:
        """The schedule of one phase: a linear rise, and a cosine down to a hundredth."""
        rise = (step + 1) / max(self.warmup * steps, 1)
        cosine = 0.505 + 0.495 * math.cos(math.pi * step / steps)
        return min(rise, cosine)


def budget_tokens(top_k: int, block_size: int) -> int:
    """The most tokens that a query reads: the blocks that are selected, and its own."""
    return (top_k + 1) * block_size


LAPTOP = GateRecipe()
SAS = GateRecipe(  # the paper's gate and scope. The pinned first block, the start and the distillation first are ours.
    gate="softmax",
    scope="sparse",
    steps=400,
    batch_size=16,
    distil_rate=3e-3,
    learning_rate=3e-4,
    norm_rate=10.0,
    precision="bfloat16",
    validate_every=50,
    validation_size=16,
)
SAS_4096 = SAS.but(length=4096, batch_size=4, top_k=15)
DISTIL_ONLY: dict[str, Any] = {"distil": 1.0, "norm_rate": 1.0}
AS_PUBLISHED: dict[str, Any] = {
    "pinned": False,
    "init": "xavier",
    "gate": "softmax",
    "scope": "sparse",
    "distil": 0.0,
    "learning_rate": 1e-3,
    "norm_rate": 1.0,
}
RECALL = GateRecipe(
    model=RECALL_MODEL,
    length=128,
    block_size=8,
    top_k=2,
    pinned=False,
    init="xavier",
    distil=0.0,
    steps=200,
    batch_size=16,
    learning_rate=1e-2,
    distil_rate=1e-2,
    norm_rate=1.0,
    validate_every=10,
    validation_size=32,
    gate="softmax",
)
JOINT = GateRecipe(method="retrieval", gate="softmax", learning_rate=4e-5, backbone_rate=0.5, norm_rate=1.0, distil=0.0)

PRESETS = {
    "recall": RECALL,
    "small": LAPTOP,
    "distil": LAPTOP.but(**DISTIL_ONLY),
    "sas": SAS,
    "sas-4096": SAS_4096,
    "joint": JOINT,
    "qwen3-paper": GateRecipe(
        model="Qwen/Qwen3-4B",
        length=32768,
        block_size=64,
        top_k=31,
        loss_on="assistant",
        steps=2930,
        batch_size=32,
        precision="bfloat16",
        validate_every=200,
        validation_size=32,
        **AS_PUBLISHED,
    ),
}


def preset(name: str = "recall", **changes: Any) -> GateRecipe:
    """A named recipe, with some of its fields changed."""
    return from_preset("sas", PRESETS, name, changes)
