"""A model's ten answers on the copying task, with all that it computed for them. The scenes are drawn from this."""

from functools import cache, lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from teachkit import sab
from teachkit.sab import Copying, State
from teachkit.sab.algorithm import Step

Digits = tuple[int, ...]

DIGITS = (3, 1, 4, 1, 5, 8, 2, 6, 5, 3)
DELAYS = (100, 200, 300, 500, 1000, 2000, 5000)
ANSWERS = range(1, Copying.SYMBOLS + 1)
FOLLOWED = 7  # the answer that the lessons and the slides follow
FULL = "LSTM, full BPTT"
TRUNCATED = "LSTM, truncated BPTT"
RIVALS = {FULL: "copy-100-lstm", TRUNCATED: "copy-100-truncated"}

shipped = cache(sab.pretrained)  # shared, so never changed


class Answering(NamedTuple):
    digits: Digits
    delay: int
    k_att: int
    steps: list[Step]  # one for each answer
    logits: Tensor  # [answers, 10]
    memory: Tensor  # [memories, hidden], after the last answer

    @property
    def said(self) -> list[int]:
        return self.logits.argmax(-1).tolist()

    @property
    def holders(self) -> int:
        """How many memories were stored while the digits arrived."""
        return -(-len(self.digits) // self.k_att)

    def step_of(self, answer: int) -> int:
        return len(self.digits) + self.delay + answer

    def name(self, memory: int) -> str:
        """The inputs that arrived just before this memory was stored. Memories count from 0."""
        inputs = input_names(self.digits, self.delay)[memory * self.k_att : (memory + 1) * self.k_att]
        return " ".join(inputs)

    def pooled(self, answer: int) -> list[float]:
        """This answer's weight on each memory of digits, and then on all the later memories together."""
        return self.pool(self.steps[answer - 1].weights[0])

    def pool(self, weights: Tensor) -> list[float]:
        weights = pad(weights, (0, self.holders))  # after a short wait, the last digits may not be stored yet
        return [*weights[: self.holders].tolist(), float(weights[self.holders :].sum())]


def input_names(digits: Digits, delay: int) -> list[str]:
    return [*map(str, digits), *"·" * (delay - 1), "go", *"·" * len(digits)]


def sequence(digits: Digits, delay: int) -> Tensor:
    """The input, [1, time, 10]."""
    return Copying(delay).sequences(torch.tensor([digits])).x


@lru_cache(32)
@torch.no_grad()
def before_go(model: sab.SAB, digits: Digits, delay: int) -> State:
    """The state at the end of the wait. A long wait goes on from a shorter one, so that dragging the delay is quick."""
    shorter = max((each for each in DELAYS if each < delay), default=0)
    state = before_go(model, digits, shorter) if shorter else model.initial_state(1)
    x = sequence(digits, delay)[:, state.steps : len(digits) + delay - 1].to(state.h)
    for _, after in model.unroll(x, state):  # plain PyTorch, which has nothing to compile
        state = after
    return state


@torch.no_grad()
def answering(model: sab.SAB, digits: Digits, delay: int) -> Answering:
    """Runs the model, which must not change afterwards: its waits are cached."""
    state = before_go(model, digits, delay)
    x = sequence(digits, delay)[:, state.steps :].to(state.h)
    _, *played = model.unroll(x, state)  # the first step is "go"
    steps = [step for step, _ in played]
    logits = torch.cat([model.readout(torch.cat([step.h, step.s], -1)) for step in steps])
    _, last = played[-1]
    return Answering(digits, delay, model.k_att, steps, logits, last.memory[0])


@lru_cache(32)
@torch.no_grad()
def rivals(digits: Digits, delay: int) -> dict[str, list[int]]:
    """What the two shipped LSTMs answer."""
    outputs = {label: shipped(name)(sequence(digits, delay)).outputs for label, name in RIVALS.items()}
    return {label: each[0, -len(digits) :].argmax(-1).tolist() for label, each in outputs.items()}
