"""SAS's studies. Each is data: what to train, what to compare it with, and what to measure on which of them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from teachkit.experiments.sas.evaluation import BASELINES
from teachkit.experiments.sas.recipes import AS_PUBLISHED, OURS, RECALL, GateRecipe, preset


class Trial(NamedTuple):
    """One of evaluate_sas.MEASURES, on `size` test sequences."""

    measure: str
    size: int
    labels: tuple[str, ...] | None = None  # None is every method
    top_k: int | None = None
    length: int | None = None


@dataclass(frozen=True)
class GateStudy:
    title: str
    base: GateRecipe  # the model, length and budget of the methods that are not trained
    runs: list[tuple[str, GateRecipe]]
    untrained: dict[str, dict[str, Any]]  # the arguments of `sparsify`
    trials: dict[str, Trial]
    ships: dict[str, str] = field(default_factory=dict)  # a label, and the name of its gates


DENSE, FLOOR, QUEST, DISTILLED, SAS = "dense", "first block + window", "Quest", "distillation", "SAS, our recipe"
START, UNCAPPED = "our start, untrained", "our recipe, the paper's gate"
QUICKLY: dict[str, Any] = {"precision": "bfloat16", "validation_size": 4, "seed": 10}  # tuned on other seeds
MAIN = OURS.but(**QUICKLY)
RIVALS = (QUEST, DISTILLED, SAS)
SHORT = MAIN.but(**AS_PUBLISHED).but(
    pinned=True, length=256, block_size=8, top_k=3, steps=60, validate_every=15, learning_rate=3e-3, distil_rate=3e-3
)

VARIANTS: dict[str, dict[str, Any]] = {  # the rows of the paper's Table 1, and its rival
    "softmax gate, full scope": {"scope": "full"},
    "outer gate": {"scope": "full", "gate": "outer"},
    "sigmoid gate": {"scope": "full", "gate": "sigmoid"},
    "raw logits": {"scope": "full", "gate": "raw"},
    "straight-through": {"scope": "full", "gate": "straight-through"},
    "sparse scope (SAS)": {"scope": "sparse"},
    "noise scope": {"scope": "noise"},
    DISTILLED: {"distil": 1.0},
}

STUDIES = {
    "smollm2-135m": GateStudy(
        "Gates for SmolLM2-135M that read an eighth of the context",
        MAIN,
        [
            (SAS, MAIN),
            (DISTILLED, preset("distil", **QUICKLY)),
            (UNCAPPED, MAIN.but(gate="softmax")),
            ("SAS, the paper's recipe", MAIN.but(**AS_PUBLISHED)),
        ],
        {
            DENSE: {},
            "oracle": BASELINES["oracle"],
            "sliding window": BASELINES["window"],
            "StreamingLLM": BASELINES["streaming"],
            FLOOR: BASELINES["first-and-window"],
            QUEST: BASELINES["quest"],
            START: {"method": "attngate", "pinned": True},
        },
        {
            "loss": Trial("loss", 48),
            **{f"loss at top_k {k}": Trial("loss", 8, (FLOOR, *RIVALS), top_k=k) for k in (3, 15)},
            "loss at 4096": Trial("loss", 6, (DENSE, FLOOR, *RIVALS), top_k=31, length=4096),
            "needles": Trial("needles", 4, (DENSE, *RIVALS)),
            **{f"coverage at top_k {k}": Trial("coverage", 4, (DISTILLED, SAS), top_k=k) for k in (3, 7, 15)},
            "generation": Trial("generation", 16, (DENSE, DISTILLED, SAS)),
        },
        {SAS: "smollm2-135m", DISTILLED: "smollm2-135m-distilled"},
    ),
    "sas-ablations": GateStudy(
        "Each way to train the selector, on SmolLM2-135M, from one start",
        SHORT,
        [(label, SHORT.but(**changes)) for label, changes in VARIANTS.items()],
        {DENSE: {}, FLOOR: BASELINES["first-and-window"]},
        {"loss": Trial("loss", 24)},
    ),
    "sas-recall": GateStudy(
        "Each way to train the selector, on the tiny recall model",
        RECALL,
        [(label, RECALL.but(**changes, seed=seed)) for label, changes in VARIANTS.items() for seed in (10, 11)],
        {DENSE: {}, "oracle": {"method": "oracle"}, "sliding window": BASELINES["window"]},
        {"loss": Trial("loss", 64)},
    ),
}
