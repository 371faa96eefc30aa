"""Which blocks a query may choose from, and which of them have a gate.

A query's history is the blocks that come before its own. `history` holds their number, for each query.
With `pinned`, the first block is always read and has no gate.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from teachkit.backends import sas_select

GateFunction = Callable[[Tensor, int], Tensor]  # (scores [..., history], top_k) -> gates [..., history]

# The gate functions that ignore a block with a very low score. One call of these serves histories of every length.
MASKABLE: list[GateFunction] = []


def top_blocks(scores: Tensor, top_k: int) -> Tensor:
    """The indices of the top_k highest scores, in no set order. Ties go to the lower index."""
    blocks = scores.shape[-1]
    count = min(top_k, blocks)
    cutoff = scores.topk(count).values[..., -1:]
    standing = (scores > cutoff).int() + (scores >= cutoff).int()  # 2 above the cutoff, 1 on it, 0 below it
    index = torch.arange(blocks, device=scores.device)
    return (standing * blocks - index).topk(count).indices  # torch.topk alone breaks ties as it likes


def select(scores: Tensor, history: Tensor, top_k: int, pinned: bool = False, backend: str = "reference") -> Tensor:
    """The best top_k blocks of the history, [..., min(top_k, blocks)]. A shorter history leaves slots of -1."""
    if package := sas_select.package(backend, scores):
        return torch.ops.teachkit.sas_select(scores.detach(), history, top_k, bool(pinned), package)
    index = torch.arange(scores.shape[-1], device=scores.device)
    scores = scores.detach().masked_fill(index >= history[..., None], -torch.inf)
    scores = scores.masked_fill(index < int(pinned), torch.inf)
    blocks = top_blocks(scores, top_k)
    return blocks.masked_fill(blocks >= history[..., None], -1)


def of_blocks(by_block: Tensor, blocks: Tensor) -> Tensor:
    """The selected blocks' entries. An empty slot's entry is arbitrary."""
    return by_block.gather(-1, blocks.clamp(min=0))


def gated_blocks(scores: Tensor, history: Tensor, pinned: bool = False) -> Tensor:
    """Whether each block has a gate, [queries, blocks]."""
    index = torch.arange(scores.shape[-1], device=scores.device)
    return (index < history[..., None]) & (index >= int(pinned))


def history_gates(gate: GateFunction, scores: Tensor, history: Tensor, top_k: int, pinned: bool = False) -> Tensor:
    """The gate of every block, [batch, kv_heads, queries, blocks]. A block that has no gate gets 1."""
    if not callable(gate):
        raise ValueError(f"gate must be a function of (scores, top_k), got {gate!r}. ablated_attention takes names.")
    gated_top_k = max(top_k - pinned, 1)
    if gate not in MASKABLE:
        return gates_by_history_length(gate, at_least_float32(scores), history, gated_top_k, pinned)
    gated = gated_blocks(scores, history, pinned)
    return gate(masked(scores, gated), gated_top_k).where(gated, 1)


def gates_by_history_length(gate: GateFunction, scores: Tensor, history: Tensor, top_k: int, pinned: bool) -> Tensor:
    """Calls `gate` once for the queries of each block, so that it sees their history and nothing else."""
    lengths, counts = history.unique_consecutive(return_counts=True)
    parts = []
    for length, part in zip(lengths.tolist(), scores.split(counts.tolist(), 2), strict=True):
        first = min(int(pinned), length)
        visible = part[..., first:length]
        gates = gate(visible, top_k) if first < length else visible
        if not isinstance(gates, Tensor) or gates.shape != visible.shape:
            found = list(gates.shape) if isinstance(gates, Tensor) else type(gates).__name__
            raise ValueError(f"gate must return a tensor of its scores' shape, {list(visible.shape)}, got {found}")
        parts.append(pad(at_least_float32(gates), (first, scores.shape[-1] - length), value=1))
    gates = torch.cat(parts, 2)
    wrong = ~gates.isfinite() | (gates < 0)
    if wrong.any():
        found = f"{gates[wrong][0].item():g}"
        raise ValueError(f"gate must return finite gates of at least 0, and not their logarithms, got {found}")
    return gates


def log_gates(scores: Tensor, gated: Tensor | None = None) -> Tensor:
    """The log-softmax of the scores of the `gated` blocks. Other blocks get log 1 = 0, whatever they score."""
    if gated is None:
        gated = torch.ones_like(scores, dtype=torch.bool)
    return masked(scores, gated).log_softmax(-1).where(gated, 0)


def masked(scores: Tensor, gated: Tensor) -> Tensor:
    """The scores, with the lowest float for each block that has no gate. All are finite, so that none gives NaN."""
    scores = at_least_float32(scores)
    lowest = torch.finfo(scores.dtype).min
    return scores.clamp(lowest / 4, -lowest / 4).where(gated, lowest)


def at_least_float32(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))
