"""The numbers that the two papers report, each with its table and page."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    source: str
    unit: str
    rows: dict[str, dict[int | str, float]]  # method -> column -> value
