"""What the paper compares SAB with. Its full-attention LSTM is `SAB(k_top=None)`."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from teachkit import checks


class Outputs(NamedTuple):
    outputs: Tensor  # [batch, time, output_size]


class LSTM(nn.Module):
    """Full BPTT, or truncated on the same grid as SAB."""

    def __init__(self, input_size: int, hidden_size: int, output_size: int, k_trunc: int | None = None) -> None:
        super().__init__()
        checks.at_least(1, k_trunc=k_trunc, or_none=True)
        self.k_trunc = k_trunc
        self.lstm = nn.LSTM(input_size, hidden_size, batch_first=True)
        self.readout = nn.Linear(hidden_size, output_size)

    def forward(self, x: Tensor) -> Outputs:
        checks.shape("x", x, batch=None, time=None, input_size=self.lstm.input_size)
        state, states = None, []
        for window in x.split(self.k_trunc or x.shape[1], 1):
            hs, (h, c) = self.lstm(window, state)
            state = h.detach(), c.detach()
            states.append(hs)
        return Outputs(self.readout(torch.cat(states, 1)))


class Transformer(nn.Module):
    """A small encoder that classifies a whole sequence: it has one output, from the mean over positions.

    Ours: the paper gives no architecture.
    """

    def __init__(self, input_size: int, hidden_size: int, output_size: int, length: int, layers: int = 2) -> None:
        super().__init__()
        heads = 4
        if hidden_size % heads:
            raise ValueError(f"hidden_size must be a multiple of the Transformer's {heads} heads, got {hidden_size}")
        self.embed = nn.Linear(input_size, hidden_size)
        self.positions = nn.Parameter(torch.randn(length, hidden_size))
        layer = partial(nn.TransformerEncoderLayer, dropout=0, batch_first=True, norm_first=True)
        self.layers = nn.Sequential(*(layer(hidden_size, heads, 2 * hidden_size) for _ in range(layers)))
        self.readout = nn.Sequential(nn.LayerNorm(hidden_size), nn.Linear(hidden_size, output_size))

    def forward(self, x: Tensor) -> Outputs:
        checks.shape("x", x, batch=None, time=len(self.positions), input_size=self.embed.in_features)
        return Outputs(self.readout(self.layers(self.embed(x) + self.positions).mean(1, keepdim=True)))
