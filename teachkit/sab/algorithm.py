"""Sparse Attentive Backtracking: Algorithm 1 of Ke et al. (2018), arXiv:1809.03702, in plain PyTorch."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from teachkit import checks
from teachkit.sab.run import Run, State, stack_reads
from teachkit.sab.weights import floored_weights, threshold_weights


class Step(NamedTuple):
    """What one step computed."""

    h: Tensor  # [batch, hidden]
    c: Tensor  # [batch, hidden]
    s: Tensor  # [batch, hidden]: what was read
    scores: Tensor  # [batch, memories]
    weights: Tensor  # [batch, memories]


class Algorithm(nn.Module):
    """SAB's settings, weights and mathematics. `SAB` adds checks of the input, and kernels that are faster."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        output_size: int,
        k_top: int | None = 5,
        k_att: int = 2,
        k_trunc: int | None = 5,
        score_size: int | None = None,
        mental_updates: bool = True,
        backend: str = "auto",
        gradient_floor: float = 0.0,
    ) -> None:
        super().__init__()
        score_size = hidden_size if score_size is None else score_size
        checks.at_least(1, input_size=input_size, hidden_size=hidden_size)
        checks.at_least(1, output_size=output_size, score_size=score_size)
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.output_size = output_size
        self.score_size = score_size
        self.k_top = k_top
        self.k_att = k_att
        self.k_trunc = k_trunc
        self.mental_updates = mental_updates
        self.backend = backend
        self.gradient_floor = gradient_floor
        self.check_settings()
        self.cell = nn.LSTMCell(input_size, hidden_size)
        self.score_memory = nn.Linear(hidden_size, score_size, bias=False)  # W1
        self.score_query = nn.Linear(hidden_size, score_size, bias=False)  # W2
        self.score_out = nn.Linear(score_size, 1, bias=False)  # W3
        self.readout = nn.Linear(2 * hidden_size, output_size)  # V1, V2 and b

    def step(self, x: Tensor, state: State) -> Step:
        """One time step: run the LSTM cell, read the memories, and add what was read to the hidden state."""
        provisional, c = self.cell(x, (state.h, state.c))  # [batch, hidden] each
        scores = self.score(provisional, state.keys)  # [batch, memories]
        weights = self.weigh(scores)  # [batch, memories]
        s = (weights[:, None] @ state.memory)[:, 0]  # [batch, hidden]: the weighted sum of the memories
        h = provisional + s
        return Step(h, c, s, scores, weights)

    def unroll(self, x: Tensor, state: State) -> Iterator[tuple[Step, State]]:
        """The loop over time, for x [batch, time, input_size]. Steps count from 1."""
        for t, x_t in enumerate(x.unbind(1), start=state.steps + 1):
            if self.cuts_before(t):  # the chain of h and c is cut; the memories stay attached
                state = state._replace(h=state.h.detach(), c=state.c.detach())
            step = self.step(x_t, state)
            if t % self.k_att == 0:
                state = self.store(step.h, x_t, state)
            state = state._replace(h=step.h, c=step.c, steps=t)
            yield step, state

    def key(self, memory: Tensor) -> Tensor:
        """W1 m: the part of a memory's score that never changes, and so is computed once."""
        return self.score_memory(memory)

    def score(self, provisional: Tensor, keys: Tensor) -> Tensor:
        """The score W3 tanh(W1 m + W2 ĥ) of every memory m. The keys are W1 m, and ĥ is the provisional state."""
        query = self.score_query(provisional)  # [batch, score_size]
        hidden = torch.tanh(keys + query[:, None])  # [batch, memories, score_size]
        return self.score_out(hidden)[..., 0]  # [batch, memories]

    def weigh(self, scores: Tensor) -> Tensor:
        """The read weights, [batch, memories]. The floor changes their gradient, and never their values."""
        if self.gradient_floor and self.k_top is not None:
            return floored_weights(scores, self.k_top, self.gradient_floor)
        return threshold_weights(scores, self.k_top)

    def store(self, h: Tensor, x: Tensor, state: State) -> State:
        """The state with one more memory: h, which a step made from x and this state."""
        if not self.mental_updates:
            h = self.step(x, self.sealed(state)).h
        memory = torch.cat([state.memory, h[:, None]], 1)  # [batch, memories + 1, hidden]
        keys = torch.cat([state.keys, self.key(h)[:, None]], 1)  # [batch, memories + 1, score_size]
        return state._replace(memory=memory, keys=keys)

    def cuts_before(self, t: int) -> bool:
        """Whether credit stops on its way back from step t. Ours: before steps k_trunc + 1, 2 k_trunc + 1, ..."""
        return self.k_trunc is not None and t > 1 and (t - 1) % self.k_trunc == 0

    def sealed(self, state: State) -> State:
        """The same values without their history: credit that enters a step from here trains it and goes no further."""
        return self.rekeyed(state.detach())

    def rekeyed(self, state: State) -> State:
        """The same keys, as if they had just been computed: W1 gets their gradient, even if the memories do not."""
        keys = self.key(state.memory)
        return state._replace(keys=state.keys.detach() + (keys - keys.detach()))

    def initial_state(self, batch: int) -> State:
        """Zeros, and no memories."""
        h = next(self.parameters()).new_zeros(batch, self.hidden_size)
        memory = h.new_zeros(batch, 0, self.hidden_size)
        return State(h, h, memory, self.key(memory).detach())

    def forward(self, x: Tensor, state: State, lengths: Tensor | None) -> Run:
        """Every step's output, from its hidden state and what it read. Row r's last h and c are at step lengths[r]."""
        features = []
        cells = []
        reads = []
        for step, after in self.unroll(x, self.rekeyed(state)):
            features.append(torch.cat([step.h, step.s], -1))
            cells.append(step.c)
            reads.append(step.weights.detach())
            state = after
        stacked = torch.stack(features, 1)  # [batch, time, 2 * hidden]
        last = (torch.arange(len(x)), -1 if lengths is None else lengths - 1)
        end = state._replace(h=stacked[last][:, : self.hidden_size], c=torch.stack(cells, 1)[last])
        memories = state.memory.shape[1]
        return Run(self.readout(stacked), end, lambda: stack_reads(reads, memories))

    def check_settings(self) -> None:
        checks.at_least(1, k_top=self.k_top, k_trunc=self.k_trunc, or_none=True)
        checks.at_least(1, k_att=self.k_att)
        checks.between(0, math.inf, gradient_floor=self.gradient_floor)
        checks.one_of(checks.BACKENDS, backend=self.backend)
