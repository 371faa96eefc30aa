"""A gate recipe is everything that decides a SAS training run."""

import math
from dataclasses import dataclass
from typing import Any

from teachkit import checks
from teachkit.experiments.settings import Fields, from_preset
from teachkit.sas import ablations

RECALL_MODEL, SMOLLM2 = "recall-tiny", "HuggingFaceTB/SmolLM2-135M"


@dataclass(frozen=True)
class GateRecipe(Fields):
    """The defaults are our recipe for a small budget. docs/sas-training.md explains each field."""

    model: str = SMOLLM2
    length: int = 1024
    block_size: int = 16
    top_k: int = 7
    pinned: bool = True
    method: str = "attngate"
    init: str = "attention"
    gate: str = "capped"
    scope: str = "full"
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
        checks.one_of(("attngate", "retrieval"), method=self.method)
        checks.one_of(("attention", "xavier"), init=self.init)
        checks.one_of(ablations.GATES, gate=self.gate)
        checks.one_of(ablations.SCOPES, scope=self.scope)
        checks.one_of(("float32", "bfloat16"), precision=self.precision)
        checks.flag(pinned=self.pinned)
        counts = "block_size steps batch_size validate_every validation_size"
        checks.at_least(1, **{name: getattr(self, name) for name in counts.split()})
        checks.at_least(1 + self.pinned, top_k=self.top_k)
        checks.at_least(self.budget + 1, length=self.length)  # else every block is read
        checks.at_least(0, seed=self.seed)
        checks.between(0, 1, distil=self.distil, warmup=self.warmup)
        rates = "learning_rate distil_rate norm_rate backbone_rate clip"
        checks.between(0, math.inf, **{name: getattr(self, name) for name in rates.split()})
        if self.backbone_rate and self.distil == 1:
            raise ValueError(f"distillation alone trains no backbone, got backbone_rate {self.backbone_rate}")

    @property
    def budget(self) -> int:
        """The most tokens that a query reads."""
        return (self.top_k + 1) * self.block_size

    @property
    def switch(self) -> int:
        """The first step on the language model's loss."""
        return round(self.distil * self.steps)

    def rates(self, step: int) -> list[float]:
        """For the projections, norms and backbone. Each phase has a linear rise, and a cosine down to a hundredth."""
        distilling = step < self.switch
        step, steps = (step, self.switch) if distilling else (step - self.switch, self.steps - self.switch)
        share = min((step + 1) / max(self.warmup * steps, 1), 0.505 + 0.495 * math.cos(math.pi * step / steps))
        if distilling:
            return [share * self.distil_rate] * 3
        return [share * self.learning_rate * times for times in (1, self.norm_rate, self.backbone_rate)]


OURS = GateRecipe()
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
JOINT = OURS.but(method="retrieval", gate="softmax", learning_rate=4e-5, backbone_rate=0.5, norm_rate=1.0, distil=0.0)

PRESETS = {
    "recall": RECALL,
    "small": OURS,
    "distil": OURS.but(distil=1.0, norm_rate=1.0),
    "joint": JOINT,
    "qwen3-paper": GateRecipe(
        model="Qwen/Qwen3-4B",
        length=32768,
        block_size=64,
        top_k=31,
        steps=2930,
        batch_size=32,
        precision="bfloat16",
        validate_every=200,
        validation_size=32,
        **AS_PUBLISHED,
    ),
}


def preset(name: str = "recall", **changes: Any) -> GateRecipe:
    return from_preset("sas", PRESETS, name, changes)
