"""The sentences of a verdict."""

import re
import traceback
from collections.abc import Callable
from textwrap import shorten
from typing import Any, NamedTuple

import torch
from torch import Tensor

SHOWN = 16  # numbers; a larger tensor is described by its shape
CAUSES = {  # by a pattern in PyTorch's message
    "same dtype|dtypes? (to|match)|scalar type": "Some of your numbers are float32, and this check uses float64, "
    "as the lesson's pictures do. Make a new tensor from an argument, with `x.new_zeros(...)` or `torch.full_like`.",
    "in-?place": "You change a tensor in place, and the backward pass still needs it. Write `a = a + b`, not `a += b`.",
}


class Difference(NamedTuple):
    name: str  # of the output or the gradient
    given: Tensor
    expected: Tensor


def case(words: str, arguments: dict[str, Any]) -> str:
    return f"The case: {words or ', '.join(f'{name} = {brief(value)}' for name, value in arguments.items())}."


def raised(error: BaseException, answer: Callable[..., Any], pointer: str) -> str:
    """The error, the reader's line on which it arose, and its likely cause."""
    error = error.__cause__ or error  # Triton's interpreter wraps it
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f"Your line: {frame.line}" for frame in frames if frame.name == answer.__name__ and frame.line]
    causes = [cause for pattern, cause in CAUSES.items() if re.search(pattern, str(error))]
    sentences = [f"That raised {type(error).__name__}: {shorten(str(error), 200)}", *lines[-1:], *(causes or [pointer])]
    return "\n".join(filter(None, sentences))


def headline(difference: Difference, in_values: bool, returns: str) -> str:
    """For a wrong answer that is none of the usual mistakes."""
    name, given, expected = difference
    if given.shape != expected.shape:
        return f"Not yet: return {returns}."
    if not in_values and not given.isfinite().all():
        return "Not yet: the values are right, but a gradient is NaN. Look for a division by 0, or a logarithm of 0."
    if not in_values:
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
