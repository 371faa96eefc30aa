"""What a sparsified layer does in place of dense attention, in a prefill and in a decode step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import pad

from teachkit.sas import decode
from teachkit.sas.baselines import Retrieval
from teachkit.sas.cache import SummaryLayer
from teachkit.sas.layout import Layout
from teachkit.sas.reading import Reading, Settings
from teachkit.sas.selector import AttnGate, Selector, rotate

Observer = Callable[[Reading], object]
READS_EVERY_KEY = ("oracle", "streaming")


@dataclass
class Call:
    """One layer's part in one forward pass."""

    index: int
    selector: Selector
    settings: Settings
    layout: Layout
    observers: tuple[Observer, ...]
    hidden: Tensor
    cache: SummaryLayer | None
    owner: int  # tells this handle's summaries from another's

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor | None:
        """None where dense attention is the answer."""
        s, layout = self.settings, self.layout
        self.q, self.k = q, k
        self.like = next(self.selector.parameters(), q.new_empty(0, dtype=torch.promote_types(q.dtype, torch.float32)))
        if isinstance(self.selector, Retrieval):
            self.project(self.selector)
        one_step = q.shape[2] == 1 and layout.past > 0
        covered = (layout.time - min(layout.starts) - 1) // s.block_size <= s.top_k
        dense = s.mode == "dense" or (s.mode == "decode" and not one_step) or (s.mode != "gated" and covered)
        self.kept = self.cached_summaries(self.cache) if self.cache and s.mode in ("sparse", "decode") else None
        if dense and not self.observers:
            return None
        if one_step and self.kept is not None and not self.observers and s.method not in READS_EVERY_KEY:
            return self.step(v, self.kept) if max(layout.starts) < layout.time else self.read(v, dense)
        return self.read(v, dense)

    def step(self, v: Tensor, summaries: Tensor) -> Tensor:
        s, extents = self.settings, self.layout.extents.to(v.device)
        with torch.no_grad():
            query = self.queries(slice(None), self.layout.past)
            stages = decode.stages_for(s.backend, query) if type(self.selector).score is Selector.score else None
            scores = (
                stages.score(query[:, :, 0], summaries) if stages else self.selector.score(query, summaries)[:, :, 0]
            )
        stages = decode.stages_for(s.backend, self.q, self.k, v)
        blocks = stages.select(scores, (self.layout.time - 1 - extents[:, :1]) // s.block_size, s.top_k, s.pinned)
        return stages.attend(self.q, self.k, v, blocks, extents, s.block_size)

    def read(self, v: Tensor, dense: bool) -> Tensor | None:
        groups = self.layout.groups()
        out = torch.zeros_like(self.q)  # left padding reads nothing
        for rows, start in groups:
            first = max(start, self.layout.past)

            @cache
            def features(rows: slice = rows, start: int = start, first: int = first) -> tuple[Tensor, Tensor]:
                summaries = self.summarise(rows, start, 0) if self.kept is None else self.kept[rows]
                return self.queries(rows, first), summaries

            tokens = (self.q[rows, :, first - self.layout.past :], self.k[rows, :, start:], v[rows, :, start:])
            reading = Reading(self.index, *tokens, self.settings, self.selector, features)
            for observer in self.observers:
                observer(reading)
            if not dense:
                out[rows, :, first - self.layout.past :] = (
                    reading.gated() if self.settings.mode == "gated" else reading.sparse()
                )
        return None if dense else out

    def project(self, selector: Retrieval) -> None:
        self.own_q, self.own_k = selector.project(self.hidden.to(self.like.dtype))
        if self.cache:
            keys = self.cache.own_keys
            self.own_k = keys.append(keys.filled, self.own_k)
        if self.own_k.shape[2] != self.layout.time:
            raise ValueError(
                "the retrieval selector cannot make its keys again from the KV cache, so it does not support "
                "beam search, assisted decoding, or a cache that was filled without it or in mode 'dense'"
            )

    def queries(self, rows: slice, first: int) -> Tensor:
        """Selectors want q and k from before RoPE. Undoing it lets the KV cache be the only state."""
        forward, back = self.layout.rotary(rows, first, self.layout.time, self.like)
        tokens = (rows, slice(None), slice(first - self.layout.past, None))
        q = self.own_q[tokens] if isinstance(self.selector, Retrieval) else rotate(self.q[tokens].detach(), back)
        return self.selector.query(q, forward).to(self.q.dtype)

    def summarise(self, rows: slice, start: int, done: int) -> Tensor:
        """The summaries of these rows' history, after the first `done`."""
        size = self.settings.block_size
        lo, hi = start + done * size, start + (self.layout.time - 1 - start) // size * size
        forward, back = self.layout.rotary(rows, lo, hi, self.like)
        tokens = (rows, slice(None), slice(lo, hi))
        k = self.own_k[tokens] if isinstance(self.selector, Retrieval) else rotate(self.k[tokens].detach(), back)
        return self.selector.summarise(k, forward).to(self.q.dtype)

    def cached_summaries(self, cache: SummaryLayer) -> Tensor | None:
        """Adds the blocks that have been finished since the last call."""
        layout, size = self.layout, self.settings.block_size
        if cache.made_for != (self.owner, layout.starts):
            cache.summaries, cache.made_for, cache.made_at = None, (self.owner, layout.starts), 0
        for rows, start in layout.groups():
            done, wanted = max(cache.made_at - 1 - start, 0) // size, (layout.time - 1 - start) // size
            if done < wanted or cache.summaries is None:
                with torch.no_grad():
                    cache.summaries = self.extended(cache.summaries, rows, start, done, wanted)
        cache.made_at = layout.time
        return cache.summaries

    def extended(self, summaries: Tensor | None, rows: slice, start: int, done: int, wanted: int) -> Tensor:
        size, time = self.settings.block_size, self.layout.time
        if summaries is not None:
            summaries = pad(summaries, (0, 0, 0, max(wanted - summaries.shape[2], 0)))
            just_finished = wanted == done + 1 and (time - 1 - start) % size == 0
            stages = decode.stages_for(self.settings.backend, self.k) if just_finished else None
            if isinstance(self.selector, AttnGate) and stages and hasattr(stages, "update_summaries"):
                rotary, _ = self.layout.rotary(rows, time - 1 - size, time - 1, self.like)
                weights = self.selector.key_weight, self.selector.key_norm.weight
                stages.update_summaries(
                    self.k[rows], self.layout.extents[rows].to(self.k.device), *rotary, *weights, summaries[rows]
                )
                return summaries
        new = self.summarise(rows, start, done)
        if summaries is None:
            summaries = new.new_zeros(len(self.k), *new.shape[1:])
        summaries[rows, :, done:wanted] = new
        return summaries
