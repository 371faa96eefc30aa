"""Controls bound to plot functions. Each function here returns a widget: make it a cell's last line."""

from teachkit.explorers import sab
from teachkit.explorers.both_papers import both_papers
from teachkit.explorers.display import claims, results, show, source, table
from teachkit.explorers.explorer import EXPLORERS, Explorer, named
from teachkit.explorers.sab import *  # noqa: F403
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
    *sab.__all__,
    "EXPLORERS",
    "Explorer",
    "LiveGates",
    "ablation_runs",
    "attn_gate",
    "block_choice",
    "both_papers",
    "bytes_moved",
    "claims",
    "continuations",
    "decode_breakdown",
    "gate_gradients",
    "gates",
    "kv_cache",
    "named",
    "needles",
    "online_softmax",
    "real_text",
    "results",
    "sas_tables",
    "selector_results",
    "show",
    "source",
    "table",
    "tile_skipping",
    "top_k_by_bisection",
    "training_signal",
    "transformer_attention",
]
