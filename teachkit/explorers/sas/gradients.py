"""The explorer of the gradient that each kind of gate gives to the scores."""

from collections.abc import Callable

import plotly.graph_objects as go
from torch import Tensor

from teachkit.explorers.explorer import Explorer, Presets, Values, choice, registered, slider
from teachkit.plots.sas.gradients import Gate, gradient_figure

HARD = "none (hard Top-K)"
YOURS = "yours"
GATES = [
    (HARD, HARD),
    ("softmax (SAS)", "softmax"),
    ("sigmoid", "sigmoid"),
    ("raw scores", "raw"),
    ("capped softmax", "capped"),
    ("outer", "outer"),
    ("straight-through", "straight-through"),
]


@registered
def gate_gradients(gate: Callable[[Tensor, int], Tensor] | None = None) -> Explorer:
    """One query and four earlier blocks. `gate(scores, top_k)` is the reader's own gate, which returns the gates."""
    if gate is not None and not callable(gate):
        raise ValueError(f"gate must be a function of (scores, top_k) that returns the gates, got {gate!r}")
    unnamed: dict[str, Gate] = {HARD: None, YOURS: gate}

    def plot(gate: str, scope: str, top_k: int, value: float, logit: float) -> go.Figure:
        return gradient_figure(unnamed.get(gate, gate), scope, top_k, value, logit)

    def unused(values: Values) -> list[str]:
        if values["gate"] == HARD:
            return ["scope"]
        reads_every_block = values["scope"] == "full" and values["gate"] in ("softmax", "sigmoid", "raw", "outer")
        return ["top_k"] if reads_every_block else []

    controls = {
        "gate": choice("gate", [*GATES, (YOURS, YOURS)], YOURS) if gate else choice("gate", GATES, HARD),
        "scope": choice("scope", ["sparse", "full"], "sparse"),
        "top_k": slider("top_k", range(1, 5), 2),
        "value": slider("block 4's value", range(-3, 4), 2),
        "logit": slider("block 4's q·k", range(-4, 13), 0),
    }
    presets: Presets = {
        "SAS": {"gate": "softmax"},
        "Block 4 turns bad": {"gate": "softmax", "value": -2},
        "Full scope": {"gate": "softmax", "scope": "full"},
        "Outer gate": {"gate": "outer", "scope": "full"},
        "Straight-through blows up": {"gate": "straight-through", "scope": "full", "logit": 10},
    }
    return Explorer(plot, controls, presets, note="", unused=unused)
