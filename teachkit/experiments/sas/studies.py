"""SAS's studies. Each is data: what to train, what to compare it with, and what to measure on which of them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from teachkit.experiments.sas import methods, recipes
from teachkit.experiments.sas.recipes import AS_PUBLISHED, DISTIL_ONLY, RECALL, GateRecipe
from teachkit.experiments.sas.runs import Trial

Untrained = dict[str, Any]  # the arguments of `sparsify` for a method that the study does not train
SHIPPED_TOP_K = 255  # the shipped gates' default budget: the smallest tried that keeps the needles at 8,192 tokens


class Planned(NamedTuple):
    trial: Trial
    size: int  # test sequences
    methods: tuple[str, ...] | None = None  # None is every method


@dataclass(frozen=True)
class GateStudy:
    title: str
    base: GateRecipe  # the model and the block size of the methods that are not trained
    untrained: dict[str, Untrained]
    trained: list[tuple[str, GateRecipe]]
    plan: list[Planned]
    ships: dict[str, str] = field(default_factory=dict)  # a method, and the name under which its gates ship


BASELINES: dict[str, Untrained] = {
    methods.DENSE: {},
    methods.ORACLE: {"method": "oracle", "pinned": True},
    methods.WINDOW: {"method": "window", "pinned": False},
    methods.STREAMING: {"method": "streaming", "pinned": False},
    methods.FIRST_AND_WINDOW: {"method": "window", "pinned": True},
    methods.QUEST: {"method": "quest", "pinned": True},
    methods.UNTRAINED: {"method": "attngate", "pinned": True},
}
VARIANTS: dict[str, dict[str, Any]] = {  # the rows of the paper's Table 1, and its rival
    methods.FULL_SCOPE: {"scope": "full"},
    methods.OUTER: {"scope": "full", "gate": "outer"},
    methods.SIGMOID: {"scope": "full", "gate": "sigmoid"},
    methods.RAW: {"scope": "full", "gate": "raw"},
    methods.STRAIGHT_THROUGH: {"scope": "full", "gate": "straight-through"},
    methods.SPARSE_SCOPE: {"scope": "sparse"},
    methods.NOISE_SCOPE: {"scope": "noise"},
    methods.DISTILLATION: {"distil": 1.0},
}


def baselines(*keys: str) -> dict[str, Untrained]:
    return {key: BASELINES[key] for key in keys}


SAS = recipes.SAS.but(seed=10)  # the recipes were chosen on other seeds
SAS_4096 = recipes.SAS_4096.but(seed=10)
AT_SCALE = GateStudy(
    title="SAS and distillation on 6.6 million tokens",
    base=SAS,
    untrained=baselines(methods.DENSE, methods.ORACLE, methods.FIRST_AND_WINDOW, methods.QUEST, methods.UNTRAINED),
    trained=[
        (methods.SAS, SAS),
        (methods.SAS, SAS.but(seed=11)),
        (methods.DISTILLATION, SAS.but(**DISTIL_ONLY)),
        (methods.DISTILLATION, SAS.but(**DISTIL_ONLY, seed=11)),
        (methods.HALF_DISTILLED, SAS.but(**DISTIL_ONLY, steps=200)),
        (methods.SAS_ALONE, SAS.but(distil=0.0, scope="full", learning_rate=1e-3, norm_rate=30.0)),
        (methods.SAS_4096, SAS_4096),
        (methods.DISTILLATION_4096, SAS_4096.but(**DISTIL_ONLY)),
    ],
    plan=[
        *(Planned(Trial("loss", 1024, top_k), 48) for top_k in (2, 3, 5, 7, 15)),
        *(Planned(Trial("loss", 4096, top_k), 24) for top_k in (3, 7, 15, 31)),
        *(Planned(Trial("coverage", 1024, top_k), 16, (methods.SAS, methods.DISTILLATION)) for top_k in (3, 7, 15)),
    ],
    ships={methods.SAS_4096: "smollm2-135m", methods.DISTILLATION_4096: "smollm2-135m-distilled"},
)

GATES = (methods.SAS_4096, methods.DISTILLATION_4096)
SAS_AND_DENSE = (methods.SAS_4096, methods.DENSE)
TEXTS = ("prose", "code")
SHIPPED = GateStudy(
    title="The shipped selector weights: needles, coverage and generation",
    base=SAS_4096,
    untrained=baselines(methods.DENSE) | {method: {"gates": name} for method, name in AT_SCALE.ships.items()},
    trained=[],
    plan=[
        *(Planned(Trial("loss", 1024, top_k), 8, GATES) for top_k in (2, 7)),  # to compare with the GPU's record
        *(Planned(Trial("needles", 2048, top_k, text), 8) for top_k in (15, SHIPPED_TOP_K) for text in TEXTS),
        *(
            Planned(Trial("needles", 8192, top_k, text), 8, SAS_AND_DENSE)
            for top_k in (15, SHIPPED_TOP_K)
            for text in TEXTS
        ),
        Planned(Trial("needles", 8192, 127, "code"), 8, SAS_AND_DENSE),  # the paper's budget of 2,048 tokens
        Planned(Trial("coverage", 1024, 7), 32, GATES),
        Planned(Trial("generation", 256, 3), 32),
    ],
)

SMALL = recipes.LAPTOP.but(precision="bfloat16", validation_size=4, seed=10)
LAPTOP = GateStudy(
    title="What a laptop's run of 307,200 tokens gives",
    base=SMALL,
    untrained=BASELINES,
    trained=[
        (methods.CAPPED, SMALL),
        (methods.DISTILLATION, SMALL.but(**DISTIL_ONLY)),
        (methods.SAS_ON_A_LAPTOP, SMALL.but(gate="softmax")),
        (methods.AS_PUBLISHED, SMALL.but(**AS_PUBLISHED)),
    ],
    plan=[Planned(Trial("loss", 1024, 7), 48)],
)

SHORT = SMALL.but(**AS_PUBLISHED).but(
    pinned=True, length=256, block_size=8, top_k=3, steps=60, validate_every=15, learning_rate=3e-3, distil_rate=3e-3
)
ABLATIONS = GateStudy(
    title="Each way to train the selector, on SmolLM2-135M, from one start",
    base=SHORT,
    untrained=baselines(methods.DENSE, methods.FIRST_AND_WINDOW),
    trained=[(method, SHORT.but(**changes)) for method, changes in VARIANTS.items()],
    plan=[Planned(Trial("loss", SHORT.length, SHORT.top_k), 24)],
)

ON_RECALL = GateStudy(
    title="Each way to train the selector, on the tiny recall model",
    base=RECALL,
    untrained={
        methods.DENSE: {},
        methods.ORACLE: {"method": "oracle", "pinned": False},
        methods.WINDOW: BASELINES[methods.WINDOW],
    },
    trained=[(method, RECALL.but(**changes, seed=seed)) for method, changes in VARIANTS.items() for seed in (10, 11)],
    plan=[Planned(Trial("loss", RECALL.length, RECALL.top_k), 64)],
)

STUDIES = {
    "sas-at-scale": AT_SCALE,
    "smollm2-135m": SHIPPED,
    "sas-laptop": LAPTOP,
    "sas-ablations": ABLATIONS,
    "sas-recall": ON_RECALL,
}
