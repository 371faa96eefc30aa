"""The pictures that only slides show. A drawing fills the `room` that it is given, so that its text keeps its size."""

from dataclasses import dataclass

from teachkit.plots import Picture


@dataclass(frozen=True)
class Finding(Picture):
    """Our measurement in place of a figure whose numbers we lack. Its title says what we found."""

    agrees: bool = True  # with what the paper claims of its figure
