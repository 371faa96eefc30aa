"""The rows of the benchmarks' records. Every time is in milliseconds."""

import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from teachkit.experiments import records
from teachkit.experiments.records import Record, Stored

USUAL_BUDGET_TOKENS = 2048


@dataclass(frozen=True)
class SabRow:
    """SAB's forward and backward pass at one size."""

    delay: int
    batch: int
    units: int
    lstm: float
    fused: float
    autograd: float
    difference: float  # between the two outputs, as a share of their size


@dataclass(frozen=True)
class DecodeRow:
    """One layer's decode step at one size."""

    shape: str
    batch: int
    context: int
    budget_tokens: int
    dense: float
    plain: float
    step: float  # the whole sparse step; the next three are its stages, timed one by one
    score: float
    select: float
    attend: float
    noise: float | None = None  # in an older record: how far these times can be off, as a share of them

    @property
    def stages(self) -> dict[str, float]:
        return {"score": self.score, "select": self.select, "attend": self.attend}

    def share(self, stage: str) -> float:
        return self.stages[stage] / sum(self.stages.values())


@dataclass(frozen=True)
class SpeedRow:
    """Sparse against dense at one size: one layer in training, or a whole model's prefill or time for each token."""

    shape: str
    batch: int
    context: int
    budget_tokens: int
    dense: float
    ours: float
    peers: dict[str, float | str] | None = None  # in an older record: other times, or why there were none
    difference: float | None = None  # between our output and the reference's, as a share of their size

    @property
    def speed_up(self) -> float:
        return self.dense / self.ours


Row = TypeVar("Row", SabRow, DecodeRow, SpeedRow)


def parse(stored: Stored, kind: type[Row]) -> Record[list[Row]]:
    return records.parse(stored, lambda values: [kind(**row) for row in values])


def tokens(count: int) -> str:
    return f"{count // 1024}K" if count % 1024 == 0 else str(count)


def collect(name: str, settings: dict[str, Any], rows: Iterable[Row], device: str, results: Path | None) -> Stored:
    """Runs a benchmark, and returns its record.

    With `results`, each row is printed as it comes, and saved in NAME.unfinished.json. So a benchmark that is stopped
    loses no row, and leaves an earlier whole record as it was.
    """
    record = records.make(name, settings, [], device)
    unfinished = results and records.folder(results.expanduser(), record["hardware"]) / f"{name}.unfinished.json"
    for row in rows:
        record["values"].append({field: value for field, value in asdict(row).items() if value is not None})
        if unfinished:
            facts = ", ".join(f"{field} {value}" for field, value in record["values"][-1].items())
            print(f"{name}: {facts}", file=sys.stderr, flush=True)
            records.save(record, unfinished)
    if unfinished:
        unfinished.unlink(missing_ok=True)
    return record
