"""AttnGate, the small network that scores blocks. SAS and SeerAttention-R share it and differ in how they train it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from teachkit import checks
from teachkit.sas import shapes

Rotary = tuple[Tensor, Tensor]  # the backbone's cos and sin at each position, [batch or 1, time, gate_dim]


class AttnGate(nn.Module):
    """Takes q and k after the backbone's QK-norm and before its RoPE. No gradient goes back into them."""

    def __init__(self, heads: int, kv_heads: int, dim: int, block_size: int = 64, gate_dim: int | None = None) -> None:
        super().__init__()
        gate_dim = dim if gate_dim is None else gate_dim
        checks.at_least(1, heads=heads, kv_heads=kv_heads, dim=dim, block_size=block_size, gate_dim=gate_dim)
        shapes.check_group(heads, kv_heads)
        self.block_size = block_size
        self.query_weight = nn.Parameter(
            nn.init.xavier_uniform_(torch.empty(kv_heads, heads // kv_heads, dim, gate_dim))
        )
        self.key_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(kv_heads, 3 * dim, gate_dim)))
        self.query_norm, self.key_norm = nn.RMSNorm(gate_dim, eps=1e-6), nn.RMSNorm(gate_dim, eps=1e-6)

    def query(self, q: Tensor, rotary: Rotary | None = None) -> Tensor:
        """One query for each group of heads: [batch, heads, time, dim] -> [batch, kv_heads, time, gate_dim]."""
        groups = q.detach().unflatten(1, self.query_weight.shape[:2])
        return rotate(self.query_norm(torch.einsum("bkgtd,kgde->bkte", groups, self.query_weight)), rotary, 1)

    def summarise(self, k: Tensor, rotary: Rotary | None = None) -> Tensor:
        """One vector for each whole block, placed at its first position: [batch, kv_heads, blocks, gate_dim]."""
        whole = k.shape[2] // self.block_size
        blocks = k.detach()[:, :, : whole * self.block_size].unflatten(2, (whole, self.block_size))
        pooled = torch.cat([blocks.amax(3), blocks.amin(3), blocks.mean(3)], -1)
        return rotate(self.key_norm(pooled @ self.key_weight), rotary, self.block_size)

    def forward(self, q: Tensor, k: Tensor, rotary: Rotary | None = None) -> Tensor:
        """Scores for `gated_attention`, [batch, kv_heads, time, blocks]. The last block, never history, gets 0."""
        kv_heads, group, dim, gate_dim = self.query_weight.shape
        checks.shape("q", q, batch=None, heads=kv_heads * group, time=None, dim=dim)
        checks.shape("k", k, batch=len(q), kv_heads=kv_heads, time=q.shape[2], dim=dim)
        checks.same("device", **{"the selector": self.key_weight, "q": q, "k": k})
        for table in rotary or ():
            checks.shape("rotary", table, batch=None, time=q.shape[2], gate_dim=gate_dim)
        return pad(score_blocks(self.query(q, rotary), self.summarise(k[:, :, :-1], rotary)), (0, 1))


def score_blocks(queries: Tensor, summaries: Tensor) -> Tensor:
    return queries @ summaries.mT / queries.shape[-1] ** 0.5


def rotate(x: Tensor, rotary: Rotary | None, every: int) -> Tensor:
    """RoPE for rows that stand `every` positions apart."""
    if rotary is None:
        return x
    cos, sin = (table[:, None, : x.shape[2] * every : every] for table in rotary)
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin
