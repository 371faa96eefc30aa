"""One step of decoding, in the three stages that the paper times: score, select, attend."""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from teachkit.sas import shapes
from teachkit.sas.gates import top_blocks
from teachkit.sas.selector import score_blocks


def decode_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gate_query: Tensor,
    summaries: Tensor,
    block_size: int = 64,
    top_k: int = 32,
    backend: str = "auto",
) -> Tensor:
    """Attention for the last of the `time` positions in k and v. Of those it reads top_k blocks and its own.

    q is [batch, heads, 1, dim]; gate_query is [batch, kv_heads, gate_dim];
    summaries is [batch, kv_heads, (time - 1) // block_size, gate_dim].
    """
    shapes.check_decode(q, k, v, gate_query, summaries, block_size, top_k, backend)
    scores = score_blocks(gate_query[:, :, None], summaries)[:, :, 0]  # grows with the context
    blocks = top_blocks(scores, top_k)  # grows with the context
    return attend_to_blocks(q, k, v, blocks, block_size)  # does not


def attend_to_blocks(q: Tensor, k: Tensor, v: Tensor, blocks: Tensor, block_size: int) -> Tensor:
    batch, kv_heads, time, _ = k.shape
    history = (blocks[..., None] * block_size + torch.arange(block_size, device=k.device)).flatten(2)
    own = torch.arange((time - 1) // block_size * block_size, time, device=k.device).expand(batch, kv_heads, -1)
    rows, heads = torch.arange(batch, device=k.device)[:, None, None], torch.arange(kv_heads, device=k.device)[:, None]
    tokens = torch.cat([history, own], -1)
    return dense_decode(q, k[rows, heads, tokens], v[rows, heads, tokens])


def dense_decode(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """A group's query heads go on the query axis, so each key is read once. That is SDPA's fastest form here."""
    return scaled_dot_product_attention(q.reshape(*k.shape[:2], -1, q.shape[3]), k, v).reshape(q.shape)
