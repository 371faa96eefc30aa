"""Other ways to choose blocks, the attention that distillation imitates, and the selector for joint training."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

from teachkit import checks
from teachkit.backends import shapes
from teachkit.sas.attention import attention_weights, positions
from teachkit.sas.gates import gated_blocks, log_gates
from teachkit.sas.selector import Rotary, Selector, rotate

SINK_TOKENS = 4  # the first tokens, which StreamingLLM always reads
STREAMING_QUERIES = 128  # how many queries `streaming_attention` takes at a time
PEAK_QUERIES = 64  # and `peak_attention` on a CPU: their weights then stay in its cache


class Window(Selector):
    """The newest blocks. With a pinned first block, this is the baseline to beat."""

    def query(self, q: Tensor, rotary: Rotary | None = None) -> Tensor:
        """Empty vectors: a window looks at no content."""
        return q[:, :1, :, :0]

    def summarise(self, k: Tensor, rotary: Rotary | None = None) -> Tensor:
        return self.whole_blocks(k)[:, :, :, 0, :0]

    def score(self, queries: Tensor, summaries: Tensor) -> Tensor:
        """A block's score is its index."""
        batch, kv_heads, blocks, _ = summaries.shape
        index = torch.arange(blocks, device=summaries.device).float()
        return index.expand(batch, kv_heads, queries.shape[2], blocks)


class Quest(Selector):
    """An upper bound on a head's logits in a block: the sum over dimensions of max(q·kmax, q·kmin). No training."""

    def query(self, q: Tensor, rotary: Rotary | None = None) -> Tensor:
        """The positive part of q, which meets kmax, and then the negative part, which meets kmin."""
        q = rotate(q, rotary)
        return torch.cat([q.clamp(min=0), q.clamp(max=0)], -1)  # [batch, heads, time, 2 * dim]

    def summarise(self, k: Tensor, rotary: Rotary | None = None) -> Tensor:
        blocks = self.whole_blocks(rotate(k, rotary))
        return torch.cat([blocks.amax(3), blocks.amin(3)], -1)  # [batch, kv_heads, blocks, 2 * dim]

    def score(self, queries: Tensor, summaries: Tensor) -> Tensor:
        """A group shares one selection, so it takes the highest of its heads' bounds."""
        grouped = queries.unflatten(1, (summaries.shape[1], -1))  # [batch, kv_heads, group, time, 2 * dim]
        return super().score(grouped, summaries[:, :, None]).amax(2)


class Retrieval(Selector):
    """Its own q and k from the hidden state, started as the attention's. A block's summary is its mean key."""

    def __init__(self, attention: Any, kv_heads: int, dim: int, block_size: int) -> None:
        super().__init__(block_size)
        self.kv_heads = kv_heads
        self.dim = dim
        norms = [getattr(attention, name, nn.Identity()) for name in ("q_norm", "k_norm")]
        self.projections = nn.ModuleList(copy.deepcopy([attention.q_proj, attention.k_proj]))
        self.norms = nn.ModuleList(copy.deepcopy(norms))
        self.requires_grad_(True)

    def project(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """What stands in for the attention's q and k."""
        q = self.to_heads(self.projections[0](hidden.detach()), self.norms[0])
        k = self.to_heads(self.projections[1](hidden.detach()), self.norms[1])
        return q, k

    def to_heads(self, x: Tensor, norm: Any) -> Tensor:
        """[batch, time, heads * dim] -> [batch, heads, time, dim]. Qwen3 normalises each head, OLMo 3 all."""
        batch, time, _ = x.shape
        width = self.dim if isinstance(norm, nn.Identity) else len(norm.weight)
        normalised = norm(x.view(batch, time, -1, width))
        return normalised.view(batch, time, -1, self.dim).transpose(1, 2)

    def query(self, q: Tensor, rotary: Rotary | None = None) -> Tensor:
        """The mean of a group's scores is the score of its mean query."""
        grouped = q.unflatten(1, (self.kv_heads, -1))  # [batch, kv_heads, group, time, dim]
        return rotate(grouped.mean(2), rotary)

    def summarise(self, k: Tensor, rotary: Rotary | None = None) -> Tensor:
        return self.whole_blocks(rotate(k, rotary)).mean(3)


def streaming_attention(q: Tensor, k: Tensor, v: Tensor, block_size: int, top_k: int) -> Tensor:
    """StreamingLLM: the first four tokens, and a window of top_k blocks before the query's own."""
    parts = []
    first = k.shape[2] - q.shape[2]
    for queries in q.split(STREAMING_QUERIES, 2):
        end = first + queries.shape[2]
        oldest = max(first // block_size - top_k, 0) * block_size
        sinks = torch.arange(min(SINK_TOKENS, oldest), device=q.device)
        window = torch.arange(oldest, end, device=q.device)
        tokens = torch.cat([sinks, window])  # all that any of these queries sees
        position = torch.arange(first, end, device=q.device)[:, None]
        recent = tokens // block_size >= position // block_size - top_k
        seen = (tokens <= position) & (recent | (tokens < SINK_TOKENS))  # [queries, tokens]
        parts.append(scaled_dot_product_attention(queries, k[:, :, tokens], v[:, :, tokens], seen, enable_gqa=True))
        first = end
    return torch.cat(parts, 2)


def in_blocks(by_token: Tensor, block_size: int) -> Tensor:
    """[..., time] -> [..., blocks, block_size], filled up with zeros."""
    spare = -by_token.shape[-1] % block_size
    filled = pad(by_token, (0, spare)) if spare else by_token
    return filled.unflatten(-1, (-1, block_size))


@torch.no_grad()
def peak_attention(q: Tensor, k: Tensor, block_size: int) -> Tensor:
    """Dense attention's largest weight in each block, over a group's heads. The oracle takes the Top-K of this."""
    shapes.check_common(q, k, k, block_size)
    blocks = -(-k.shape[2] // block_size)
    parts = []
    seen = k.shape[2] - q.shape[2]
    for queries in q.split(PEAK_QUERIES if q.is_cpu else q.shape[2], 2):
        seen += queries.shape[2]
        weights = attention_weights(queries, k[:, :, :seen]).amax(2)  # [batch, kv_heads, queries, seen]
        peaks = in_blocks(weights, block_size).amax(-1)
        parts.append(pad(peaks, (0, blocks - peaks.shape[-1])))
    return torch.cat(parts, 2)


def distillation_loss(
    scores: Tensor, q: Tensor, k: Tensor, block_size: int, pinned: bool = False, backend: str = "auto"
) -> Tensor:
    """SeerAttention-R's loss: KL(target ‖ softmax(scores)) over the history, [batch, kv_heads, queries]."""
    checks.one_of(checks.BACKENDS, backend=backend)  # this loss has no kernel, so every backend runs these lines
    gated = gated_blocks(scores, positions(q, k) // block_size, pinned)
    peaks = peak_attention(q, k, block_size) * gated
    target = peaks / peaks.sum(-1, keepdim=True).clamp(min=1e-30)
    return (torch.xlogy(target, target) - target * log_gates(scores, gated)).sum(-1)
