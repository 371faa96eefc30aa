"""Controls bound to plot functions. Each function here returns a widget: make it a cell's last line."""

from teachkit.explorers import sab, sas
from teachkit.explorers.both_papers import both_papers, changing_places
from teachkit.explorers.display import claims, results, show, source, table
from teachkit.explorers.explorer import EXPLORERS, Explorer, named
from teachkit.explorers.sab import *  # noqa: F403
from teachkit.explorers.sas import *  # noqa: F403

__all__ = [
    *sab.__all__,
    *sas.__all__,
    "EXPLORERS",
    "Explorer",
    "both_papers",
    "changing_places",
    "claims",
    "named",
    "results",
    "show",
    "source",
    "table",
]
