"""What a layer's selector scores with, in a real model: its queries, and the summaries that the cache keeps."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from teachkit.sas import decode
from teachkit.sas.baselines import Retrieval
from teachkit.sas.hf.cache import SummaryLayer
from teachkit.sas.hf.layout import Layout
from teachkit.sas.selector import AttnGate, Rotary, Selector, rotate


class Features:
    """q and k are the attention's, after RoPE. The retrieval selector makes its own from `hidden` instead."""

    def __init__(
        self, selector: Selector, layout: Layout, q: Tensor, k: Tensor, hidden: Tensor, cache: SummaryLayer | None
    ) -> None:
        self.selector, self.layout, self.q, self.k, self.dtype = selector, layout, q, k, q.dtype
        self.like = next(selector.parameters(), q.new_empty(0, dtype=torch.promote_types(q.dtype, torch.float32)))
        self.kept: Tensor | None = None  # every row's summaries, once `update` has run
        if isinstance(selector, Retrieval):
            self.q, self.k = selector.project(hidden.to(self.like.dtype))
            if cache:
                self.k = cache.own_keys.append(cache.own_keys.filled, self.k)
            if self.k.shape[2] != layout.time:
                raise ValueError(
                    "the retrieval selector cannot make its keys again from the KV cache, so it does not support "
                    "beam search, assisted decoding, or a cache that was filled without it or in mode 'dense'"
                )

    def before_rope(self, x: Tensor, rows: slice, lo: int, hi: int) -> tuple[Tensor, Rotary]:
        """x is q or k from lo to hi. Undoing its RoPE lets the KV cache be the only state."""
        forward, back = self.layout.rotary(rows, lo, hi, self.like)
        return x if isinstance(self.selector, Retrieval) else rotate(x.detach(), back), forward

    def queries(self, rows: slice, first: int) -> Tensor:
        q = self.q[rows, :, first - self.layout.past :]
        return self.selector.query(*self.before_rope(q, rows, first, self.layout.time)).to(self.dtype)

    def summaries(self, rows: slice, start: int) -> Tensor:
        return self.summarise(rows, start, 0) if self.kept is None else self.kept[rows]

    def history(self, start: int, time: int) -> int:
        return max(time - 1 - start, 0) // self.selector.block_size

    def summarise(self, rows: slice, start: int, done: int) -> Tensor:
        """The summaries of these rows' history, after the first `done`."""
        lo, hi = (start + blocks * self.selector.block_size for blocks in (done, self.history(start, self.layout.time)))
        return self.selector.summarise(*self.before_rope(self.k[rows, :, lo:hi], rows, lo, hi)).to(self.dtype)

    def update(self, cache: SummaryLayer, owner: int, backend: str) -> None:
        """Adds to the cache the blocks that have been finished since the last call."""
        layout = self.layout
        if cache.made_for != (owner, layout.starts):
            cache.summaries, cache.made_for, cache.made_at = None, (owner, layout.starts), 0
        for rows, start in layout.groups():
            done, wanted = self.history(start, cache.made_at), self.history(start, layout.time)
            if done < wanted or cache.summaries is None:
                cache.summaries = self.extended(cache.summaries, rows, start, done, wanted, backend)
        cache.made_at, self.kept = layout.time, cache.summaries

    @torch.no_grad()
    def extended(self, old: Tensor | None, rows: slice, start: int, done: int, wanted: int, backend: str) -> Tensor:
        size, time = self.selector.block_size, self.layout.time
        if old is None:
            new = self.summarise(rows, start, done)
            summaries = new.new_zeros(len(self.k), *new.shape[1:])
            summaries[rows] = new
            return summaries
        summaries = pad(old, (0, 0, 0, max(wanted - old.shape[2], 0)))
        just_finished = isinstance(self.selector, AttnGate) and time - 1 == start + (done + 1) * size
        if just_finished and (kernel := getattr(decode.stages_for(backend, self.k), "update_summaries", None)):
            rotary, _ = self.layout.rotary(rows, time - 1 - size, time - 1, self.like)
            weights = self.selector.key_weight, self.selector.key_norm.weight  # type: ignore[union-attr]
            kernel(self.k[rows], self.layout.extents[rows].to(self.k.device), *rotary, *weights, summaries[rows])
        else:
            summaries[rows, :, done:wanted] = self.summarise(rows, start, done)
        return summaries
