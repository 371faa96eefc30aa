"""The plan of one forward pass: what its layers are to do. It is made once, from the arguments of the pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from teachkit.sas.hf import masks
from teachkit.sas.hf.cache import StaticSummaryLayer, SummaryLayer
from teachkit.sas.hf.layout import Layout, Rows, check_positions, real_tokens, starts_of
from teachkit.sas.hf.reading import Reading
from teachkit.sas.hf.settings import OWN, Settings

Observer = Callable[[Reading], object]
WITHOUT_SUMMARIES = ("oracle", "streaming")


@dataclass
class State:
    """What a handle shares with its hooks."""

    settings: Settings
    owner: str  # tells this handle's summaries in a cache from another handle's
    first_layer: int  # the first that has a selector
    observers: tuple[Observer, ...] = ()
    is_installed: bool = True


@dataclass
class Request:
    """What the caller has asked of one forward pass."""

    inputs: Tensor  # tokens or embeddings, [batch, new, ...]
    mask: Any
    position_ids: Tensor | None
    cache: SummaryLayer | None  # the first sparsified layer's
    is_prompt: bool  # `generate` says so; a prompt's last chunk can look like a decode step
    wants_weights: bool


@dataclass
class Plan:
    """It holds the settings of the moment, since gradient checkpointing runs the layers again later."""

    settings: Settings
    owner: str
    observers: tuple[Observer, ...]
    layout: Layout
    rows: Rows | None  # None in a decode step on a static cache, which must not wait for the GPU
    attention: str  # "dense", "gated" or "sparse"
    is_decode_step: bool
    wants_weights: bool


def make_plan(state: State, decoder: Any, request: Request) -> Plan:
    if isinstance(request.cache, StaticSummaryLayer) and may_decode(state, request):
        return plan_static_step(state, decoder, request, request.cache)
    return plan_any_pass(state, decoder, request)


def may_decode(state: State, request: Request) -> bool:
    """Whether `decode_step` can serve this pass. `prefill` serves any pass, more slowly."""
    settings = state.settings
    is_next_token = request.cache is not None and request.inputs.shape[1] == 1 and not request.is_prompt
    is_watched = bool(state.observers) or request.wants_weights
    has_summaries = settings.mode in ("sparse", "decode") and settings.method not in WITHOUT_SUMMARIES
    return is_next_token and has_summaries and not is_watched


def plan_static_step(state: State, decoder: Any, request: Request, cache: StaticSummaryLayer) -> Plan:
    """No tensor's value is read here, so torch.compile can make the whole step one graph."""
    device = request.inputs.device
    padding = masks.padding_for_static(request.mask)
    if padding is not None and padding.ndim != 2:
        raise ValueError(f"attention_mask must have shape [batch, time], got {list(padding.shape)}")
    past = torch.as_tensor(cache.get_seq_length(), device=device)
    real = None if padding is None else padding.to(device) != 0
    starts = starts_of(real, len(request.inputs), device).clamp(max=past)
    layout = Layout(decoder, starts, past, 1, request.position_ids)
    return Plan(state.settings, state.owner, (), layout, None, "sparse", is_decode_step=True, wants_weights=False)


@torch.compiler.disable
def plan_any_pass(state: State, decoder: Any, request: Request) -> Plan:
    settings = state.settings
    if settings.mode == "gated" and settings.gate_is_missing:
        name = str(settings.gate).removeprefix(OWN)
        raise ValueError(f"these gates were trained with your gate function {name}: set handle.gate to it again")
    batch, new = request.inputs.shape[:2]
    device = request.inputs.device
    past = 0 if request.cache is None else int(request.cache.get_seq_length())
    if isinstance(request.cache, StaticSummaryLayer):
        real = real_tokens_in_static_cache(request, past)
    else:
        real = real_tokens(request.mask, batch, past + new, device)
    starts = starts_of(real, batch, device)
    layout = Layout(decoder, starts, past, new, request.position_ids)
    if request.position_ids is not None and new > 1:
        check_positions(layout, request.position_ids, real)
    rows = Rows(tuple(starts.tolist()), past, past + new)
    attention = attention_for(settings, rows, request.is_prompt)
    is_decode_step = attention == "sparse" and may_decode(state, request) and max(rows.starts) < rows.time
    return Plan(settings, state.owner, state.observers, layout, rows, attention, is_decode_step, request.wants_weights)


def real_tokens_in_static_cache(request: Request, past: int) -> Tensor | None:
    """A decode step cannot check its mask, so the prompt's must leave no room for a hole."""
    batch, new = request.inputs.shape[:2]
    masks.require_only_padding(request.mask, past)
    padding = masks.padding_for_static(request.mask)
    if isinstance(padding, Tensor) and padding.ndim == 2:
        padding = padding[:, : past + new]
    real = real_tokens(padding, batch, past + new, request.inputs.device)
    if real is not None and (real.any(1) & ~real[:, -1]).any():
        raise ValueError("attention_mask has padding after real tokens. With a static cache, pad on the left.")
    return real


def attention_for(settings: Settings, rows: Rows, is_prompt: bool) -> str:
    """The kind of attention that this pass runs."""
    if settings.mode in ("dense", "gated"):
        return settings.mode
    if max(rows.histories(rows.time, settings.block_size)) <= settings.top_k:
        return "dense"  # every block would be read
    if settings.mode == "decode" and (is_prompt or rows.time - rows.past > 1):
        return "dense"
    return "sparse"
