"""What an exercise is, and how an answer is compared with the right one and with the usual mistakes."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from random import Random
from textwrap import shorten
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from teachkit.data import drawing_from

Case = tuple[Any, ...]  # the arguments of one call
Answer = Callable[..., Any]

RIGHT = "Right."
NOT_DONE = "Not done yet."
RANDOM_CASES = 12
TOLERANCE = 1e-4


class Mistake(NamedTuple):
    answer: Answer
    message: str


def call(answer: Answer, case: Case) -> Any:
    return answer(*case)


@dataclass(frozen=True)
class Exercise:
    right: Answer
    returns: str  # what an answer should return, in words
    draw: Callable[[Random], Case]  # a random case; PyTorch's global random numbers are seeded for it too
    worked: Sequence[Case] = ()  # small enough to do by hand, and so the first to be shown when an answer fails
    mistakes: Sequence[Mistake] = ()
    observe: Callable[[Answer, Case], Any] = call  # what is compared
    launch: Callable[[Answer], Answer] = lambda answer: answer  # makes a reader's answer callable as `right` is

    def cases(self) -> list[Case]:
        random = Random(0)
        with drawing_from(torch.Generator().manual_seed(0)):
            return [*self.worked, *(self.draw(random) for _ in range(RANDOM_CASES))]

    def results(self, answer: Answer) -> list[Any]:
        """Each call has arguments of its own, which it may change in place."""
        return [self.observe(answer, copy.deepcopy(case)) for case in self.cases()]


class CannotCheckError(Exception):
    """Its message is the whole verdict."""


def judge(answer: Answer, exercise: Exercise) -> str:
    try:
        given = exercise.results(exercise.launch(answer))
    except CannotCheckError as reason:
        return str(reason)
    except Exception as error:  # so that Run All goes on to the rest of the lesson
        return f"That raised {type(error).__name__}: {error}"
    if any(result is None or result is ... for result in given):
        return NOT_DONE
    expected = exercise.results(exercise.right)
    if all(map(agree, given, expected)):
        return RIGHT
    for mistake in exercise.mistakes:
        if all(map(agree, given, exercise.results(mistake.answer))):
            return mistake.message
    failures = (each for each in zip(exercise.cases(), given, expected, strict=True) if not agree(*each[1:]))
    return describe_failure(*next(failures), exercise.returns)


def numbers_in(result: Any) -> list[Tensor] | None:
    """A result as tensors: one for a number, a list or a tensor, and one for each part of a tuple of arrays."""
    if isinstance(result, Tensor | np.ndarray | Real | range):
        return [torch.as_tensor(result).detach().double()]
    if not isinstance(result, list | tuple):
        return None
    parts = [numbers_in(each) for each in result]
    if any(part is None for part in parts):
        return None
    tensors = [tensor for part in parts for tensor in part or ()]
    if all(tensor.ndim == 0 for tensor in tensors):
        return [torch.tensor([float(tensor) for tensor in tensors], dtype=torch.float64)]
    return tensors


def shapes_in(result: Any) -> list[list[int]] | None:
    tensors = numbers_in(result)
    return None if tensors is None else [list(tensor.shape) for tensor in tensors]


def agree(given: Any, expected: Any) -> bool:
    if shapes_in(given) != shapes_in(expected):
        return False
    pairs = zip(numbers_in(given) or (), numbers_in(expected) or (), strict=True)
    return all(torch.allclose(ours, theirs, rtol=TOLERANCE, atol=TOLERANCE) for ours, theirs in pairs)


def describe_failure(case: Case, given: Any, expected: Any, returns: str) -> str:
    shapes = shapes_in(given)
    if shapes is None:
        return f"Not yet: return {returns}. You returned {brief(given)}."
    if shapes != shapes_in(expected) and not isinstance(expected, list):
        return f"Not yet: return {returns}. It should be {shape_of(expected)}, and yours is {shape_of(given)}."
    arguments = ", ".join(map(brief, case))
    if any(tensor.isnan().any() for tensor in numbers_in(given) or ()):
        return f"Not yet: for ({arguments}) your result holds NaN. Look for 0 / 0, or for ∞ − ∞."
    if max(tensor.numel() for tensor in numbers_in(expected) or ()) > SHOWN:
        return f"Not yet: the shape is right, and the numbers are not, for ({arguments})."
    return f"Not yet: for ({arguments}) you give {brief(given)}, and it should be {brief(expected)}."


SHOWN = 12  # numbers; a larger tensor is described by its shape


def shape_of(result: Any) -> str:
    words = [f"a tensor of shape {shape}" if shape else "a single number" for shape in shapes_in(result) or ()]
    return " and ".join(words)


def brief(value: Any) -> str:
    if isinstance(value, torch.nn.Module):
        return "model"
    if isinstance(value, Tensor):
        small = value.numel() <= SHOWN
        return str(value.detach().double().round(decimals=4).tolist()) if small else f"tensor{list(value.shape)}"
    if isinstance(value, tuple):
        return f"({', '.join(map(brief, value))})"
    return shorten(repr(value), 80)
