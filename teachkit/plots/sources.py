"""A picture of a paper's table can show the paper's numbers, ours, or both."""

from typing import Literal, TypeVar

Source = Literal["paper", "ours", "both"]
Shown = TypeVar("Shown")


def from_source(source: Source, paper: list[Shown], ours: list[Shown]) -> list[Shown]:
    """The charts or stamps to show. The paper's come first."""
    return {"paper": paper, "ours": ours, "both": paper + ours}[source]


def stamp_of(source: Source, reported: str, measured: str) -> str:
    return "<br>".join(from_source(source, [reported], [measured]))
