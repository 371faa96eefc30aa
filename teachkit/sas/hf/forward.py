"""One forward pass: what its layers are to do, and where each row's tokens lie.

Blocks are counted from a row's first real token, so that a padded row reads what it would read alone.
"""

from typing import Any

import torch
from torch import Tensor

from teachkit.sas.hf import backbone, masks
from teachkit.sas.hf.cache import StaticSummaryLayer, take_over
from teachkit.sas.hf.handle import Handle
from teachkit.sas.selector import Rotary, inverse


class Pass:
    """It holds the settings of the moment, since gradient checkpointing runs the layers again later.

    `given` holds the decoder's arguments. `is_prompt` comes from `generate`: a prompt's last chunk may be one token.
    """

    def __init__(self, handle: Handle, given: dict[str, Any], inputs: Tensor, is_prompt: bool) -> None:
        self.decoder = handle.model.base_model
        self.settings = settings = handle.settings
        self.observers = handle.observers
        self.owner: object = handle.owner  # whose summaries a cache must hold
        self.wants_weights = masks.wants_weights(self.decoder, given)
        self.batch, self.new = inputs.shape[:2]
        self.device = inputs.device
        self.is_autocast = torch.is_autocast_enabled(inputs.device.type)
        self.cache = take_over(given, next(iter(handle.layers)))
        self.is_static = isinstance(self.cache, StaticSummaryLayer)
        self.is_inference = settings.mode in ("sparse", "decode")
        self.is_next_token = self.cache is not None and self.new == 1 and not is_prompt
        has_summaries = self.is_inference and not settings.method.scores and not settings.method.attention
        self.is_decode_step = self.is_next_token and has_summaries and not self.observers and not self.wants_weights
        self.is_one_graph = self.is_decode_step and self.is_static  # such a pass reads no tensor's value
        self.attention = "sparse" if self.is_inference else settings.mode  # or "dense", or "gated"
        self.may_open_a_block = True  # whether a row's newest token may be the first of its block
        self.tables: dict[object, tuple[Rotary, Rotary]] = {}

    def locate(self, mask: Any, position_ids: Tensor | None) -> None:
        """Finds each row's extent and positions, and so whether the budget covers every block."""
        past = 0 if self.cache is None else self.cache.get_seq_length()
        mask = mask["full_attention"] if self.is_static and isinstance(mask, dict) else mask
        if mask is None:
            real = None
        elif self.is_one_graph:
            real = masks.real_tokens_in_room(mask, self.device)
        else:
            real = masks.real_tokens(mask, self.batch, int(past), self.new, self.is_static, self.device)
        self.new_tokens = past + torch.arange(self.new, device=self.device)[None]  # their indices in k, [1, new]
        ends = (self.new_tokens[:, -1] + 1).expand(self.batch)
        starts = torch.zeros_like(ends)
        if real is not None:
            latest = ends - 1 if self.is_one_graph else ends  # a decode step must read something, even padding
            starts = real.byte().argmax(1).where(real.any(1), latest).minimum(latest)
        self.extents = torch.stack([starts, ends], 1)  # [batch, 2]
        self.offsets = torch.zeros_like(starts)[:, None]  # a token's position less its index, [batch, 1]
        if position_ids is not None:
            offsets = position_ids.to(self.device).expand(self.batch, -1) - self.new_tokens  # [batch, new]
            self.offsets = offsets.gather(1, (starts[:, None] - self.new_tokens[:, :1]).clamp(0, self.new - 1))
            if self.new > 1:
                masks.require_unpacked(offsets != self.offsets, real)
        if not self.is_one_graph or (starts.is_cpu and not torch.compiler.is_compiling()):
            self.starts: list[int] = starts.tolist()
            self.time = int(past) + self.new
            self.may_open_a_block = any((self.time - 1 - each) % self.settings.block_size == 0 for each in self.starts)
        if not self.is_static:
            self.owner = (self.owner, self.starts)  # under another mask, the blocks lie elsewhere
        if self.is_inference and not self.is_one_graph:
            longest_history = (self.time - 1 - min(self.starts)) // self.settings.block_size
            is_dense_prompt = self.settings.mode == "decode" and not self.is_next_token
            if is_dense_prompt or longest_history <= self.settings.top_k:
                self.attention = "dense"
            self.is_decode_step &= max(self.starts) < self.time  # a row of padding is left to `prefill`

    def groups(self) -> list[tuple[slice, int]]:
        """Rows that start together, and their start. Rows that hold only padding are left out."""
        if len(set(self.starts)) == 1:
            groups = [(slice(None), self.starts[0])]
        else:
            groups = [(slice(row, row + 1), start) for row, start in enumerate(self.starts)]
        return [(rows, start) for rows, start in groups if start < self.time]

    def rotary(self, name: str, tokens: Tensor, device: torch.device) -> tuple[Rotary, Rotary]:
        """RoPE for the tokens with these indices, and its inverse. Later layers find the tables under `name`."""
        if (name, device) not in self.tables:
            cos, sin = backbone.rope(self.decoder, self.offsets + tokens)
            rotary = (cos.to(device), sin.to(device))
            self.tables[name, device] = (rotary, inverse(rotary))
        return self.tables[name, device]
