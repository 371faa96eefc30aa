"""Simple Attention Sparsification (Li et al., 2026): the language-model loss learns which blocks to attend to."""

from typing import TYPE_CHECKING, Any

from teachkit import optional
from teachkit.sas.ablations import ablated_attention, ablated_weights, capped_gate, raw_gate, sigmoid_gate
from teachkit.sas.attention import (
    block_attention,
    gated_attention,
    gated_softmax,
    safe_log,
    softmax_gate,
    sparse_attention,
)
from teachkit.sas.baselines import Quest, distillation_loss
from teachkit.sas.decode import decode_attention
from teachkit.sas.gates import log_gates, top_blocks
from teachkit.sas.selector import AttnGate, Selector, rotate, score_blocks

if TYPE_CHECKING:
    from teachkit.sas.hf.handle import Handle, handle_of
    from teachkit.sas.hf.sparsify import sparsify

__all__ = [
    "AttnGate",
    "Handle",
    "Quest",
    "Selector",
    "ablated_attention",
    "ablated_weights",
    "block_attention",
    "capped_gate",
    "decode_attention",
    "distillation_loss",
    "gated_attention",
    "gated_softmax",
    "handle_of",
    "log_gates",
    "raw_gate",
    "rotate",
    "safe_log",
    "score_blocks",
    "sigmoid_gate",
    "softmax_gate",
    "sparse_attention",
    "sparsify",
    "top_blocks",
]


def __getattr__(name: str) -> Any:
    """The adapter's names. Transformers takes seconds to import, so it waits until one of them is needed."""
    if name not in ("Handle", "handle_of", "sparsify"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    optional.require("transformers")
    from teachkit.sas.hf import handle, sparsify

    return getattr(sparsify if name == "sparsify" else handle, name)
