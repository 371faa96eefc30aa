"""One forward pass: what its layers are to do, and where each row's tokens lie.

Blocks are counted from a row's first real token, so that a padded row reads what it would read alone.
"""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from teachkit.sas.hf import backbone, masks
from teachkit.sas.hf.cache import StaticSummaryLayer, SummaryLayer
from teachkit.sas.selector import Rotary, inverse

if TYPE_CHECKING:
    from teachkit.sas.hf.handle import Handle


class Pass:
    """It holds the settings of the moment, since gradient checkpointing runs the layers again later.

    `cache` is one layer of the KV cache. `is_prompt` comes from `generate`: a prompt's last chunk may be one token.
    """

    def __init__(
        self, handle: "Handle", inputs: Tensor, cache: SummaryLayer | None, is_prompt: bool, wants_weights: bool
    ) -> None:
        self.decoder = handle.model.base_model
        self.settings = handle.settings
        self.observers = handle.observers
        self.owner: object = handle.owner  # whose summaries a cache must hold
        self.wants_weights = wants_weights
        self.batch, self.new = inputs.shape[:2]
        self.device = inputs.device
        self.cache = cache
        self.is_inference = self.settings.mode in ("sparse", "decode")
        self.is_next_token = cache is not None and self.new == 1 and not is_prompt
        method = self.settings.method
        has_summaries = self.is_inference and not method.scores and not method.attention
        self.is_decode_step = self.is_next_token and has_summaries and not self.observers and not wants_weights
        self.is_one_graph = self.is_decode_step and isinstance(cache, StaticSummaryLayer)
        self.attention = "sparse"  # or "dense", or "gated"
        self.may_open_a_block = True  # whether a row's newest token may be the first of its block
        self.tables: dict[str, tuple[Rotary, Rotary]] = {}

    def locate(self, mask: Any, position_ids: Tensor | None) -> None:
        """Finds the rows. A decode step on a static cache reads no tensor's value, so it compiles as one graph."""
        past: Any = 0 if self.cache is None else self.cache.get_seq_length()
        if self.is_one_graph:
            real = masks.real_tokens_in_room(mask, self.device)
        else:
            past = int(past)
            is_static = isinstance(self.cache, StaticSummaryLayer)
            real = masks.real_tokens(mask, self.batch, past, self.new, is_static, self.device)
        self.new_tokens = past + torch.arange(self.new, device=self.device)[None]  # their indices in k, [1, new]
        starts = torch.zeros(self.batch, dtype=torch.long, device=self.device)
        if real is not None:
            starts = real.byte().argmax(1).where(real.any(1), real.shape[1])  # a row of padding starts at its end
        if self.is_one_graph:
            starts = starts.minimum(self.new_tokens[0])
        ends = (self.new_tokens[:, -1] + 1).expand_as(starts)
        self.extents = torch.stack([starts, ends], 1)  # [batch, 2]
        self.offsets = torch.zeros_like(starts)[:, None]  # a token's position less its index, [batch, 1]
        if position_ids is not None:
            offsets = position_ids.to(self.device).expand(self.batch, -1) - self.new_tokens  # [batch, new]
            self.offsets = offsets.gather(1, (starts[:, None] - past).clamp(0, self.new - 1))
            if self.new > 1:
                masks.require_unpacked(offsets != self.offsets, real)
        if not self.is_one_graph:
            self.choose_attention(starts.tolist(), past + self.new)
        if self.extents.is_cpu and not torch.compiler.is_compiling():  # neither a GPU nor a graph can stop to ask
            block_size = self.settings.block_size
            self.may_open_a_block = any((end - 1 - start) % block_size == 0 for start, end in self.extents.tolist())

    def choose_attention(self, starts: list[int], time: int) -> None:
        settings = self.settings
        self.starts = starts
        self.time = time
        if not isinstance(self.cache, StaticSummaryLayer):
            self.owner = (self.owner, starts)
        reads_every_block = (time - 1 - min(starts)) // settings.block_size <= settings.top_k
        if not self.is_inference:
            self.attention = settings.mode
        elif reads_every_block or (settings.mode == "decode" and not self.is_next_token):
            self.attention = "dense"
        if self.attention != "sparse" or max(starts) >= time:
            self.is_decode_step = False

    def groups(self) -> list[tuple[slice, int]]:
        """Rows that start together, and their start. Rows that hold only padding are left out."""
        if len(set(self.starts)) == 1:
            groups = [(slice(None), self.starts[0])]
        else:
            groups = [(slice(row, row + 1), start) for row, start in enumerate(self.starts)]
        return [(rows, start) for rows, start in groups if start < self.time]

    def rotary(self, name: str, tokens: Tensor) -> tuple[Rotary, Rotary]:
        """RoPE for the tokens with these indices, and its inverse. Later layers find the tables under `name`."""
        if name not in self.tables:
            rotary = backbone.rope(self.decoder, self.offsets + tokens)
            self.tables[name] = (rotary, inverse(rotary))
        return self.tables[name]
