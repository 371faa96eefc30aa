"""SAB in the place of nn.LSTM, inside a model of your own."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from teachkit import checks
from teachkit.sab.model import SAB
from teachkit.sab.run import State, pair


class LayerState(tuple[Tensor, ...]):
    """(h, c), each [num_layers, batch, hidden]. It also carries the memories, which a plain (h, c) leaves behind."""

    layers: list[State] | None  # None after sequences of different lengths

    def detach(self) -> "LayerState":
        """The same state without its history, for the next chunk of a long input."""
        state = LayerState(each.detach() for each in self)
        state.layers = self.layers and [layer.detach() for layer in self.layers]
        return state


class SABLayer(nn.Module):
    """`output, state = layer(x, state)`, as with nn.LSTM. The budgets and other `settings` are those of `SAB`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        batch_first: bool = False,
        k_top: int | None = 5,
        k_att: int = 2,
        k_trunc: int | None = 5,
        **settings: Any,
    ) -> None:
        super().__init__()
        checks.at_least(1, num_layers=num_layers)
        checks.flag(batch_first=batch_first)
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.num_layers = num_layers
        self.batch_first = batch_first
        sizes = [input_size] + [hidden_size] * (num_layers - 1)
        self.layers: Any = nn.ModuleList(SAB(size, hidden_size, 1, k_top, k_att, k_trunc, **settings) for size in sizes)
        for layer in self.layers:
            layer.readout = nn.Identity()

    def forward(self, x: Tensor | PackedSequence, state: tuple[Tensor, ...] | None = None) -> tuple[Any, LayerState]:
        """The last layer's h at every step, and the state after each sequence's own last step."""
        if isinstance(x, PackedSequence):
            padded, lengths = pad_packed_sequence(x, batch_first=True)
            output, end = self.through_layers(padded, state, lengths.to(padded.device))
            longest_first = output if x.sorted_indices is None else output[x.sorted_indices]
            data = pack_padded_sequence(longest_first, lengths.sort(descending=True).values, batch_first=True).data
            return x._replace(data=data), end
        axes: dict[str, Any] = dict.fromkeys(("batch", "time") if self.batch_first else ("time", "batch"))
        checks.shape("x", x, **axes, input_size=self.input_size)
        output, end = self.through_layers(x if self.batch_first else x.transpose(0, 1), state)
        return (output if self.batch_first else output.transpose(0, 1)).contiguous(), end

    def through_layers(self, x: Tensor, state: Any, lengths: Tensor | None = None) -> tuple[Tensor, LayerState]:
        """x is [batch, time, input_size], and is padded if there are `lengths`."""
        ends = []
        for layer, start in zip(self.layers, self.starts(state, len(x)), strict=True):
            run = layer.attached_run(x, start, lengths)
            x = run.outputs[..., : self.hidden_size]  # h, without what was read
            ends.append(run.state)
        end = LayerState([torch.stack([each.h for each in ends]), torch.stack([each.c for each in ends])])
        end.layers = ends if lengths is None or lengths.min() == lengths.max() else None
        return x, end

    def starts(self, state: Any, batch: int) -> list[State]:
        """Each layer's own state. Its keys are made again, since the memories may be another model's."""
        empty = [layer.initial_state(batch) for layer in self.layers]
        if state is None:
            return empty
        h, c = pair(state)
        for name, given in {"h": h, "c": c}.items():
            checks.shape(f"state's {name}", given, num_layers=self.num_layers, batch=batch, hidden=self.hidden_size)
        earlier = getattr(state, "layers", empty)
        if earlier is None:
            raise ValueError("the memories of sequences of different lengths cannot be carried on: pass tuple(state)")
        return [
            start._replace(h=own_h, c=own_c, keys=layer.key(start.memory).detach())
            for layer, start, own_h, own_c in zip(self.layers, earlier, h, c, strict=True)
        ]
