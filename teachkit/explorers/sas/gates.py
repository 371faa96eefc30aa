"""The explorer of SAS's gates."""

from typing import Any

import plotly.graph_objects as go

from teachkit.explorers.explorer import Explorer, Presets, registered, slider
from teachkit.explorers.scores import MOST, chosen_scores, score_controls, spare_scores, with_scores
from teachkit.plots.sas.gates import gate_figure


@registered
def gates() -> Explorer:
    """How a few scores become gates, and what the gates do to attention."""

    def plot(top_k: int, shift: int, **scores: Any) -> go.Figure:
        return gate_figure([score + shift for score in chosen_scores(scores)], top_k)

    controls = score_controls("earlier blocks", 0, 0)
    controls["top_k"] = slider("top_k", range(1, MOST + 1), 2)
    controls["shift"] = slider("add to every score", range(-4, 5), 0)
    presets: Presets = {"Four blocks": with_scores(1.5, 1, 0.5, 0), "Raise every score": {"shift": 3}}
    return Explorer(plot, controls, presets, unused=spare_scores)
