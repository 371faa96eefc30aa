"""Explorers of decoding speed."""

import ipywidgets as widgets

from teachkit.experiments import records
from teachkit.explorers.explorer import Explorer, slider
from teachkit.plots.decode import CONTEXTS, breakdown_figure, thousands, traffic_figure


def decode_breakdown(measured: records.Record) -> Explorer:
    """`measured` is what `bench_decode` returned on this machine."""
    runs = {"This machine": measured, "Recorded, to 512K": records.load("bench-decode")}
    budgets = sorted({row["budget"] for row in measured["values"]})
    controls = {
        "budget": slider("budget (tokens)", budgets, budgets[len(budgets) // 2], width=340),
        "run": widgets.ToggleButtons(options=list(runs)),
    }
    note = "The controls pick among timings that have been taken."
    return Explorer(lambda budget, run: breakdown_figure(runs[run], budget), controls, note=note)


def bytes_moved() -> Explorer:
    controls = {
        "context": slider("context", [(thousands(context), context) for context in CONTEXTS], 64 * 1024, width=340),
        "batch": slider("batch", [1, 2, 4, 8, 16, 32, 64], 1, width=340),
        "budget": slider("budget (tokens)", [256 << doublings for doublings in range(7)], 2048, width=340),
        "bandwidth": slider("memory (GB/s)", [15, 50, 100, 200, 400, 1000, 2000, 3000, 5000], 3000, width=340),
    }
    presets = {"Batch 8": {"batch": 8}, "512K": {"context": 512 * 1024}, "A laptop": {"bandwidth": 100}}
    return Explorer(traffic_figure, controls, presets)
