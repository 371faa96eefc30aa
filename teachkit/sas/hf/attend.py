"""What a sparse layer does in place of dense attention: `prefill` for many tokens, `decode_step` for one."""

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from teachkit.backends import sas_training
from teachkit.sas import ablations, attention, decode
from teachkit.sas.hf.layer import Layer, make_queries, update_summaries
from teachkit.sas.hf.selectors import require_finite
from teachkit.sas.selector import Selector


def prepare(layer: Layer) -> None:
    """Checks the selector at a sequence's start, leaves the summaries in the cache, and calls the observers."""
    forward = layer.forward
    if layer.selector is not None and forward.is_inference and layer.layer not in layer.settings.dense_layers:
        if forward.time == forward.new:
            require_finite(dict(layer.selector.named_parameters()), f"the weights of layer {layer.layer}'s selector")
        if layer.cache is not None:
            update_summaries(layer)
    if forward.observers and (layer.selector is not None or layer.settings.method.scores):
        for part in layer.without_padding():
            for observer in forward.observers:
                observer(part)


def decode_step(layer: Layer) -> Tensor:
    """The output for one new token in every row, [batch, heads, 1, dim]."""
    settings = layer.settings
    scores = None  # the kernels compute a plain product themselves
    with torch.no_grad():
        query = make_queries(layer)
        summaries = update_summaries(layer)
        if type(layer.selector).score is not Selector.score:
            scores = layer.selector.score(query, summaries)[:, :, 0]
    extents = layer.forward.extents.to(query.device)
    choice = (settings.block_size, settings.top_k, settings.pinned)
    return decode.step(layer.q, layer.k, layer.v, query[:, :, 0], summaries, extents, *choice, settings.backend, scores)


def dense_step(layer: Layer) -> Tensor:
    """A dense layer's decode step on the CPU's kernel, which is faster than SDPA. The whole row is one block."""
    batch, kv_heads, time, _ = layer.k.shape
    no_others = torch.empty(batch, kv_heads, 0, dtype=torch.long)
    return decode.stages_of("cpu").attend(layer.q, layer.k, layer.v, no_others, layer.forward.extents.cpu(), time)


def prefill(layer: Layer) -> tuple[Tensor, Tensor | None]:
    """The output for any number of new tokens, and the weights if they are wanted. Left padding reads nothing."""
    out = torch.zeros_like(layer.q)
    weights = out.new_zeros(*out.shape[:3], layer.k.shape[2]) if layer.forward.wants_weights else None
    time = layer.forward.time
    for part in layer.without_padding():
        queries = slice(-part.q.shape[2], None)
        if weights is None:
            out[part.rows, :, queries] = attend(part)
        else:
            used = part.weights()
            weights[part.rows, :, queries, time - part.k.shape[2] : time] = used
            out[part.rows, :, queries] = attention.mix(used.unflatten(1, (part.k.shape[1], -1)), part.v)
    return out, weights


def attend(layer: Layer) -> Tensor:
    """The output for rows that have no padding, a chunk of queries at a time."""
    settings = layer.settings
    if settings.method.attention:
        return settings.method.attention(layer.q, layer.k, layer.v, settings.block_size, settings.top_k)
    gate_has_kernel = layer.attention == "sparse" or ablations.has_kernel(settings.gate)
    has_kernel = gate_has_kernel and sas_training.package(settings.backend, layer.q) is not None
    chunks = list(layer.chunks(by_token=not has_kernel))  # plain PyTorch holds a weight for every query and token
    if len(chunks) == 1:
        return attend_chunk(layer, chunks[0])
    if layer.attention == "sparse":
        return torch.cat([attend_chunk(layer, chunk) for chunk in chunks], 2)
    layer.queries_and_summaries()  # made outside the checkpoints, which run again in the backward pass
    return torch.cat([checkpoint(attend_chunk, layer, chunk, use_reentrant=False) for chunk in chunks], 2)


def attend_chunk(layer: Layer, chunk: slice) -> Tensor:
    settings = layer.settings
    q, k = layer.up_to(chunk)
    v = layer.v[:, :, : k.shape[2]]
    arguments = (q, k, v, layer.scores(chunk), settings.block_size, settings.top_k, settings.backend)
    if layer.attention == "sparse":
        return attention.sparse_attention(*arguments, pinned=settings.pinned)
    return ablations.ablated_attention(*arguments, gate=settings.gate, scope=settings.scope, pinned=settings.pinned)
