"""Controls bound to plot functions. Each function here returns a widget: make it a cell's last line."""

from teachkit.explorers.both_papers import both_papers
from teachkit.explorers.display import claims, results, show, source, table
from teachkit.explorers.explorer import EXPLORERS, Explorer, named
from teachkit.explorers.sab.attention import attention_maps
from teachkit.explorers.sab.delay import credit_by_delay
from teachkit.explorers.sab.diagrams import backward_routes, copying_task, sab_step
from teachkit.explorers.sab.live import LiveTraining
from teachkit.explorers.sab.paths import gradient_paths
from teachkit.explorers.sab.results import (
    every_seed,
    failed_seeds,
    length_transfer,
    memory_cost,
    memory_swap,
    released_code,
    sab_tables,
)
from teachkit.explorers.sab.sweep import budget_sweep
from teachkit.explorers.sab.threshold import threshold
from teachkit.explorers.sas.attention import transformer_attention
from teachkit.explorers.sas.continuations import continuations
from teachkit.explorers.sas.decode import bytes_moved, decode_breakdown
from teachkit.explorers.sas.diagrams import attn_gate, block_choice, kv_cache, training_signal
from teachkit.explorers.sas.gates import gates
from teachkit.explorers.sas.gradients import gate_gradients
from teachkit.explorers.sas.kernels import online_softmax, tile_skipping, top_k_by_bisection
from teachkit.explorers.sas.live import LiveGates
from teachkit.explorers.sas.reading import real_text
from teachkit.explorers.sas.results import ablation_runs, needles, sas_tables, selector_results

__all__ = [
    "EXPLORERS",
    "Explorer",
    "LiveGates",
    "LiveTraining",
    "ablation_runs",
    "attention_maps",
    "attn_gate",
    "backward_routes",
    "block_choice",
    "both_papers",
    "budget_sweep",
    "bytes_moved",
    "claims",
    "continuations",
    "copying_task",
    "credit_by_delay",
    "decode_breakdown",
    "every_seed",
    "failed_seeds",
    "gate_gradients",
    "gates",
    "gradient_paths",
    "kv_cache",
    "length_transfer",
    "memory_cost",
    "memory_swap",
    "named",
    "needles",
    "online_softmax",
    "real_text",
    "released_code",
    "results",
    "sab_step",
    "sab_tables",
    "sas_tables",
    "selector_results",
    "show",
    "source",
    "table",
    "threshold",
    "tile_skipping",
    "top_k_by_bisection",
    "training_signal",
    "transformer_attention",
]
