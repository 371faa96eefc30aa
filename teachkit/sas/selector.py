"""Selectors score blocks. AttnGate is the one that SAS and SeerAttention-R share; they differ in how they train it."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from teachkit import checks
from teachkit.sas import shapes

Rotary = tuple[Tensor, Tensor]  # the backbone's cos and sin at each position, [batch or 1, time, gate_dim]


class Selector(nn.Module, ABC):
    """Takes q and k after the backbone's QK-norm and before its RoPE."""

    def __init__(self, block_size: int) -> None:
        super().__init__()
        checks.at_least(1, block_size=block_size)
        self.block_size = block_size

    @abstractmethod
    def query(self, q: Tensor, rotary: Rotary | None = None) -> Tensor:
        """[batch, heads, time, dim] -> [batch, kv_heads, time, ...]."""

    @abstractmethod
    def summarise(self, k: Tensor, rotary: Rotary | None = None) -> Tensor:
        """One vector for each whole block: [batch, kv_heads, time, dim] -> [batch, kv_heads, blocks, ...]."""

    def score(self, queries: Tensor, summaries: Tensor) -> Tensor:
        return score_blocks(queries, summaries)

    def forward(self, q: Tensor, k: Tensor, rotary: Rotary | None = None) -> Tensor:
        """Scores for `gated_attention`, [batch, kv_heads, time, blocks]. The last block, never history, gets 0."""
        return pad(self.score(self.query(q, rotary), self.summarise(k[:, :, :-1], rotary)), (0, 1))

    def whole_blocks(self, k: Tensor) -> Tensor:
        whole = k.shape[2] // self.block_size
        return k[:, :, : whole * self.block_size].unflatten(2, (whole, self.block_size))


class AttnGate(Selector):
    """No gradient goes back into q and k."""

    def __init__(self, heads: int, kv_heads: int, dim: int, block_size: int = 64, gate_dim: int | None = None) -> None:
        super().__init__(block_size)
        gate_dim = dim if gate_dim is None else gate_dim
        checks.at_least(1, heads=heads, kv_heads=kv_heads, dim=dim, gate_dim=gate_dim)
        shapes.check_group(heads, kv_heads)
        self.query_weight = nn.Parameter(
            nn.init.xavier_uniform_(torch.empty(kv_heads, heads // kv_heads, dim, gate_dim))
        )
        self.key_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(kv_heads, 3 * dim, gate_dim)))
        self.query_norm, self.key_norm = nn.RMSNorm(gate_dim, eps=1e-6), nn.RMSNorm(gate_dim, eps=1e-6)

    def query(self, q: Tensor, rotary: Rotary | None = None) -> Tensor:
        """One query for each group of heads."""
        groups = q.detach().unflatten(1, self.query_weight.shape[:2]).transpose(2, 3).flatten(3)
        return rotate(self.query_norm(groups @ self.query_weight.flatten(1, 2)), rotary)

    def summarise(self, k: Tensor, rotary: Rotary | None = None) -> Tensor:
        """The max, min and mean of a block's keys, projected, and placed at the block's first position."""
        blocks = self.whole_blocks(k.detach())
        pooled = torch.cat([blocks.amax(3), blocks.amin(3), blocks.mean(3)], -1)
        return rotate(self.key_norm(pooled @ self.key_weight), rotary, self.block_size)

    def forward(self, q: Tensor, k: Tensor, rotary: Rotary | None = None) -> Tensor:
        kv_heads, group, dim, gate_dim = self.query_weight.shape
        checks.shape("q", q, batch=None, heads=kv_heads * group, time=None, dim=dim)
        checks.shape("k", k, batch=len(q), kv_heads=kv_heads, time=q.shape[2], dim=dim)
        checks.same("device", **{"the selector": self.key_weight, "q": q, "k": k})
        for table in rotary or ():
            checks.shape("rotary", table, batch=None, time=q.shape[2], gate_dim=gate_dim)
        return super().forward(q, k, rotary)

    @torch.no_grad()
    def start_from_attention(self, gain: float = 0.2) -> None:
        """Ours: score a block as attention would score its mean key, with the group's mean query."""
        _, group, dim, gate_dim = self.query_weight.shape
        identity = gain * torch.eye(dim, gate_dim)
        self.query_weight.copy_(identity / group)
        self.key_weight.copy_(torch.cat([0 * identity, 0 * identity, identity]))


def score_blocks(queries: Tensor, summaries: Tensor) -> Tensor:
    exact = torch.promote_types(queries.dtype, torch.float32)
    return queries.to(exact) @ summaries.to(exact).mT / queries.shape[-1] ** 0.5


def rotate(x: Tensor, rotary: Rotary | None, every: int = 1) -> Tensor:
    """RoPE for rows that stand `every` positions apart."""
    if rotary is None:
        return x
    cos, sin = (table[:, None, : x.shape[2] * every : every] for table in rotary)
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def inverse(rotary: Rotary) -> Rotary:
    """The tables that undo RoPE. YaRN scales it as well as turning it."""
    cos, sin = rotary
    scale = cos.square() + sin.square()
    return cos / scale, -sin / scale
