"""Training with full scope on a CPU. Where every block is read, plain matrix products beat the kernels' lists."""

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

SHORTEST = 512  # tokens. On fewer, the lists are as fast.
QUERIES = 64  # at a time: their weights then stay in the processor's cache


def attend(q: Tensor, k: Tensor, v: Tensor, log_gates: Tensor, slots: Tensor, block_size: int) -> Tensor:
    """What `sas_training.BlockAttention` computes. No weights are kept: the backward pass makes them again."""
    blocks = -(-k.shape[1] // block_size)
    closed = log_gates.new_full((*slots.shape[:2], 1 + blocks), -torch.inf)  # the first column takes the empty slots
    by_block = closed.scatter(-1, 1 + slots, log_gates)[..., 1:]  # [units, queries, blocks]
    scaled = q.to(log_gates.dtype) / q.shape[3] ** 0.5
    keys = k.to(log_gates.dtype)
    values = v.to(log_gates.dtype)
    parts = []
    seen = k.shape[1] - q.shape[2]
    for queries, gates in zip(scaled.split(QUERIES, 2), by_block.split(QUERIES, 1), strict=True):
        seen += queries.shape[2]
        arguments = (queries, keys[:, :seen], values[:, :seen], gates, block_size)
        parts.append(checkpoint(attend_last, *arguments, use_reentrant=False, preserve_rng_state=False))
    return torch.cat(parts, 2).to(q.dtype)


def attend_last(q: Tensor, k: Tensor, v: Tensor, log_gates: Tensor, block_size: int) -> Tensor:
    """Gated attention for the last queries of these keys. q is [units, group, queries, dim], and is already scaled."""
    _, group, queries, _ = q.shape
    time = k.shape[1]
    future = q.new_full((queries, time), -torch.inf).triu(time - queries + 1)
    by_token = log_gates[..., : -(-time // block_size)].repeat_interleave(block_size, -1)[..., :time]
    logits = (q.flatten(1, 2) @ k.mT).unflatten(1, (group, queries))  # [units, group, queries, time]
    weights = (logits + (by_token + future)[:, None]).softmax(-1)
    return (weights.flatten(1, 2) @ v).unflatten(1, (group, queries))
