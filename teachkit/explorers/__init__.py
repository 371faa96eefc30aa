"""Controls bound to plot functions. Each function here returns a widget: make it a cell's last line."""

from teachkit.explorers.copying import attention_maps, budget_sweep, gradient_paths
from teachkit.explorers.decode import bytes_moved, decode_breakdown
from teachkit.explorers.explorer import Explorer, source
from teachkit.explorers.live import LiveTraining
from teachkit.explorers.weights import gates, threshold

__all__ = [
    "Explorer",
    "LiveTraining",
    "attention_maps",
    "budget_sweep",
    "bytes_moved",
    "decode_breakdown",
    "gates",
    "gradient_paths",
    "source",
    "threshold",
]
