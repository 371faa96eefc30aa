"""Explorers of decoding speed."""

import plotly.graph_objects as go
import torch

from teachkit.experiments import records
from teachkit.experiments.bench import rows
from teachkit.experiments.bench.decode import BUDGETS_TOKENS, bench_decode
from teachkit.experiments.bench.report import USUAL_BUDGET_TOKENS, tokens
from teachkit.experiments.bench.rows import DecodeRow
from teachkit.experiments.records import Record
from teachkit.explorers.explorer import Explorer, Presets, choice, registered, slider
from teachkit.plots.sas.decode import CONTEXTS, breakdown_figure, traffic_figure

THIS_MACHINE = "this machine"
PLAIN_H200 = "H200, plain PyTorch"  # recorded at the usual budget only
RECORDS = {
    "H100": "h100-bench-decode",
    "H200": "h200-bench-decode",
    PLAIN_H200: "h200-bench-decode-reference",
    "recorded CPU": "bench-decode",
}
BATCHES = (1, 8)


def time_this_machine() -> Record[list[DecodeRow]]:
    """In plain PyTorch, which has nothing to compile, and on one thread, which other programs disturb least."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return rows.parse(bench_decode(backend="reference", seconds=0.02, batches=BATCHES), DecodeRow)
    finally:
        torch.set_num_threads(threads)


@registered
def decode_breakdown() -> Explorer:
    """One layer's decode step on two GPUs, a recorded CPU or this machine, beside the paper's figures."""
    runs = {run: rows.parse(records.load(name), DecodeRow) for run, name in RECORDS.items()}

    def plot(run: str, batch: int, budget: int) -> go.Figure:
        if run == THIS_MACHINE and run not in runs:
            runs[run] = time_this_machine()
            explorer.repeatable = False
        return breakdown_figure(runs[run], USUAL_BUDGET_TOKENS if run == PLAIN_H200 else budget, batch)

    controls = {
        "run": choice("timed on", [*RECORDS, THIS_MACHINE], "H100"),
        "batch": choice("batch", BATCHES, 1),
        "budget": slider("budget (tokens)", BUDGETS_TOKENS, USUAL_BUDGET_TOKENS, width=300),
    }
    presets: Presets = {
        "Batch 8": {"batch": 8},
        "A CPU": {"run": "recorded CPU"},
        "This machine": {"run": THIS_MACHINE},
    }
    note = "Timing this machine takes about ten seconds."
    explorer = Explorer(plot, controls, presets, note, unused=lambda values: ["budget"] * (values["run"] == PLAIN_H200))
    return explorer


@registered
def bytes_moved() -> Explorer:
    """How long memory alone makes a decode step, dense and sparse."""
    controls = {
        "context": slider("context", [(tokens(context), context) for context in CONTEXTS], 64 * 1024),
        "batch": slider("batch", [1, 2, 4, 8, 16, 32, 64], 1),
        "budget": slider("budget (tokens)", [256 << doublings for doublings in range(7)], 2048, width=280),
        "bandwidth": slider("memory (GB/s)", [15, 50, 100, 200, 400, 1000, 2000, 3000, 5000], 3000, width=280),
    }
    presets = {"Batch 8": {"batch": 8}, "512K": {"context": 512 * 1024}, "A laptop": {"bandwidth": 100}}

    def plot(context: int, batch: int, budget: int, bandwidth: int) -> go.Figure:
        return traffic_figure(context, batch, budget, bandwidth)

    return Explorer(plot, controls, presets)
