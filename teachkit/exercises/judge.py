"""Compares an answer's results and gradients with the right answer's, and with those of the usual mistakes."""

import copy
import re
import traceback
from functools import partial
from numbers import Real
from textwrap import shorten
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from teachkit.exercises.exercise import Answer, Exercise, Trial
from teachkit.plots.theme import count

RIGHT = "Right."
NOT_DONE = "Not done yet."
TOLERANCE = 1e-4
SHOWN = 16  # numbers; a larger tensor is described by its shape
CAUSES = {  # by a pattern in PyTorch's message
    "same dtype|dtypes? (to|match)|scalar type": "Some of your numbers are float32, and this check uses float64, "
    "as the lesson's pictures do. Make a new tensor from an argument, with `x.new_zeros(...)` or `torch.full_like`.",
    "in-?place": "You change a tensor in place, and the backward pass still needs it. Write `a = a + b`, not `a += b`.",
}

Results = dict[str, Tensor]  # the parts of a result and then the gradients, under the names that a verdict gives them


class WrongAnswerError(Exception):
    """Its message says what is wrong."""


class NotTriedError(Exception):
    """Its message is the whole verdict."""


class Difference(NamedTuple):
    name: str  # of the output or the gradient
    given: Tensor
    expected: Tensor


class Verdict(NamedTuple):
    text: str
    trial: Trial | None = None  # the first that failed
    difference: Difference | None = None


def judge(answer: Answer, exercise: Exercise) -> Verdict:
    launched = partial(exercise.call, answer)
    for trial in exercise.trials():
        arguments = ", ".join(f"{name} = {brief(value)}" for name, value in exercise.named(trial.arguments).items())
        case = f"The case: {trial.words or arguments}."
        try:
            given = observe(exercise, launched, trial)
        except NotTriedError as reason:
            return Verdict(str(reason))
        except WrongAnswerError as fault:
            return Verdict(f"Not yet: {fault}\n{case}", trial)
        except Exception as error:  # so that Run All goes on to the rest of the lesson
            return Verdict(f"{raised(error, answer, trial.pointer)}\n{case}")
        if difference := differ(given, observe(exercise, exercise.right, trial)):
            pointer = usual_mistake(launched, exercise, trial, difference.name in exercise.returns) or trial.pointer
            text = f"{pointer or headline(difference, exercise)}\n{case}\n{comparison(difference)}"
            return Verdict(text, trial, difference)
    return Verdict(RIGHT)


def usual_mistake(answer: Answer, exercise: Exercise, failed: Trial, in_values: bool) -> str:
    """The message of the mistake that gives the same results, on the failed case and on every ordinary one."""
    trials = [failed, *(trial for trial in exercise.trials() if not trial.pointer)]

    def attempt(function: Answer, trial: Trial) -> Results:
        try:
            return observe(exercise, function, trial._replace(gradient_of=None) if in_values else trial)
        except Exception:  # a second fault should not hide the first
            return {}

    given = [(trial, results) for trial in trials if (results := attempt(answer, trial))]
    for mistake, message in exercise.mistakes():
        pairs = ((results, attempt(mistake, trial)) for trial, results in given)
        if all(theirs and not differ(ours, theirs) for ours, theirs in pairs):
            return message
    return ""


def differ(given: Results, expected: Results) -> Difference | None:
    for name, ours in given.items():
        theirs = expected[name]
        if ours.shape != theirs.shape or not ours.allclose(theirs, TOLERANCE, TOLERANCE, equal_nan=True):
            return Difference(name, ours.detach().round(decimals=12), theirs.detach().round(decimals=12))
    return None


