"""What a hard Top-K model reads: the attention mass that it covers, and what its layers read between them."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from teachkit.sas.ablations import as_mask
from teachkit.sas.attention import attention_weights
from teachkit.sas.baselines import in_blocks, peak_attention
from teachkit.sas.gates import select
from teachkit.sas.hf.reading import Reading

if TYPE_CHECKING:
    from teachkit.sas.hf.handle import Handle

QUERIES = 64  # the last of each sequence, which have the most blocks to choose from


@torch.no_grad()
def coverage(handle: "Handle", sequences: list[Tensor]) -> dict[str, Any]:
    """By layer: the share of e^z, and of e^z ‖v‖, in the blocks that are read. Over all layers: the union of those
    blocks, as a share of the history, and how much of the oracle's union it holds."""
    if handle.method == "streaming":
        raise ValueError("coverage is counted in whole blocks, and method 'streaming' reads a part of one")
    masses: list[Tensor] = []
    unions: list[Tensor] = []
    size, rows = handle.block_size, []

    def look(layer: Reading) -> None:
        last = slice(-QUERIES, None)
        q, history = layer.q[:, :, last], layer.history[last]
        weights, peaks = attention_weights(q, layer.k), peak_attention(q, layer.k, size)
        read = as_mask(layer.blocks[:, :, last], history, peaks)
        best = as_mask(select(peaks, history, handle.top_k, handle.pinned), history, peaks)
        both = (
            in_blocks(each, size).sum(-1)
            for each in (weights, weights * layer.v.float().norm(dim=-1)[:, :, None, None])
        )
        masses.append(torch.stack([((each * read[:, :, None]).sum(-1) / each.sum(-1)).mean() for each in both]))
        earlier = torch.arange(peaks.shape[-1], device=q.device) < history[:, None]
        unions.append(torch.stack([read, best, torch.ones_like(read)]) * earlier)

    for tokens in sequences:
        with handle.using(look, mode="sparse"):
            handle.model.base_model(input_ids=tokens[None].to(handle.model.device), use_cache=False)
        ours, oracles, everything = torch.stack(unions).amax(0)
        rows.append(torch.stack([(ours * oracles).sum(), ours.sum(), oracles.sum(), everything.sum()]))
        unions.clear()
    common, size_of_ours, size_of_oracles, history = torch.stack(rows).sum(0).tolist()
    plain, weighted = torch.stack(masses).view(len(sequences), -1, 2).mean(0).T.double().round(decimals=4).tolist()
    return {
        "mass": plain,
        "value_mass": weighted,
        "recall": round(common / max(size_of_oracles, 1), 4),
        "union": round(size_of_ours / max(history, 1), 4),
        "oracle_union": round(size_of_oracles / max(history, 1), 4),
    }
