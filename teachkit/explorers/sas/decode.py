"""Explorers of decoding speed."""

import torch

from teachkit.experiments import records
from teachkit.experiments.bench import rows
from teachkit.experiments.bench.decode import BUDGETS_TOKENS, bench_decode
from teachkit.experiments.bench.rows import USUAL_BUDGET_TOKENS, DecodeRow, tokens
from teachkit.experiments.records import Record
from teachkit.explorers.explorer import Explorer, Presets, Stored, choice, registered, slider
from teachkit.plots import Drawing, Picture
from teachkit.plots.sas import decode

THIS_MACHINE = "this machine"
RECORDS = {
    "H100": "h100-bench-decode",
    "H200": "h200-bench-decode",
    "H200, plain PyTorch": "h200-bench-decode-reference",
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


class Breakdown(Explorer):
    """Each press of "This machine" times it anew. Moving a control shows the last timing."""

    def __init__(self) -> None:
        self.runs = {run: rows.parse(records.load(name), DecodeRow) for run, name in RECORDS.items()}
        controls = {
            "run": choice("timed on", [*RECORDS, THIS_MACHINE], "H100"),
            "batch": choice("batch", BATCHES, 1),
            "budget": slider("budget (tokens)", BUDGETS_TOKENS, USUAL_BUDGET_TOKENS, width=300),
        }
        presets: Presets = {"A CPU": {"run": "recorded CPU"}, "This machine": {"run": THIS_MACHINE}}
        stored = Stored({"run": ["H100", "H200", "recorded CPU"]}, left_out=["This machine"])
        super().__init__(self.picture_of, controls, presets, stored=stored)

    def choose_preset(self, name: str) -> None:
        if self.presets[name]["run"] == THIS_MACHINE:
            self.runs.pop(THIS_MACHINE, None)
        super().choose_preset(name)

    def picture_of(self, run: str, batch: int, budget: int) -> Picture:
        if run not in self.runs:
            self.show(lambda: Picture("Timing this machine, for about ten seconds…", [Drawing(924, 290)], ""))
            self.runs[run] = time_this_machine()
            self.repeatable = False
        return decode.breakdown_picture(self.runs[run], run, budget, batch)


@registered
def decode_breakdown() -> Explorer:
    """The three stages of one layer's decode step, on two GPUs, a recorded CPU or this machine."""
    return Breakdown()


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
    """The paper's speed-ups, beside those that the bytes predict."""
    return Explorer(decode.speed_ups_picture, {})
