"""Compares an answer's results and gradients with the right answer's, and with those of the usual mistakes."""

import copy
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from teachkit.exercises import wording
from teachkit.exercises.exercise import Answer, Case, Exercise, Mistake, Trial

__all__ = ["Case", "Exercise", "Mistake"]

RIGHT = "Right."
NOT_DONE = "Not done yet."
TOLERANCE = 1e-4


class WrongAnswerError(Exception):
    """Its message says what is wrong."""


class NotTriedError(Exception):
    """Its message is the whole verdict."""


class Results(NamedTuple):
    """What one call gave, each tensor under the name by which a verdict calls it."""

    values: dict[str, Tensor]
    gradients: dict[str, Tensor]


class Verdict(NamedTuple):
    text: str
    trial: Trial | None = None  # the first that failed
    difference: wording.Difference | None = None


def judge(answer: Answer, exercise: Exercise) -> Verdict:
    for trial in exercise.trials():
        expected = observe(exercise, exercise.right, trial)
        case = wording.case(trial.words, exercise.named(trial.arguments))
        try:
            given = observe(exercise, exercise.launch(answer), trial)
        except NotTriedError as reason:
            return Verdict(str(reason))
        except WrongAnswerError as fault:
            return Verdict(f"Not yet: {fault}\n{case}", trial)
        except Exception as error:  # so that Run All goes on to the rest of the lesson
            return Verdict(f"{wording.raised(error, answer, trial.pointer)}\n{case}")
        if given.values.keys() != expected.values.keys():
            count = f"Your answer has {len(given.values)} parts, and should have {len(expected.values)}."
            return Verdict(f"Not yet: return {exercise.returns}. {count}")
        difference = differ(given.values, expected.values) or differ(given.gradients, expected.gradients)
        if difference:
            in_values = difference.name in given.values
            pointer = usual_mistake(answer, exercise, trial, in_values) or trial.pointer
            headline = pointer or wording.headline(difference, in_values, exercise.returns)
            return Verdict(f"{headline}\n{case}\n{wording.comparison(difference)}", trial, difference)
    return Verdict(RIGHT)


def usual_mistake(answer: Answer, exercise: Exercise, failed: Trial, in_values: bool) -> str:
    """The message of the mistake that gives the same results, on the failed case and on every ordinary one."""
    trials = [failed, *(trial for trial in exercise.trials() if not trial.pointer)]

    def attempt(function: Answer, trial: Trial) -> dict[str, Tensor] | None:
        try:
            values, gradients = observe(exercise, function, trial._replace(gradient_of=None) if in_values else trial)
        except Exception:  # a second fault should not hide the first
            return None
        return values | gradients

    given = [(trial, results) for trial in trials if (results := attempt(exercise.launch(answer), trial))]
    for mistake in exercise.mistakes:
        pairs = ((results, attempt(mistake.answer, trial) or {}) for trial, results in given)
        if all(ours.keys() == theirs.keys() and not differ(ours, theirs) for ours, theirs in pairs):
            return mistake.message
    return ""


def differ(given: dict[str, Tensor], expected: dict[str, Tensor]) -> wording.Difference | None:
    for name, ours in given.items():
        theirs = expected[name]
        if ours.shape != theirs.shape or not ours.allclose(theirs, TOLERANCE, TOLERANCE, equal_nan=True):
            return wording.Difference(name, ours.detach().round(decimals=12), theirs.detach().round(decimals=12))
    return None


@torch.enable_grad()
def observe(exercise: Exercise, answer: Answer, trial: Trial) -> Results:
    arguments = copy.deepcopy(trial.arguments)  # so that no call sees what another did to them
    leaves = leaves_in(exercise.named(arguments)) if exercise.gradients and trial.gradient_of else {}
    result = answer(*arguments)
    if result is None or result is ...:
        raise NotTriedError(NOT_DONE)
    tensors = numbers_in(result)
    if tensors is None:
        raise WrongAnswerError(f"return {exercise.returns}. You returned {wording.brief(result)}.")
    numbered = [f"part {number}" for number in range(1, len(tensors) + 1)] if len(tensors) > 1 else ["the result"]
    values = dict(zip(exercise.parts if len(exercise.parts) == len(tensors) else numbered, tensors, strict=True))
    if not leaves:
        return Results(values, {})

    if trial.gradient_of == "the last number":
        followed = tensors[0].flatten()[-1:].sum()
    else:
        numbers = torch.cat([tensor.flatten() for tensor in tensors])
        followed = (numbers * torch.arange(len(numbers)).cos())[numbers.isfinite()].sum()
    if followed.requires_grad:
        followed.backward()
    gradients = {name: torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for name, leaf in leaves.items()}
    source = f"{trial.gradient_of} of {next(iter(values))}"
    return Results(values, {f"the gradient that {name} gets from {source}": each for name, each in gradients.items()})


def leaves_in(arguments: dict[str, Any]) -> dict[str, Tensor]:
    """The tensors whose gradients are compared: the arguments, and then the parameters of a model."""
    leaves = {name: each.requires_grad_() for name, each in arguments.items() if is_float(each)}
    return leaves | dict(arguments["model"].named_parameters("model") if "model" in arguments else ())


def numbers_in(result: Any) -> list[Tensor] | None:
    """A result as tensors: one for a number, a list or a tensor, and one for each part of a tuple of arrays."""
    if isinstance(result, Tensor | np.ndarray | Real | range):
        return [torch.as_tensor(result, dtype=torch.float64)]
    if not isinstance(result, list | tuple):
        return None
    parts = [numbers_in(each) for each in result]
    if any(part is None for part in parts):
        return None
    tensors = [tensor for part in parts for tensor in part or ()]
    if all(tensor.ndim == 0 for tensor in tensors):
        return [torch.stack(tensors) if tensors else torch.zeros(0, dtype=torch.float64)]
    return tensors


def is_float(argument: Any) -> bool:
    return isinstance(argument, Tensor) and argument.is_floating_point()
