"""Other ways to choose blocks, the attention that distillation imitates, and the selector for joint training."""

import copy

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

from teachkit.sas.attention import attention_weights, positions
from teachkit.sas.gates import gated_blocks, log_gates
from teachkit.sas.selector import Rotary, Selector, rotate

SINK_TOKENS, CHUNK = 4, 128  # StreamingLLM's first tokens, and how many queries it takes at a time


class Window(Selector):
    """The newest blocks. With a pinned first block, this is the baseline to beat."""

    def query(self, q: Tensor, rotary: Rotary | None = None) -> Tensor:
        return q[:, :1, :, :0]

    def summarise(self, k: Tensor, rotary: Rotary | None = None) -> Tensor:
        return self.whole_blocks(k)[:, :, :, 0, :0]

    def score(self, queries: Tensor, summaries: Tensor) -> Tensor:
        batch, kv_heads, blocks, _ = summaries.shape
        return torch.arange(blocks, device=summaries.device).float().expand(batch, kv_heads, queries.shape[2], -1)


class Quest(Selector):
    """An upper bound on a head's logits in a block: the sum over dimensions of max(q·kmax, q·kmin). No training."""

    def query(self, q: Tensor, rotary: Rotary | None = None) -> Tensor:
        q = rotate(q, rotary)
        return torch.cat([q.clamp(min=0), q.clamp(max=0)], -1)

    def summarise(self, k: Tensor, rotary: Rotary | None = None) -> Tensor:
        blocks = self.whole_blocks(rotate(k, rotary))
        return torch.cat([blocks.amax(3), blocks.amin(3)], -1)

    def score(self, queries: Tensor, summaries: Tensor) -> Tensor:
        """A group shares one selection, so it takes the highest of its heads' bounds."""
        return super().score(queries.unflatten(1, (summaries.shape[1], -1)), summaries[:, :, None]).amax(2)


class Retrieval(Selector):
    """Its own q and k from the hidden state, started as the attention's. A block's summary is its mean key."""

    def __init__(self, attention: nn.Module, kv_heads: int, dim: int, block_size: int) -> None:
        super().__init__(block_size)
        self.kv_heads, self.dim = kv_heads, dim
        self.projections, self.norms = (
            nn.ModuleList(copy.deepcopy(getattr(attention, f"{x}_{part}", nn.Identity())) for x in "qk")
            for part in ("proj", "norm")
        )
        self.float().requires_grad_(True)

    def project(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Stands in for the attention's q and k. Qwen3 normalises each head, and OLMo 3 all heads together."""
        both = []
        for projection, norm in zip(self.projections, self.norms, strict=True):
            x = projection(hidden.detach())
            width = len(norm.weight) if hasattr(norm, "weight") else self.dim  # type: ignore[arg-type]
            both.append(norm(x.unflatten(-1, (-1, width))).view(*x.shape[:2], -1, self.dim).transpose(1, 2))
        return both[0], both[1]

    def query(self, q: Tensor, rotary: Rotary | None = None) -> Tensor:
        """The mean of a group's scores is the score of its mean query."""
        return rotate(q.unflatten(1, (self.kv_heads, -1)).mean(2), rotary)

    def summarise(self, k: Tensor, rotary: Rotary | None = None) -> Tensor:
        return self.whole_blocks(rotate(k, rotary)).mean(3)


def streaming_attention(q: Tensor, k: Tensor, v: Tensor, block_size: int, top_k: int) -> Tensor:
    """StreamingLLM: the first four tokens, on top of the window that the other methods' budget buys."""
    parts, end = [], k.shape[2] - q.shape[2]
    for queries in q.split(CHUNK, 2):
        first, end = end, end + queries.shape[2]
        oldest = max(first // block_size - top_k, 0) * block_size
        spans = (0, min(SINK_TOKENS, oldest)), (oldest, end)  # all that any of these queries sees
        tokens = torch.cat([torch.arange(*span, device=q.device) for span in spans])
        position = torch.arange(first, end, device=q.device)[:, None]
        recent = tokens // block_size >= position // block_size - top_k
        seen = (tokens <= position) & (recent | (tokens < SINK_TOKENS))
        parts.append(scaled_dot_product_attention(queries, k[:, :, tokens], v[:, :, tokens], seen, enable_gqa=True))
    return torch.cat(parts, 2)


def in_blocks(by_token: Tensor, block_size: int) -> Tensor:
    """[..., time] -> [..., blocks, block_size], filled up with zeros."""
    spare = -by_token.shape[-1] % block_size
    return (pad(by_token, (0, spare)) if spare else by_token).unflatten(-1, (-1, block_size))


@torch.no_grad()
def peak_attention(q: Tensor, k: Tensor, block_size: int) -> Tensor:
    """Dense attention's largest weight in each block, over a group's heads. The oracle takes the Top-K of this."""
    return in_blocks(attention_weights(q, k), block_size).amax(-1).amax(2)


def distillation_loss(scores: Tensor, q: Tensor, k: Tensor, block_size: int, pinned: bool = False) -> Tensor:
    """SeerAttention-R: KL(target ‖ softmax(scores)) over the history, [batch, kv_heads, queries]."""
    gated = gated_blocks(scores, positions(q, k) // block_size, pinned)
    target = peak_attention(q, k, block_size) * gated
    target = target / target.sum(-1, keepdim=True).clamp(min=1e-30)
    return (torch.xlogy(target, target) - target * log_gates(scores, gated)).sum(-1)
