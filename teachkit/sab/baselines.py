"""What the paper compares SAB with. Its full-attention LSTM is `SAB(k_top=None)`."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from teachkit import checks
from teachkit.sab.run import State, starting_from

HEADS = 4


class Outputs(NamedTuple):
    outputs: Tensor  # [batch, time, output_size]
    state: State | None = None


class LSTM(nn.Module):
    """An LSTM with full BPTT, or truncated on the same grid as SAB."""

    def __init__(self, input_size: int, hidden_size: int, output_size: int, k_trunc: int | None = None) -> None:
        super().__init__()
        checks.at_least(1, k_trunc=k_trunc, or_none=True)
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.output_size = output_size
        self.k_trunc = k_trunc
        self.lstm = nn.LSTM(input_size, hidden_size, batch_first=True)
        self.readout = nn.Linear(hidden_size, output_size)

    def forward(self, x: Tensor, state: State | tuple[Tensor, Tensor] | None = None) -> Outputs:
        """As `SAB.forward`, with a state that holds no memories."""
        checks.shape("x", x, batch=None, time=None, input_size=self.input_size)
        batch, time, _ = x.shape
        zeros = x.new_zeros(batch, self.hidden_size)
        nothing = x.new_zeros(batch, 0, self.hidden_size)
        start = starting_from(state, State(zeros, zeros, nothing, nothing))
        cuts = range(self.k_trunc - start.steps % self.k_trunc, time, self.k_trunc) if self.k_trunc else []
        h, c = start.h[None].contiguous(), start.c[None].contiguous()
        windows = []
        for window in x.tensor_split(list(cuts), 1):
            hidden, (h, c) = self.lstm(window, (h, c))  # hidden: [batch, window, hidden_size]
            h, c = h.detach(), c.detach()
            windows.append(hidden)
        return Outputs(self.readout(torch.cat(windows, 1)), State(h[0], c[0], nothing, nothing, start.steps + time))


class Transformer(nn.Module):
    """A small encoder that classifies a whole sequence: it has one output, from the mean over positions.

    Ours: the paper gives no architecture.
    """

    def __init__(self, input_size: int, hidden_size: int, output_size: int, length: int, layers: int = 2) -> None:
        super().__init__()
        if hidden_size % HEADS:
            raise ValueError(f"hidden_size must be a multiple of the Transformer's {HEADS} heads, got {hidden_size}")
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.output_size = output_size
        self.length = length
        self.embed = nn.Linear(input_size, hidden_size)
        self.positions = nn.Parameter(torch.randn(length, hidden_size))
        self.layers = nn.Sequential(*(encoder_layer(hidden_size) for _ in range(layers)))
        self.readout = nn.Sequential(nn.LayerNorm(hidden_size), nn.Linear(hidden_size, output_size))

    def forward(self, x: Tensor) -> Outputs:
        checks.shape("x", x, batch=None, time=self.length, input_size=self.input_size)
        hidden = self.layers(self.embed(x) + self.positions)  # [batch, time, hidden_size]
        return Outputs(self.readout(hidden.mean(1, keepdim=True)))


def encoder_layer(size: int) -> nn.Module:
    return nn.TransformerEncoderLayer(size, HEADS, 2 * size, dropout=0, batch_first=True, norm_first=True)
