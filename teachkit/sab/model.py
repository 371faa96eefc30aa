"""The SAB that users build: the algorithm of algorithm.py, with checked arguments and a choice of backend."""

from functools import partial

import torch
from torch import Tensor

from teachkit import backends, checks
from teachkit.backends import sab_choice, sab_recurrence
from teachkit.sab.algorithm import Algorithm
from teachkit.sab.run import Run, State, starting_from

AS_WRITTEN = dict(vars(Algorithm))  # a kernel serves only a model whose methods are still these


class SAB(Algorithm):
    """An LSTM that stores every k_att-th state, reads up to k_top of them, and cuts credit every k_trunc steps.

    k_top=None reads all memories by softmax, and k_trunc=None never cuts. A `gradient_floor` above 0 tames the
    threshold rule's gradient near ties (see `floored_weights`). These, `mental_updates` and `backend` are attributes,
    and may be changed between calls.
    """

    def forward(self, x: Tensor, state: State | tuple[Tensor, Tensor] | None = None) -> Run:  # type: ignore[override]
        """The run on x [batch, time, input_size]. It starts from an earlier run's `state`, from (h0, c0), or from 0."""
        checks.shape("x", x, batch=None, time=None, input_size=self.input_size)
        run = self.attached_run(x, starting_from(state, self.initial_state(len(x))))
        return Run(run.outputs, run.state.detach(), run.build_attention)

    def attached_run(self, x: Tensor, state: State, lengths: Tensor | None = None) -> Run:
        """`Algorithm.forward`, by a kernel if one can serve. Gradient flows through the states at both ends."""
        self.check_settings()
        self.check_input(x, state)
        package = backends.choose(self.backend, x, partial(sab_choice.obstacle, self, AS_WRITTEN, x, state))
        if package is None:
            return super().forward(x, state, lengths)
        sizes = (self.input_size, self.hidden_size, self.output_size)
        settings = (self.k_top, self.k_att, self.k_trunc, self.score_size, self.mental_updates)
        twin = partial(Algorithm, *(sizes + settings), gradient_floor=self.gradient_floor)
        return Run(*sab_recurrence.run(package, twin, self, x, state, lengths))

    def check_input(self, x: Tensor, state: State) -> None:
        if x.numel() == 0:
            raise ValueError(f"x must have at least one sequence and one time step, got shape {list(x.shape)}")
        tensors = {"the model": next(self.parameters()), "x": x, "state.h": state.h, "state.c": state.c}
        checks.same("device", **tensors)
        if not torch.is_autocast_enabled("cuda" if x.is_cuda else "cpu"):
            checks.same("dtype", **tensors)

    def extra_repr(self) -> str:
        budgets = f"k_top={self.k_top}, k_att={self.k_att}, k_trunc={self.k_trunc}"
        return f"{budgets}, mental_updates={self.mental_updates}, gradient_floor={self.gradient_floor}"
