"""The explorer that sets the two papers side by side."""

from typing import Any

import plotly.graph_objects as go

from teachkit.explorers.explorer import Explorer, Presets, registered, slider
from teachkit.explorers.scores import MOST, chosen_scores, score_controls, spare_scores, with_scores
from teachkit.plots.both_papers import both_papers_figure


@registered
def both_papers() -> Explorer:
    """What SAB and SAS each read and train, given the same scores."""

    def plot(k: int, **scores: Any) -> go.Figure:
        return both_papers_figure(chosen_scores(scores), k)

    controls = score_controls("scores", 3, 2.5, 2, 1.5, 1) | {"k": slider("k", range(1, MOST + 1), 2)}
    presets: Presets = {"k = 1": {"k": 1}, "All tied": with_scores(2, 2, 2, 2, 2)}
    return Explorer(plot, controls, presets, unused=spare_scores)
