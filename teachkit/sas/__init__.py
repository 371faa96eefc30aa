"""Simple Attention Sparsification (Li et al., 2026): the language-model loss learns which blocks to attend to."""

from typing import TYPE_CHECKING, Any

from teachkit import optional
from teachkit.sas.ablations import ablated_attention
from teachkit.sas.attention import block_attention, gated_attention, sparse_attention
from teachkit.sas.decode import decode_attention
from teachkit.sas.gates import log_gates, top_blocks
from teachkit.sas.selector import AttnGate

if TYPE_CHECKING:
    from teachkit.sas.hf.handle import Handle, sparsify

__all__ = [
    "AttnGate",
    "Handle",
    "ablated_attention",
    "block_attention",
    "decode_attention",
    "gated_attention",
    "log_gates",
    "sparse_attention",
    "sparsify",
    "top_blocks",
]


def __getattr__(name: str) -> Any:
    """Transformers takes seconds to import, so it waits until it is needed."""
    if name not in ("Handle", "sparsify"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    optional.require("transformers")
    from teachkit.sas.hf import handle

    return getattr(handle, name)
