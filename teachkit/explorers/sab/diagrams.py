"""Diagrams of SAB that the reader steps through."""

from teachkit.explorers.explorer import Explorer, choice, registered, slider
from teachkit.plots.sab import diagrams


@registered
def copying_task() -> Explorer:
    controls = {"delay": slider("delay", [8, 10, 15, 20], 10), "answer": slider("symbol to follow", range(1, 11), 1)}
    return Explorer(diagrams.copying_figure, controls, {"The last symbol": {"answer": 10}})


@registered
def backward_routes() -> Explorer:
    controls = {"method": choice("method", diagrams.ROUTES, "full BPTT")}
    presets = {"Truncated BPTT": {"method": "truncated BPTT"}, "SAB": {"method": "SAB"}}
    return Explorer(diagrams.routes_figure, controls, presets)


@registered
def sab_step() -> Explorer:
    controls = {"stage": slider("stage", diagrams.STAGES, "store", width=420)}
    return Explorer(diagrams.step_figure, controls, {"Start from the beginning": {"stage": "LSTM"}})
