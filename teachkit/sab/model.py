"""The SAB that users build: the algorithm of algorithm.py, with checked arguments and a choice of backend."""

import math

from torch import Tensor

from teachkit import checks
from teachkit.sab import backend, fused
from teachkit.sab.algorithm import Algorithm
from teachkit.sab.run import Run, State


class SAB(Algorithm):
    """An LSTM that stores every k_att-th state, reads up to k_top of them, and cuts credit every k_trunc steps.

    k_top=None reads all memories by softmax, and k_trunc=None never cuts. A `gradient_floor` above 0 tames the
    threshold rule's gradient near ties (see `floored_weights`). These, `mental_updates` and `backend` are attributes,
    and may be changed between calls.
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
        score_size = hidden_size if score_size is None else score_size
        checks.at_least(1, input_size=input_size, hidden_size=hidden_size)
        checks.at_least(1, output_size=output_size, score_size=score_size)
        super().__init__(
            input_size, hidden_size, output_size, k_top, k_att, k_trunc, score_size, mental_updates, gradient_floor
        )
        self.backend = backend
        self.check_settings()

    def forward(self, x: Tensor, state: State | None = None) -> Run:
        """The run on x [batch, time, input_size]. Give the `state` of an earlier run to go on from its last step."""
        self.check_input(x, state)
        state = self.initial_state(len(x)) if state is None else state.detach()
        package = backend.choose(self.backend, self, x, state)
        if package is None:
            return super().forward(x, state)
        return fused.run(package, self, x, state)

    def check_settings(self) -> None:
        checks.at_least(1, k_top=self.k_top, k_trunc=self.k_trunc, or_none=True)
        checks.at_least(1, k_att=self.k_att)
        checks.between(0, math.inf, gradient_floor=self.gradient_floor)
        checks.one_of(checks.BACKENDS, backend=self.backend)

    def check_input(self, x: Tensor, state: State | None) -> None:
        self.check_settings()
        checks.shape("x", x, batch=None, time=None, input_size=self.input_size)
        if x.numel() == 0:
            raise ValueError(f"x must have at least one sequence and one time step, got shape {list(x.shape)}")
        tensors = {"the model": next(self.parameters()), "x": x}
        if state is not None:
            self.check_state(state, batch=len(x))
            tensors["state"] = state.h
        checks.same("device", **tensors)
        checks.same("dtype", **tensors)

    def check_state(self, state: State, batch: int) -> None:
        key_size = self.initial_state(0).keys.shape[2]
        checks.shape("state.h", state.h, batch=batch, hidden=self.hidden_size)
        checks.shape("state.c", state.c, batch=batch, hidden=self.hidden_size)
        checks.shape("state.memory", state.memory, batch=batch, memories=None, hidden=self.hidden_size)
        checks.shape("state.keys", state.keys, batch=batch, memories=state.memory.shape[1], score=key_size)

    def extra_repr(self) -> str:
        budgets = f"k_top={self.k_top}, k_att={self.k_att}, k_trunc={self.k_trunc}"
        return f"{budgets}, mental_updates={self.mental_updates}, gradient_floor={self.gradient_floor}"
