"""What a layer's selector scores with in a real model: its queries, and the summaries that the cache keeps."""

from collections.abc import Hashable

import torch
from torch import Tensor
from torch.nn.functional import pad

from teachkit.sas import decode, fused
from teachkit.sas.baselines import Retrieval
from teachkit.sas.hf.cache import DynamicSummaryLayer, StaticSummaryLayer, SummaryLayer
from teachkit.sas.hf.layout import Rows
from teachkit.sas.hf.plan import Plan
from teachkit.sas.selector import AttnGate, Rotary, Selector, rotate


class Features:
    """One layer's queries and summaries in one forward pass, for all rows. Each is made when it is first asked for.

    q and k are the attention's, after RoPE. The retrieval selector makes its own from `hidden` instead.
    """

    def __init__(
        self, selector: Selector, plan: Plan, q: Tensor, k: Tensor, hidden: Tensor, cache: SummaryLayer | None
    ) -> None:
        self.selector = selector
        self.plan = plan
        self.cache = cache
        self.q = q
        self.k = k
        self.dtype = q.dtype
        weight = next(selector.parameters(), None)
        self.selector_dtype = torch.promote_types(q.dtype, torch.float32) if weight is None else weight.dtype
        self.made_queries: Tensor | None = None
        self.made_summaries: Tensor | None = None
        if isinstance(selector, Retrieval):
            self.q, new_keys = selector.project(hidden.to(self.selector_dtype))
            self.k = retrieval_keys(new_keys, cache, time=k.shape[2])

    def queries(self) -> Tensor:
        """[batch, kv_heads, new, gate_dim]."""
        if self.made_queries is None:
            q, rotary = self.before_rope(self.q, "new tokens", self.plan.layout.new_tokens)
            self.made_queries = self.selector.query(q, rotary).to(self.dtype)
        return self.made_queries

    def summaries(self) -> Tensor:
        """[batch, kv_heads, blocks, gate_dim]. Each row's history comes first, and what follows it is arbitrary."""
        if self.made_summaries is None:
            self.made_summaries = self.make_summaries()
        return self.made_summaries

    def make_summaries(self) -> Tensor:
        rows = self.plan.rows
        is_inference = self.plan.settings.mode in ("sparse", "decode")
        if is_inference and isinstance(self.cache, StaticSummaryLayer):
            with torch.no_grad():
                return self.update_static(self.cache)
        assert rows is not None
        if is_inference and isinstance(self.cache, DynamicSummaryLayer):
            with torch.no_grad():
                return self.update_dynamic(self.cache, rows)
        return self.summarise_first(max(rows.histories(rows.time, self.selector.block_size)))

    def update_dynamic(self, cache: DynamicSummaryLayer, rows: Rows) -> Tensor:
        """Adds to the cache the blocks that have been finished since the last pass."""
        wanted = rows.histories(rows.time, self.selector.block_size)
        made_for = (self.plan.owner, rows.starts)
        if cache.summaries is None or cache.made_for != made_for:
            cache.summaries = self.summarise_first(max(wanted))
        else:
            done = rows.histories(cache.made_at, self.selector.block_size)
            count = max(after - before for before, after in zip(done, wanted, strict=True))
            if count > 0:
                spare = max(max(done) + count - cache.summaries.shape[2], 0)
                cache.summaries = pad(cache.summaries, (0, 0, 0, spare))
                if cache.made_at == rows.time - 1:
                    self.write_newest(cache.summaries)
                else:
                    first = torch.tensor(done, device=self.plan.layout.extents.device)[:, None]
                    self.write(cache.summaries, first, count, name=(done, count))
        cache.made_for = made_for
        cache.made_at = rows.time
        return cache.summaries

    def update_static(self, cache: StaticSummaryLayer) -> Tensor:
        """A prompt makes all summaries. A decode step redoes the last, unless it can tell that there is no need."""
        if cache.summaries is not None and cache.made_for == self.plan.owner:
            if self.may_open_a_block():
                self.write_newest(cache.summaries)
        else:
            summaries = self.summarise_first(max(cache.max_cache_len // self.selector.block_size, 1))
            if cache.summaries is not None and cache.summaries.shape == summaries.shape:
                cache.summaries.copy_(summaries)
            else:
                cache.summaries = summaries.contiguous()
                if not torch.compiler.is_compiling():
                    torch._dynamo.mark_static_address(cache.summaries)
        cache.made_for = self.plan.owner
        cache.is_behind = False
        return cache.summaries

    def may_open_a_block(self) -> bool:
        """Whether any row's newest token may be the first of its block. Neither a GPU nor a graph can stop to ask."""
        extents = self.plan.layout.extents
        if not extents.is_cpu or torch.compiler.is_compiling():
            return True
        return any((end - 1 - start) % self.selector.block_size == 0 for start, end in extents.tolist())

    def write_newest(self, summaries: Tensor) -> None:
        """Writes the summary of the last block in each row's history."""
        layout = self.plan.layout
        block_size = self.selector.block_size
        selector = self.selector
        if isinstance(selector, AttnGate) and self.has_summary_kernel(selector):
            tokens = layout.extents[:, 1:] - 1 + torch.arange(-block_size, 0, device=layout.extents.device)
            (cos, sin), _ = layout.rotary("before the newest token", tokens)
            on_card = [each.to(self.k.device) for each in (layout.extents, cos, sin)]
            weights = (selector.key_weight, selector.key_norm.weight)
            torch.ops.teachkit.sas_update_summaries(self.k, *on_card, *weights, summaries)
        else:
            last = (decode.history_of(layout.extents, block_size) - 1).clamp(min=0)
            self.write(summaries, last, 1, name="last block")

    def has_summary_kernel(self, selector: AttnGate) -> bool:
        is_as_published = type(selector) is AttnGate and self.selector_dtype == torch.float32
        is_in_memory = not selector.key_norm.weight.is_meta
        return is_as_published and is_in_memory and fused.decode_package(self.plan.settings.backend, self.k) == "gpu"

    def write(self, summaries: Tensor, first: Tensor, count: int, name: Hashable) -> None:
        new = self.summarise(first, count, name)
        blocks = first.to(new.device) + torch.arange(count, device=new.device)  # [batch, count]
        summaries.scatter_(2, blocks[:, None, :, None].expand_as(new), new)

    def summarise_first(self, count: int) -> Tensor:
        return self.summarise(0, count, name=("first blocks", count))

    def summarise(self, first: Tensor | int, count: int, name: Hashable) -> Tensor:
        """The summaries of `count` blocks of each row, from its block `first` on."""
        block_size = self.selector.block_size
        starts = self.plan.layout.extents[:, :1]
        tokens = starts + first * block_size + torch.arange(count * block_size, device=starts.device)  # [batch, tokens]
        held = tokens.clamp(max=self.k.shape[2] - 1).to(self.k.device)  # a shorter row runs past the end
        rows = torch.arange(len(held), device=held.device)[:, None]
        keys = self.k[rows, :, held].transpose(1, 2)  # [batch, kv_heads, tokens, dim]
        return self.selector.summarise(*self.before_rope(keys, name, tokens)).to(self.dtype)

    def before_rope(self, x: Tensor, name: Hashable, tokens: Tensor) -> tuple[Tensor, Rotary]:
        """q or k with its RoPE undone, and that RoPE. Undoing it lets the KV cache be the only state."""
        (cos, sin), (back_cos, back_sin) = self.plan.layout.rotary(name, tokens)
        if not isinstance(self.selector, Retrieval):
            x = rotate(x.detach(), (back_cos.to(x.device), back_sin.to(x.device)))
        rotary = (cos.to(x.device, self.selector_dtype), sin.to(x.device, self.selector_dtype))
        return x.to(self.selector_dtype), rotary


def retrieval_keys(new_keys: Tensor, cache: SummaryLayer | None, time: int) -> Tensor:
    """The retrieval selector's keys for all `time` tokens."""
    keys = new_keys
    if isinstance(cache, DynamicSummaryLayer):
        keys = cache.retrieval_keys.append(cache.retrieval_keys.filled, new_keys)
    if isinstance(cache, StaticSummaryLayer) or keys.shape[2] != time:
        raise ValueError(
            "the retrieval selector cannot make its keys again from the KV cache, so it does not support beam search, "
            "assisted decoding, a static cache, or a cache that was filled without it or in mode 'dense'"
        )
    return keys
