"""What a sparsified layer does in place of dense attention, in a prefill and in a decode step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import torch
from torch import Tensor

from teachkit.sas import decode
from teachkit.sas.hf.cache import SummaryLayer
from teachkit.sas.hf.features import Features
from teachkit.sas.hf.layout import Layout
from teachkit.sas.hf.reading import Reading, Settings
from teachkit.sas.selector import Selector

Observer = Callable[[Reading], object]
WITHOUT_SUMMARIES = ("oracle", "streaming")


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
        covered = s.mode != "gated" and (layout.time - min(layout.starts) - 1) // s.block_size <= s.top_k
        if covered and not self.observers and s.method != "retrieval":  # summaries can wait; its own keys cannot
            return None
        features = Features(self.selector, layout, q, k, self.hidden, self.cache)
        if self.cache and s.mode in ("sparse", "decode"):
            features.update(self.cache, self.owner, s.backend)
        one_step = q.shape[2] == 1 and layout.past > 0
        dense = covered or s.mode == "dense" or (s.mode == "decode" and not one_step)
        if dense and not self.observers:
            return None
        plain = not self.observers and s.method not in WITHOUT_SUMMARIES and max(layout.starts) < layout.time
        if one_step and plain and features.kept is not None:
            return self.step(q, k, v, features, features.kept)
        return self.read(q, k, v, features, dense)

    def step(self, q: Tensor, k: Tensor, v: Tensor, features: Features, summaries: Tensor) -> Tensor:
        """One new token in every row: score, select, attend."""
        s, extents = self.settings, self.layout.extents.to(v.device)
        with torch.no_grad():
            query = features.queries(slice(None), self.layout.past)
        if type(self.selector).score is Selector.score:  # a plain product, which has a kernel
            return decode.step(q, k, v, query[:, :, 0], summaries, extents, s.block_size, s.top_k, s.pinned, s.backend)
        stages, scores = decode.stages_for(s.backend, q, k, v), self.selector.score(query, summaries)[:, :, 0]
        blocks = stages.select(scores, decode.history_of(extents, s.block_size), s.top_k, s.pinned)
        return stages.attend(q, k, v, blocks, extents, s.block_size)

    def read(self, q: Tensor, k: Tensor, v: Tensor, features: Features, dense: bool) -> Tensor | None:
        """Many queries, for each group of rows that start together. Left padding reads nothing."""
        out = torch.zeros_like(q)
        for rows, start in self.layout.groups():
            first = max(start, self.layout.past)
            new = (rows, slice(None), slice(first - self.layout.past, None))
            reading = Reading(
                self.index,
                q[new],
                k[rows, :, start:],
                v[rows, :, start:],
                self.settings,
                self.selector,
                cache(partial(features.queries, rows, first)),
                cache(partial(features.summaries, rows, start)),
            )
            for observer in self.observers:
                observer(reading)
            if not dense:
                out[new] = reading.gated() if self.settings.mode == "gated" else reading.sparse()
        return None if dense else out
