"""Explorers of decoding speed."""

from teachkit.experiments import records
from teachkit.experiments.bench import rows
from teachkit.experiments.bench.decode import BUDGETS_TOKENS
from teachkit.experiments.bench.rows import USUAL_BUDGET_TOKENS, DecodeRow, tokens
from teachkit.explorers.explorer import Explorer, Stored, choice, registered, slider
from teachkit.plots import Picture
from teachkit.plots.sas import decode
from teachkit.plots.slides.decode import measured_stages

RECORDS = {
    "H100": "h100-bench-decode",
    "H200": "h200-bench-decode",
    "H200, plain PyTorch": "h200-bench-decode-reference",
    "recorded CPU": "bench-decode",
}


@registered
def decode_breakdown() -> Explorer:
    """The three stages of one layer's decode step, on two GPUs and a CPU."""

    def plot(run: str, batch: int, budget: int) -> Picture:
        return measured_stages(rows.parse(records.load(RECORDS[run]), DecodeRow), budget, batch)

    controls = {
        "run": choice("timed on", RECORDS, "H100"),
        "batch": choice("batch", [1, 8], 1),
        "budget": slider("budget (tokens)", BUDGETS_TOKENS, USUAL_BUDGET_TOKENS, width=300),
    }
    return Explorer(plot, controls, stored=Stored({"run": ["H100", "H200", "recorded CPU"]}))


@registered
def cache_size() -> Explorer:
    return Explorer(decode.size_picture, {})


@registered
def bytes_moved() -> Explorer:
    """What a decode step reads, dense and sparse."""
    contexts = [8192 << doublings for doublings in range(7)]
    controls = {
        "context": slider("context", [(tokens(context), context) for context in contexts], 64 * 1024, width=300),
        "batch": slider("batch", [1, 2, 4, 8, 16, 32, 64], 1, width=300),
        "budget": slider("budget (tokens)", [256 << doublings for doublings in range(7)], 2048, width=280),
        "bandwidth": slider("memory (GB/s)", [15, 50, 100, 200, 400, 1000, 2000, 3000, 5000], 3000, width=280),
    }
    presets = {"Batch 8": {"batch": 8}, "512K": {"context": 512 * 1024}, "A laptop": {"bandwidth": 100}}
    return Explorer(decode.traffic_picture, controls, presets, stored=Stored({"bandwidth": [3000], "budget": [2048]}))


@registered
def speed_ups() -> Explorer:
    """Why the paper's speed-up in a very long text is less than the bytes predict."""
    return Explorer(decode.speed_ups_picture, {})
