"""What a sparsified layer does in place of dense attention: `prefill` for many tokens, `decode_step` for one."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from teachkit import checks
from teachkit.sas import ablations, attention, baselines, decode
from teachkit.sas.hf.cache import StaticSummaryLayer, SummaryLayer
from teachkit.sas.hf.features import Features
from teachkit.sas.hf.plan import Plan
from teachkit.sas.hf.reading import Reading
from teachkit.sas.hf.selectors import require_finite
from teachkit.sas.selector import Selector


@dataclass
class LayerCall:
    """What one layer needs for one forward pass, besides q, k and v."""

    index: int
    selector: Selector
    plan: Plan
    hidden: Tensor
    cache: SummaryLayer | None


def decode_step(call: LayerCall, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """The output for one new token in every row, [batch, heads, 1, dim]."""
    settings = call.plan.settings
    features = Features(call.selector, call.plan, q, k, call.hidden, call.cache)
    scores = None  # the kernels compute a plain product themselves
    with torch.no_grad():
        query = features.queries()
        summaries = features.summaries()
        if type(call.selector).score is not Selector.score:
            scores = call.selector.score(query, summaries)[:, :, 0]
        elif query.shape[1] != k.shape[1] or query.shape[3] != summaries.shape[3]:
            name = f"the query of {type(call.selector).__name__}"
            checks.shape(name, query, batch=None, kv_heads=k.shape[1], time=1, gate_dim=summaries.shape[3])
    extents = call.plan.layout.extents.to(q.device)
    sizes = (settings.block_size, settings.top_k)
    return decode.step(q, k, v, query[:, :, 0], summaries, extents, *sizes, settings.pinned, settings.backend, scores)


def prefill(call: LayerCall, q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor | None, Tensor | None]:
    """The output for any number of new tokens, and the weights if they are wanted. Left padding reads nothing.

    The output is None where the backbone's dense attention is the answer.
    """
    plan = call.plan
    assert plan.rows is not None
    features = Features(call.selector, plan, q, k, call.hidden, call.cache)
    if plan.settings.mode in ("sparse", "decode"):
        prepare_to_decode(call, features)
    is_dense = plan.attention == "dense"
    if is_dense and not plan.observers:
        return None, None

    out = None if is_dense else torch.zeros_like(q)
    weights = q.new_zeros(*q.shape[:3], k.shape[2]) if plan.wants_weights and not is_dense else None
    for rows, start in plan.rows.groups():
        queries = slice(max(start - plan.rows.past, 0), None)
        tokens = slice(start, plan.rows.time)
        reading = Reading(
            layer=call.index,
            q=q[rows, :, queries],
            k=k[rows, :, tokens],
            v=v[rows, :, tokens],
            attention=plan.attention,
            settings=plan.settings,
            selector=call.selector,
            gate_queries=lambda rows=rows, queries=queries: features.queries()[rows, :, queries],  # type: ignore[misc]
            summaries=lambda rows=rows: features.summaries()[rows],  # type: ignore[misc]
        )
        for observer in plan.observers:
            observer(reading)
        if out is not None and weights is not None:
            used = reading.weights()
            weights[rows, :, queries, tokens] = used
            out[rows, :, queries] = attention.mix(used.unflatten(1, (k.shape[1], -1)), reading.v)
        elif out is not None:
            out[rows, :, queries] = attend(reading)
    return out, weights


def prepare_to_decode(call: LayerCall, features: Features) -> None:
    """Checks the selector at the start of a sequence, and leaves a prompt's summaries in the cache."""
    rows = call.plan.rows
    assert rows is not None
    if rows.past == 0:
        require_finite(dict(call.selector.named_parameters()), f"the weights of layer {call.index}'s selector")
    is_prompt = call.cache is not None and rows.time - rows.past > 1
    if is_prompt or isinstance(call.cache, StaticSummaryLayer):
        features.summaries()


def attend(reading: Reading) -> Tensor:
    """The output for all of these queries, a chunk at a time."""
    settings = reading.settings
    if settings.method == "streaming":
        return baselines.streaming_attention(reading.q, reading.k, reading.v, settings.block_size, settings.top_k)
    chunks = list(reading.chunks())
    if len(chunks) == 1:
        return attend_chunk(reading, chunks[0])
    if reading.attention == "sparse":
        return torch.cat([attend_chunk(reading, chunk) for chunk in chunks], 2)
    reading.gate_queries()  # these two are made outside the checkpoints, which run again in the backward pass
    reading.summaries()
    return torch.cat([checkpoint(attend_chunk, reading, chunk, use_reentrant=False) for chunk in chunks], 2)


def attend_chunk(reading: Reading, chunk: slice) -> Tensor:
    settings = reading.settings
    q, k = reading.up_to(chunk)
    v = reading.v[:, :, : k.shape[2]]
    arguments = (q, k, v, reading.scores(chunk), settings.block_size, settings.top_k, settings.backend)
    if reading.attention == "sparse":
        return attention.sparse_attention(*arguments, pinned=settings.pinned)
    return ablations.ablated_attention(*arguments, gate=settings.gate, scope=settings.scope, pinned=settings.pinned)
