"""Selectors score blocks. AttnGate is the one that SAS and SeerAttention-R share; they differ in how they train it."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from teachkit import checks
from teachkit.backends import shapes
from teachkit.sas.gates import at_least_float32

Rotary = tuple[Tensor, Tensor]  # the backbone's cos and sin at each position, [batch or 1, time, gate_dim or fewer]


class Selector(nn.Module, ABC):
    """Scores each block for each query. It takes q and k after the backbone's QK-norm and before its RoPE."""

    def __init__(self, block_size: int) -> None:
        super().__init__()
        checks.at_least(1, block_size=block_size)
        self.block_size = block_size

    @abstractmethod
    def query(self, q: Tensor, rotary: Rotary | None = None) -> Tensor:
        """One vector for each token: [batch, heads, time, dim] -> [batch, kv_heads, time, gate_dim]."""

    @abstractmethod
    def summarise(self, k: Tensor, rotary: Rotary | None = None) -> Tensor:
        """One vector for each whole block: [batch, kv_heads, time, dim] -> [batch, kv_heads, blocks, gate_dim]."""

    def score(self, queries: Tensor, summaries: Tensor) -> Tensor:
        """[batch, kv_heads, time, blocks]."""
        return score_blocks(queries, summaries)

    def forward(self, q: Tensor, k: Tensor, rotary: Rotary | None = None) -> Tensor:
        """Scores for `gated_attention`, [batch, kv_heads, time, blocks]."""
        queries = self.query(q, rotary)
        summaries = self.summarise(k[:, :, :-1], rotary)  # of every block but the last
        return pad(self.score(queries, summaries), (0, 1))  # no query has the last block in its history

    def whole_blocks(self, k: Tensor) -> Tensor:
        """[batch, kv_heads, time, dim] -> [batch, kv_heads, blocks, block_size, dim], less an unfinished block."""
        blocks = k.shape[2] // self.block_size
        return k[:, :, : blocks * self.block_size].unflatten(2, (blocks, self.block_size))


class AttnGate(Selector):
    """The paper's selector: one learned projection for the queries, and one for each block's pooled keys."""

    def __init__(self, heads: int, kv_heads: int, dim: int, block_size: int = 64, gate_dim: int | None = None) -> None:
        super().__init__(block_size)
        gate_dim = dim if gate_dim is None else gate_dim
        checks.at_least(1, heads=heads, kv_heads=kv_heads, dim=dim, gate_dim=gate_dim)
        shapes.check_group(heads, kv_heads)
        self.kv_heads = kv_heads
        self.group = heads // kv_heads
        self.query_weight = nn.Parameter(torch.empty(kv_heads, self.group, dim, gate_dim))
        self.key_weight = nn.Parameter(torch.empty(kv_heads, 3 * dim, gate_dim))
        self.query_norm = nn.RMSNorm(gate_dim, eps=1e-6)
        self.key_norm = nn.RMSNorm(gate_dim, eps=1e-6)
        nn.init.xavier_uniform_(self.query_weight)
        nn.init.xavier_uniform_(self.key_weight)

    def query(self, q: Tensor, rotary: Rotary | None = None) -> Tensor:
        """One scoring query for each group of heads that shares a KV head. No gradient goes back into q."""
        grouped = q.detach().unflatten(1, (self.kv_heads, self.group))  # [batch, kv_heads, group, time, dim]
        joined = grouped.transpose(2, 3).flatten(3)  # [batch, kv_heads, time, group * dim]
        projected = joined @ self.query_weight.flatten(1, 2)  # [batch, kv_heads, time, gate_dim]
        return rotate(self.query_norm(projected), rotary)

    def summarise(self, k: Tensor, rotary: Rotary | None = None) -> Tensor:
        """One summary for each block, from the max, min and mean of its keys. No gradient goes back into k."""
        blocks = self.whole_blocks(k.detach())  # [batch, kv_heads, blocks, block_size, dim]
        pooled = torch.cat([blocks.amax(3), blocks.amin(3), blocks.mean(3)], -1)  # [batch, kv_heads, blocks, 3 * dim]
        projected = pooled @ self.key_weight  # [batch, kv_heads, blocks, gate_dim]
        return rotate(self.key_norm(projected), rotary, every=self.block_size)  # at each block's first position

    def forward(self, q: Tensor, k: Tensor, rotary: Rotary | None = None) -> Tensor:
        kv_heads, group, dim, gate_dim = self.query_weight.shape
        checks.shape("q", q, batch=None, heads=kv_heads * group, time=None, dim=dim)
        checks.shape("k", k, batch=len(q), kv_heads=kv_heads, time=q.shape[2], dim=dim)
        checks.same("device", **{"the selector": self.key_weight, "q": q, "k": k})
        for table in rotary or ():
            checks.shape("rotary", table, batch=None, time=q.shape[2], gate_dim=None)
            checks.between(0, gate_dim, **{"rotary's last size": table.shape[2]})
        return super().forward(q, k, rotary)

    @torch.no_grad()
    def start_from_attention(self, gain: float = 0.2) -> None:
        """Our start, not the paper's: score a block as attention would score its mean key, with the mean query."""
        _, group, dim, gate_dim = self.query_weight.shape
        identity = gain * torch.eye(dim, gate_dim)
        unused = torch.zeros(dim, gate_dim)
        self.query_weight.copy_(identity / group)
        self.key_weight.copy_(torch.cat([unused, unused, identity]))  # for the max, the min and the mean


def score_blocks(queries: Tensor, summaries: Tensor) -> Tensor:
    """Each query's dot product with each block's summary, scaled as in attention: [..., queries, blocks]."""
    gate_dim = queries.shape[-1]
    return at_least_float32(queries) @ at_least_float32(summaries).mT / gate_dim**0.5


def rotate(x: Tensor, rotary: Rotary | None, every: int = 1) -> Tensor:
    """RoPE for x, [batch, heads, rows, dim], whose rows stand `every` positions apart."""
    if rotary is None:
        return x
    cos, sin = rotary
    turned = cos.shape[-1]
    if turned < x.shape[-1]:  # a partial RoPE leaves the last dimensions as they are
        return torch.cat([rotate(x[..., :turned], rotary, every), x[..., turned:]], -1)
    places = slice(0, x.shape[2] * every, every)
    first, second = x.chunk(2, -1)
    quarter_turn = torch.cat([-second, first], -1)
    return x * cos[:, None, places] + quarter_turn * sin[:, None, places]


def inverse(rotary: Rotary) -> Rotary:
    """The tables that undo RoPE. YaRN scales a vector as well as turning it."""
    cos, sin = rotary
    scale = cos.square() + sin.square()
    return cos / scale, -sin / scale
