"""Sparse Attentive Backtracking: Algorithm 1 of Ke et al. (2018), arXiv:1809.03702."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from teachkit import checks
from teachkit.sab import fused
from teachkit.sab.run import Run, State, stack_reads
from teachkit.sab.weights import floored_weights, threshold_weights


class Step(NamedTuple):
    """What one step computed."""

    h: Tensor  # [batch, hidden]
    c: Tensor  # [batch, hidden]
    s: Tensor  # [batch, hidden]
    scores: Tensor  # [batch, memories]
    weights: Tensor  # [batch, memories]


class SAB(nn.Module):
    """An LSTM that stores every k_att-th state, reads up to k_top of them, and cuts credit every k_trunc steps.

    The three budgets, `mental_updates` and `backend` are attributes, and may be changed between calls.
    k_top=None reads all memories by softmax; k_trunc=None never cuts.
    """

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
        checks.at_least(
            1, input_size=input_size, hidden_size=hidden_size, output_size=output_size, score_size=score_size
        )
        self.k_top, self.k_att, self.k_trunc = k_top, k_att, k_trunc
        self.mental_updates, self.backend = mental_updates, backend
        self.gradient_floor = gradient_floor
        self.check_settings()
        self.cell = nn.LSTMCell(input_size, hidden_size)
        self.score_memory = nn.Linear(hidden_size, score_size, bias=False)  # W1
        self.score_query = nn.Linear(hidden_size, score_size, bias=False)  # W2
        self.score_out = nn.Linear(score_size, 1, bias=False)  # W3
        self.readout = nn.Linear(2 * hidden_size, output_size)  # V1, V2 and b

    def step(self, x: Tensor, state: State) -> Step:
        provisional, c = self.cell(x, (state.h, state.c))
        scores = self.score(provisional, state.keys)
        weights = self.weigh(scores)
        s = (weights[:, None] @ state.memory)[:, 0]
        return Step(provisional + s, c, s, scores, weights)

    def unroll(self, x: Tensor, state: State) -> Iterator[tuple[Step, State]]:
        """Algorithm 1, a step at a time. Steps count from 1."""
        for t, x_t in enumerate(x.unbind(1), start=state.steps + 1):
            if self.cuts_before(t):  # the chain of h and c is cut; the memories stay attached
                state = state._replace(h=state.h.detach(), c=state.c.detach())
            step = self.step(x_t, state)
            memory, keys = state.memory, state.keys
            if t % self.k_att == 0:
                m = step.h if self.mental_updates else self.step(x_t, self.sealed(state)).h
                memory = torch.cat([memory, m[:, None]], 1)
                keys = torch.cat([keys, self.key(m)[:, None]], 1)
            state = State(step.h, step.c, memory, keys, t)
            yield step, state

    def key(self, memory: Tensor) -> Tensor:
        return self.score_memory(memory)

    def score(self, provisional: Tensor, keys: Tensor) -> Tensor:
        """a = W3 tanh(W1 m + W2 ĥ) for every memory."""
        return self.score_out(torch.tanh(keys + self.score_query(provisional)[:, None]))[..., 0]

    def weigh(self, scores: Tensor) -> Tensor:
        if self.k_top is not None and self.gradient_floor:
            return floored_weights(scores, self.k_top, self.gradient_floor)
        return threshold_weights(scores, self.k_top)

    def cuts_before(self, t: int) -> bool:
        """Ours: a fixed grid. The cuts are before steps k_trunc + 1, 2 k_trunc + 1, and so on."""
        return self.k_trunc is not None and (t - 1) % self.k_trunc == 0

    def sealed(self, state: State) -> State:
        """The same values without their history: credit that enters a step from here trains it and goes no further."""
        keys = self.key(state.memory.detach())  # W1 belongs to the step, so it keeps its gradient
        return state.detach()._replace(keys=state.keys.detach() + (keys - keys.detach()))

    def initial_state(self, batch: int) -> State:
        h = self.cell.weight_hh.new_zeros(batch, self.cell.hidden_size)
        memory = h.new_zeros(batch, 0, self.cell.hidden_size)
        return State(h, h, memory, self.key(memory).detach())

    def forward(self, x: Tensor, state: State | None = None) -> Run:
        """x: [batch, time, input_size]. Give the `state` of an earlier run to go on from its last step."""
        self.check_input(x, state)
        state = self.initial_state(len(x)) if state is None else state.detach()
        if kernels := fused.choose(self, x, state):
            return fused.run(kernels, self, x, state)
        features, reads = [], []
        for step, after in self.unroll(x, self.sealed(state)):
            state = after
            features.append(torch.cat([step.h, step.s], -1))
            reads.append(step.weights.detach())
        memories = state.memory.shape[1]
        return Run(self.readout(torch.stack(features, 1)), state.detach(), lambda: stack_reads(reads, memories))

    def check_settings(self) -> None:
        checks.at_least(1, k_top=self.k_top, k_trunc=self.k_trunc, or_none=True)
        checks.at_least(1, k_att=self.k_att)
        checks.one_of(checks.BACKENDS, backend=self.backend)

    def check_input(self, x: Tensor, state: State | None) -> None:
        self.check_settings()
        checks.shape("x", x, batch=None, time=None, input_size=self.cell.input_size)
        if x.numel() == 0:
            raise ValueError(f"x must have at least one sequence and one time step, got shape {list(x.shape)}")
        tensors = {"the model": self.cell.weight_hh, "x": x}
        if state is not None:
            batch, hidden, score = len(x), self.cell.hidden_size, self.initial_state(0).keys.shape[2]
            checks.shape("state.h", state.h, batch=batch, hidden=hidden)
            checks.shape("state.c", state.c, batch=batch, hidden=hidden)
            checks.shape("state.memory", state.memory, batch=batch, memories=None, hidden=hidden)
            checks.shape("state.keys", state.keys, batch=batch, memories=state.memory.shape[1], score=score)
            tensors["state"] = state.h
        checks.same("device", **tensors)
        checks.same("dtype", **tensors)

    def extra_repr(self) -> str:
        return f"k_top={self.k_top}, k_att={self.k_att}, k_trunc={self.k_trunc}, mental_updates={self.mental_updates}"
