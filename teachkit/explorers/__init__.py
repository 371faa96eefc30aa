"""Controls bound to plot functions. Each function here returns a widget: make it a cell's last line."""

from teachkit.explorers.copying import attention_maps, budget_sweep, gradient_paths
from teachkit.explorers.decode import bytes_moved, decode_breakdown
from teachkit.explorers.explorer import EXPLORERS, Explorer, named, source
from teachkit.explorers.kernels import online_softmax, tile_skipping, top_k_by_rank
from teachkit.explorers.live import LiveGates, LiveTraining
from teachkit.explorers.studies import (
    ablation_runs,
    failed_seeds,
    length_transfer,
    memory_cost,
    needles,
    released_code,
    sab_tables,
    sas_tables,
    selector_results,
)
from teachkit.explorers.text import real_text
from teachkit.explorers.weights import both_papers, gate_gradients, gates, threshold

__all__ = [
    "EXPLORERS",
    "Explorer",
    "LiveGates",
    "LiveTraining",
    "ablation_runs",
    "attention_maps",
    "both_papers",
    "budget_sweep",
    "bytes_moved",
    "decode_breakdown",
    "failed_seeds",
    "gate_gradients",
    "gates",
    "gradient_paths",
    "length_transfer",
    "memory_cost",
    "named",
    "needles",
    "online_softmax",
    "real_text",
    "released_code",
    "sab_tables",
    "sas_tables",
    "selector_results",
    "source",
    "threshold",
    "tile_skipping",
    "top_k_by_rank",
]
