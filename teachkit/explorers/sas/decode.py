"""Explorers of decoding speed."""

from teachkit.experiments import records
from teachkit.experiments.bench.decode import bench_decode
from teachkit.explorers.explorer import Explorer, Presets, choice, registered, slider
from teachkit.plots.sas.decode import CONTEXTS, breakdown_figure, thousands, traffic_figure


@registered
def decode_breakdown() -> Explorer:
    """Times this machine first, in plain PyTorch, which has nothing to compile."""
    measured = bench_decode(backend="reference")
    runs = {"This machine": measured, "Recorded, with kernels": records.load("bench-decode")}
    budgets = sorted({row["budget"] for row in measured["values"]})
    controls = {
        "budget": slider("budget (tokens)", budgets, budgets[len(budgets) // 2], width=340),
        "run": choice("timings", runs, "This machine"),
    }
    note = "The controls pick among timings that have been taken."
    presets: Presets = {"Paper's longest context": {"run": "Recorded, with kernels"}}
    return Explorer(lambda budget, run: breakdown_figure(runs[run], budget), controls, presets, note)


@registered
def bytes_moved() -> Explorer:
    controls = {
        "context": slider("context", [(thousands(context), context) for context in CONTEXTS], 64 * 1024, width=340),
        "batch": slider("batch", [1, 2, 4, 8, 16, 32, 64], 1, width=340),
        "budget": slider("budget (tokens)", [256 << doublings for doublings in range(7)], 2048, width=340),
        "bandwidth": slider("memory (GB/s)", [15, 50, 100, 200, 400, 1000, 2000, 3000, 5000], 3000, width=340),
    }
    presets = {"Batch 8": {"batch": 8}, "512K": {"context": 512 * 1024}, "A laptop": {"bandwidth": 100}}
    return Explorer(traffic_figure, controls, presets)
