"""The explorer of threshold normalization."""

from typing import Any

import plotly.graph_objects as go

from teachkit.explorers.explorer import Explorer, Presets, choice, registered, slider
from teachkit.explorers.scores import MOST, chosen_scores, score_controls, spare_scores, with_scores
from teachkit.plots.sab.threshold import RULES, THRESHOLD, threshold_figure


@registered
def threshold() -> Explorer:
    """How a few scores become read weights, and which of the scores get gradient."""

    def plot(k_top: int, rule: str, **scores: Any) -> go.Figure:
        return threshold_figure(chosen_scores(scores), k_top, rule)

    controls = score_controls("memories", 4, 3, 1, 0)
    controls["k_top"] = slider("k_top", range(1, MOST + 1), 2)
    controls["rule"] = choice("gradient of", RULES, THRESHOLD)
    presets: Presets = {
        "k_top = 1": {"k_top": 1},
        "Tie at the threshold": with_scores(4, 3, 1, 1) | {"k_top": 3},
        "All tied": with_scores(2, 2, 2, 2),
        "Too few memories": with_scores(4, 3, 1) | {"k_top": 5},
        "Nearly tied": with_scores(1.3, 1.2, 1, 0),
    }
    return Explorer(plot, controls, presets, note="", unused=spare_scores)
