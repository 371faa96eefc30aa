"""What an exercise is: a right answer, the cases on which an answer is tried, and the usual mistakes."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Literal, NamedTuple

import torch

from teachkit.data import drawing_from

Case = tuple[Any, ...]  # the arguments of one call
Answer = Callable[..., Any]

RANDOM_CASES = 12


class Mistake(NamedTuple):
    answer: Answer
    message: str


class Trial(NamedTuple):
    """A case, and what to say if it is the first that an answer fails."""

    arguments: Case
    words: str = ""  # stand for the arguments, where their values would say little
    pointer: str = ""  # for a case that tests one thing, such as overflow
    gradient_of: Literal["the last number", "a random mix", None] = "the last number"  # None where there is a kink


@dataclass(frozen=True)
class Exercise:
    right: Answer
    returns: str  # what an answer should return, in words
    draw: Callable[[Random], Case]  # a random case; PyTorch's global random numbers are seeded for it too
    worked: Sequence[Case | Trial] = ()  # small enough to do by hand, and so the first to be shown
    mistakes: Sequence[Mistake] = ()
    gradients: bool = False  # whether the gradients of the arguments are compared too
    parts: Sequence[str] = ("the result",)
    axis: str = ""  # what a result's numbers count, such as "memory"
    uses: Sequence[str] = ()  # the other exercises that an answer may call by name
    launch: Callable[[Answer], Answer] = lambda answer: answer  # makes a reader's answer callable as `right` is
    panels: Callable[..., Sequence[Any]] = (
        lambda answer, trial, difference: []
    )  # draws a wrong answer, in place of bars

    def trials(self) -> list[Trial]:
        random = Random(0)
        with drawing_from(torch.Generator().manual_seed(0)):
            drawn = [Trial(self.draw(random), gradient_of="a random mix") for _ in range(RANDOM_CASES)]
        return [each if isinstance(each, Trial) else Trial(each) for each in self.worked] + drawn

    def named(self, arguments: Case) -> dict[str, Any]:
        return dict(zip(inspect.signature(self.right).parameters, arguments, strict=False))


def slips(right: Answer, *edits: tuple[str, str, str]) -> list[Mistake]:
    """Mistakes that each differ from the right answer in one place: (its code, the wrong code, the message)."""
    source = inspect.getsource(right)
    mistakes = []
    for old, new, message in edits:
        defined: dict[str, Answer] = {}
        exec(source.replace(old, new), right.__globals__, defined)
        mistakes.append(Mistake(defined[right.__name__], message))
    return mistakes
