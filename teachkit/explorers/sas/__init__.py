"""Explorers of SAS."""

from teachkit.explorers.sas.decode import bytes_moved, decode_breakdown, speed_ups
from teachkit.explorers.sas.kernels import kernel_loads, online_softmax, tile_skipping, top_k_by_bisection
from teachkit.explorers.sas.live import LiveGates
from teachkit.explorers.sas.method import attn_gate, block_summaries, gate_gradients, straight_through, training_signal
from teachkit.explorers.sas.results import ablation_runs, needles, sas_tables, selector_results, why_sas_wins
from teachkit.explorers.sas.story import (
    block_choice,
    cache_size,
    head_groups,
    kv_cache,
    real_text,
    transformer_attention,
)
from teachkit.explorers.sas.toy import dials, gate_collapse, toy_question

__all__ = [
    "LiveGates",
    "ablation_runs",
    "attn_gate",
    "block_choice",
    "block_summaries",
    "bytes_moved",
    "cache_size",
    "decode_breakdown",
    "dials",
    "gate_collapse",
    "gate_gradients",
    "head_groups",
    "kernel_loads",
    "kv_cache",
    "needles",
    "online_softmax",
    "real_text",
    "sas_tables",
    "selector_results",
    "speed_ups",
    "straight_through",
    "tile_skipping",
    "top_k_by_bisection",
    "toy_question",
    "training_signal",
    "transformer_attention",
    "why_sas_wins",
]
