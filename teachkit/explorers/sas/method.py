"""Explorers of the selector and its gate, on made-up numbers."""

from collections.abc import Callable

from torch import Tensor

from teachkit.explorers.explorer import Explorer, Presets, Stored, Values, choice, hidden, registered, slider, toggle
from teachkit.plots import Picture
from teachkit.plots.sas import geometry, method, selector

YOURS = "yours"
GATES = [
    ("none (hard Top-K)", "hard"),
    ("none (distillation)", "distillation"),
    ("softmax (SAS)", "softmax"),
    ("sigmoid", "sigmoid"),
    ("raw scores", "raw"),
    ("capped softmax", "capped"),
    ("outer", "outer"),
    ("straight-through", "straight-through"),
]
SCORES = [f"score_{block}" for block in range(1, 5)]


@registered
def block_summaries() -> Explorer:
    """Whether a block's mean key, or its maximum and minimum, tell where the best key is."""
    angles = [(f"{angle}°", angle) for angle in range(0, 360, 10)]
    return Explorer(selector.summaries_picture, {"angle": slider("turn the query", angles, 0, width=420)})


@registered
def attn_gate() -> Explorer:
    return Explorer(selector.attn_gate_picture, {})


@registered
def training_signal() -> Explorer:
    return Explorer(method.method_picture, {})


@registered
def gate_gradients(gate: Callable[[Tensor, int], Tensor] | None = None) -> Explorer:
    """The gate as geometry. `gate(scores, top_k)` is the reader's own gate, which returns the gates."""
    if gate is not None and not callable(gate):
        raise ValueError(f"gate must be a function of (scores, top_k) that returns the gates, got {gate!r}")
    own = {YOURS: gate} if gate else {}

    def plot(gate: str, scope: str, top_k: int, useful: bool, **scores: float) -> Picture:
        return geometry.geometry_picture(own.get(gate, gate), scope, top_k, [scores[name] for name in SCORES], useful)

    def unused(values: Values) -> list[str]:
        if values["gate"] == "hard":
            return ["scope"]
        if values["gate"] == "distillation":
            return ["scope", "top_k"]
        reads_every_block = values["scope"] == "full" and values["gate"] in ("softmax", "sigmoid", "raw", "outer")
        return ["top_k"] if reads_every_block else []

    controls = {
        "gate": choice("gate", [*GATES, (YOURS, YOURS)] if gate else GATES, YOURS if gate else "softmax"),
        "scope": choice("scope", ["sparse", "full"], "sparse"),
        "top_k": slider("top_k", range(1, 5), 3),
        "useful": toggle("block 4 is useful", True),
        **{name: hidden(score, stored=geometry.LEVELS) for name, score in zip(SCORES, geometry.SCORES, strict=True)},
    }
    presets: Presets = {
        "Hard Top-K": {"gate": "hard"},
        "Full scope": {"scope": "full"},
        "Outer gate": {"gate": "outer", "scope": "full"},
    }
    stored = Stored(groups=[("gate", "scope", "top_k", "useful"), SCORES])
    return Explorer(plot, controls, presets, unused=unused, stored=stored)
