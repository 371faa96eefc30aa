"""SAS's studies. Each is data: what to train, what to compare it with, and what to measure on which of them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from teachkit.experiments.sas import recipes, results
from teachkit.experiments.sas.recipes import AS_PUBLISHED, DISTIL_ONLY, RECALL, GateRecipe
from teachkit.experiments.sas.results import Lookups, Trial
from teachkit.sas.hf import methods

Untrained = dict[str, Any]  # the arguments of `sparsify` for a method that the study does not train
SHIPPED_DENSE_LAYERS = [7, 17, 18, 20, 21, 23]  # those that the study "dense-layers" chooses
SHIPPED_TOP_K = 63  # with those layers, the largest that reads at most 30% of the keys at 8,192 tokens


class Planned(NamedTuple):
    trial: Trial
    size: int  # test sequences
    methods: tuple[str, ...] | None = None  # None is every method
    needle_texts: int | None = None  # for a tradeoff, whose needles vary more than its losses


@dataclass(frozen=True)
class GateStudy:
    title: str
    base: GateRecipe  # the model and the block size of the methods that are not trained
    untrained: dict[str, Untrained]
    trained: list[tuple[str, GateRecipe]]
    plan: list[Planned]
    ships: dict[str, str] = field(default_factory=dict)  # a method, and the name under which its gates ship


BASELINES: dict[str, Untrained] = {
    results.DENSE: {},
    **{key: {"method": key, "pinned": method.pinned} for key, method in methods.BASELINES.items()},
    results.UNTRAINED: {"method": "attngate", "pinned": True},
}
VARIANTS: dict[str, dict[str, Any]] = {  # the rows of the paper's Table 1, and its rival
    results.FULL_SCOPE: {"scope": "full"},
    results.OUTER: {"scope": "full", "gate": "outer"},
    results.SIGMOID: {"scope": "full", "gate": "sigmoid"},
    results.RAW: {"scope": "full", "gate": "raw"},
    results.STRAIGHT_THROUGH: {"scope": "full", "gate": "straight-through"},
    results.SPARSE_SCOPE: {"scope": "sparse"},
    results.NOISE_SCOPE: {"scope": "noise"},
    results.DISTILLATION: {"distil": 1.0},
}
LABELS = {
    results.DENSE: "dense",
    **{key: method.label for key, method in methods.BASELINES.items()},
    results.UNTRAINED: "untrained selector",
    results.DISTILLATION: "distillation",
    results.HALF_DISTILLED: "distillation, first 200 steps",
    results.SAS: "SAS",
    results.SAS_ALONE: "SAS with no distillation",
    results.SAS_4096: "SAS, trained at 4,096",
    results.DISTILLATION_4096: "distillation, trained at 4,096",
    results.CAPPED: "capped gate",
    results.SAS_ON_A_LAPTOP: "SAS, full scope",
    results.AS_PUBLISHED: "SAS, the paper's whole recipe",
    results.FULL_SCOPE: "softmax gate, full scope",
    results.OUTER: "outer gate",
    results.SIGMOID: "sigmoid gate",
    results.RAW: "raw logits",
    results.STRAIGHT_THROUGH: "straight-through",
    results.SPARSE_SCOPE: "sparse scope (SAS)",
    results.NOISE_SCOPE: "noise scope",
    results.ALL_SPARSE: "all layers sparse",
    results.CHOSEN_DENSE: "chosen layers dense",
    results.CONTROL_DENSE: "other layers dense",
}


def baselines(*keys: str) -> dict[str, Untrained]:
    return {key: BASELINES[key] for key in keys}


SAS = recipes.SAS.but(seed=10)  # the recipes were chosen on other seeds
SAS_4096 = recipes.SAS_4096.but(seed=10)
AT_SCALE = GateStudy(
    title="SAS and distillation on 6.6 million tokens",
    base=SAS,
    untrained=baselines(results.DENSE, results.ORACLE, results.FIRST_AND_WINDOW, results.QUEST, results.UNTRAINED),
    trained=[
        (results.SAS, SAS),
        (results.SAS, SAS.but(seed=11)),
        (results.DISTILLATION, SAS.but(**DISTIL_ONLY)),
        (results.DISTILLATION, SAS.but(**DISTIL_ONLY, seed=11)),
        (results.HALF_DISTILLED, SAS.but(**DISTIL_ONLY, steps=200)),
        (results.SAS_ALONE, SAS.but(distil=0.0, scope="full", learning_rate=1e-3, norm_rate=30.0)),
        (results.SAS_4096, SAS_4096),
        (results.DISTILLATION_4096, SAS_4096.but(**DISTIL_ONLY)),
    ],
    plan=[
        *(Planned(Trial("loss", 1024, top_k), 48) for top_k in (2, 3, 5, 7, 15)),
        *(Planned(Trial("loss", 4096, top_k), 24) for top_k in (3, 7, 15, 31)),
        *(Planned(Trial("coverage", 1024, top_k), 16, (results.SAS, results.DISTILLATION)) for top_k in (3, 7, 15)),
    ],
    ships={results.SAS_4096: "smollm2-135m", results.DISTILLATION_4096: "smollm2-135m-distilled"},
)

GATES = (results.SAS_4096, results.DISTILLATION_4096)
SAS_AND_DENSE = (results.SAS_4096, results.DENSE)
TEXTS = ("prose", "code")
SHIPPED = GateStudy(
    title="The shipped selector weights: needles, coverage and generation",
    base=SAS_4096,
    untrained=baselines(results.DENSE) | {method: {"gates": name} for method, name in AT_SCALE.ships.items()},
    trained=[],
    plan=[
        *(Planned(Trial("loss", 1024, top_k), 8, GATES) for top_k in (2, 7)),  # to compare with the GPU's record
        *(Planned(Trial("needles", 2048, top_k, text), 8) for top_k in (15, 255) for text in TEXTS),
        *(Planned(Trial("needles", 8192, top_k, text), 8, SAS_AND_DENSE) for top_k in (15, 255) for text in TEXTS),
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
        (results.CAPPED, SMALL),
        (results.DISTILLATION, SMALL.but(**DISTIL_ONLY)),
        (results.SAS_ON_A_LAPTOP, SMALL.but(gate="softmax")),
        (results.AS_PUBLISHED, SMALL.but(**AS_PUBLISHED)),
    ],
    plan=[Planned(Trial("loss", 1024, 7), 48)],
)

SHORT = SMALL.but(**AS_PUBLISHED).but(
    pinned=True, length=256, block_size=8, top_k=3, steps=60, validate_every=15, learning_rate=3e-3, distil_rate=3e-3
)
ABLATIONS = GateStudy(
    title="Each way to train the selector, on SmolLM2-135M, from one start",
    base=SHORT,
    untrained=baselines(results.DENSE, results.FIRST_AND_WINDOW),
    trained=[(method, SHORT.but(**changes)) for method, changes in VARIANTS.items()],
    plan=[Planned(Trial("loss", SHORT.length, SHORT.top_k), 24)],
)

ON_RECALL = GateStudy(
    title="Each way to train the selector, on the tiny recall model",
    base=RECALL,
    untrained={
        results.DENSE: {},
        results.ORACLE: {"method": "oracle", "pinned": False},
        results.WINDOW: BASELINES[results.WINDOW],
    },
    trained=[(method, RECALL.but(**changes, seed=seed)) for method, changes in VARIANTS.items() for seed in (10, 11)],
    plan=[Planned(Trial("loss", RECALL.length, RECALL.top_k), 64)],
)

LOOKUPS = Planned(Trial("lookups", 1024, top_k=1), 4, (results.DENSE,))  # dense attention reads all, at any top_k


def dense_layers(lookups: Lookups | None = None) -> GateStudy:
    """The test of the shipped default, with the layers that `lookups` chose. Without it, the part before the choice."""
    gates = {"gates": AT_SCALE.ships[results.SAS_4096]}
    untrained = baselines(results.DENSE) | {results.ALL_SPARSE: gates}
    if lookups:
        untrained[results.CHOSEN_DENSE] = gates | {"dense_layers": lookups.chosen}
        untrained[results.CONTROL_DENSE] = gates | {"dense_layers": lookups.control}
    default_and_dense = (results.CHOSEN_DENSE, results.DENSE)
    methods_at = {2048: default_and_dense, 4096: default_and_dense, 6144: default_and_dense, 8192: None}
    tests = [
        Planned(Trial("tradeoff", length, SHIPPED_TOP_K, text), 2, compared, needle_texts=8)
        for length, compared in methods_at.items()
        for text in TEXTS
    ]
    return GateStudy(
        title="The few layers that fetch distant facts, kept dense",
        base=SAS_4096.but(precision="bfloat16", top_k=SHIPPED_TOP_K),
        untrained=untrained,
        trained=[],
        plan=[LOOKUPS, *tests],
    )


STUDIES = {
    "sas-at-scale": AT_SCALE,
    "smollm2-135m": SHIPPED,
    "sas-laptop": LAPTOP,
    "sas-ablations": ABLATIONS,
    "sas-recall": ON_RECALL,
}
