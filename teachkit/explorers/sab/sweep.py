"""The explorer of recorded runs with other budgets."""

import plotly.graph_objects as go

from teachkit.experiments.sab import results
from teachkit.explorers.explorer import RECORDED, Explorer, Presets, choice, registered, slider
from teachkit.plots.sab.sweep import curves_figure, sweep_figure, values_of

VIEWS = {"each budget": sweep_figure, "learning curves": curves_figure}


@registered
def budget_sweep() -> Explorer:
    record = results.load("sweep")

    def plot(view: str, **budgets: int) -> go.Figure:
        return VIEWS[view](record, budgets)

    opening = {"k_top": 5, "k_att": 2, "k_trunc": 5}
    controls = {name: slider(name, values_of(record, name), value) for name, value in opening.items()}
    presets: Presets = {"One read": {"k_top": 1}, "Few memories": {"k_att": 5}, "Cut at every step": {"k_trunc": 1}}
    return Explorer(plot, controls | {"view": choice("show", VIEWS, "each budget")}, presets, RECORDED)
