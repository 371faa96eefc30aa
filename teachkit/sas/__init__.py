"""Simple Attention Sparsification (Li et al., 2026): the language-model loss learns which blocks to attend to."""

from teachkit.sas.attention import gated_attention, outer_gated_attention, sparse_attention
from teachkit.sas.decode import decode_attention
from teachkit.sas.gates import log_gates, top_blocks
from teachkit.sas.selector import AttnGate

__all__ = [
    "AttnGate",
    "decode_attention",
    "gated_attention",
    "log_gates",
    "outer_gated_attention",
    "sparse_attention",
    "top_blocks",
]
