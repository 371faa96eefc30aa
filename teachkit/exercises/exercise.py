"""What an exercise is: a right answer, the cases on which an answer is tried, and the usual mistakes."""

import inspect
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Literal, NamedTuple

import torch

from teachkit.data import drawing_from

Case = tuple[Any, ...]  # the arguments of one call
Answer = Callable[..., Any]
Slip = tuple[str, str, str]  # a piece of the right answer's code, what a reader writes in its place, and what to say

RANDOM_CASES = 12


class Trial(NamedTuple):
    """A case, and what to say if it is the first that an answer fails."""

    arguments: Case
    words: str = ""  # stand for the arguments, where their values would say little
    pointer: str = ""  # for a case that tests one thing, such as overflow
    gradient_of: Literal["the last number", "a random mix", None] = "the last number"  # None where there is a kink


@dataclass(frozen=True)
class Exercise:
    right: Answer
    returns: Mapping[str, str]  # the name of each part of the result, and its form in words
    draw: Callable[[Random], Case]  # a random case; PyTorch's global random numbers are seeded for it too
    worked: Sequence[Case | Trial]  # small enough to do by hand, and so the first to be shown
    slips: Sequence[Slip]
    gradients: bool = False  # whether the gradients of the arguments are compared too
    axis: str = ""  # what a result's numbers count, such as "memory"
    uses: Sequence[str] = ()  # the other exercises that an answer may call by name
    call: Answer = operator.call  # how a reader's answer is run: call(answer, *arguments)
    panels: Callable[..., Sequence[Any]] = lambda *_: []  # draws (answer, trial, difference), in place of bars

    def trials(self) -> list[Trial]:
        random = Random(0)
        with drawing_from(torch.Generator().manual_seed(0)):
            drawn = [Trial(self.draw(random), gradient_of="a random mix") for _ in range(RANDOM_CASES)]
        return [each if isinstance(each, Trial) else Trial(each) for each in self.worked] + drawn

    def named(self, arguments: Case) -> dict[str, Any]:
        return dict(zip(inspect.signature(self.right).parameters, arguments, strict=False))

    def mistakes(self) -> Iterator[tuple[Answer, str]]:
        """The right answer with each slip made in it, and that slip's message."""
        _, _, definition = inspect.getsource(self.right).partition("\ndef ")  # without its decorator
        for old, new, message in self.slips:
            defined: dict[str, Answer] = {}
            exec(f"def {definition.replace(old, new)}", self.right.__globals__, defined)
            yield defined[self.right.__name__], message


EXERCISES: dict[str, Exercise] = {}


def exercise(returns: Mapping[str, str], draw: Answer, worked: Sequence[Case], *slips: Slip, **options: Any) -> Answer:
    """Marks a function as the right answer to the exercise of its name. The arguments are an Exercise's."""

    def register(right: Answer) -> Answer:
        EXERCISES[right.__name__] = Exercise(right, returns, draw, worked, slips, **options)
        return right

    return register