@torch.enable_grad()
def observe(exercise: Exercise, answer: Answer, trial: Trial) -> Results:
    arguments = copy.deepcopy(trial.arguments)  # so that no call sees what another did to them
    leaves = leaves_in(exercise.named(arguments)) if exercise.gradients and trial.gradient_of else {}
    result = answer(*arguments)
    if result is None or result is ...:
        raise NotTriedError(NOT_DONE)
    parts = numbers_in(result)
    if parts is None:
        raise WrongAnswerError(f"{wanted(exercise)} You returned {brief(result)}.")
    if len(parts) != len(exercise.returns):
        raise WrongAnswerError(f"{wanted(exercise)} Your answer has {count(len(parts), 'part', 'parts')}.")
    results = dict(zip(exercise.returns, parts, strict=True))

    if trial.gradient_of == "the last number":
        followed = parts[0].flatten()[-1:].sum()
    else:
        numbers = torch.cat([part.flatten() for part in parts])
        followed = (numbers * torch.arange(len(numbers)).cos())[numbers.isfinite()].sum()
    if leaves and followed.requires_grad:
        followed.backward()
    for name, leaf in leaves.items():
        gradient = torch.zeros_like(leaf) if leaf.grad is None else leaf.grad
        results[f"the gradient that {name} gets from {trial.gradient_of} of {next(iter(results))}"] = gradient
    return results


def leaves_in(arguments: dict[str, Any]) -> dict[str, Tensor]:
    """The tensors whose gradients are compared: the arguments, and then the parameters of a model."""
    tensors = {name: each for name, each in arguments.items() if isinstance(each, Tensor)}
    leaves = {name: each.requires_grad_() for name, each in tensors.items() if each.is_floating_point()}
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


def wanted(exercise: Exercise) -> str:
    return f"return {', '.join(f'{name} ({form})' for name, form in exercise.returns.items())}."


def raised(error: BaseException, answer: Answer, pointer: str) -> str:
    """The error, the reader's line on which it arose, and its likely cause."""
    error = error.__cause__ or error  # Triton's interpreter wraps it
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f"Your line: {frame.line}" for frame in frames if frame.name == answer.__name__ and frame.line]
    causes = [cause for pattern, cause in CAUSES.items() if re.search(pattern, str(error))]
    sentences = [f"That raised {type(error).__name__}: {shorten(str(error), 200)}", *lines[-1:], *(causes or [pointer])]
    return "\n".join(filter(None, sentences))


def headline(difference: Difference, exercise: Exercise) -> str:
    """For a wrong answer that is none of the usual mistakes."""
    name, given, expected = difference
    if given.shape != expected.shape:
        return f"Not yet: {wanted(exercise)}"
    if name not in exercise.returns and not given.isfinite().all():
        return "Not yet: the values are right, but a gradient is NaN. Look for a division by 0, or a logarithm of 0."
    if name not in exercise.returns:
        return "Not yet: the values are right, but a gradient is not. Look for `detach`, `item` or `torch.tensor`."
    if given.isnan().any():
        return f"Not yet: there is NaN in {name}. Look for 0 / 0, or for ∞ − ∞."
    return f"Not yet: there is a wrong number in {name}."


def comparison(difference: Difference) -> str:
    name, given, expected = difference
    if given.shape != expected.shape:
        shapes = [f"{brief(each)}, of shape {list(each.shape)}" for each in (given, expected)]
        return f"The shape of {name} differs.\n  yours:  {shapes[0]}\n  target: {shapes[1]}"
    if expected.numel() > SHOWN:
        worst = (given - expected).where(given != expected, 0).abs().argmax()
        place = tuple(map(int, torch.unravel_index(worst, given.shape)))
        return comparison(Difference(f"{name}, at {list(place)}", given[place], expected[place]))
    return f"Compare {name}.\n  yours:  {brief(given.squeeze())}\n  target: {brief(expected.squeeze())}"


def brief(value: Any) -> str:
    if isinstance(value, torch.nn.Module):
        return "a small random model"
    if isinstance(value, Tensor):
        return brief(value.tolist()) if value.numel() <= SHOWN else f"{value.numel()} numbers"
    if isinstance(value, list):
        return f"[{', '.join(map(brief, value))}]"
    return f"{value + 0:.4g}" if isinstance(value, float) else shorten(repr(value), 80)
