"""Checks the lessons' exercises. A function's name says which exercise it answers."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from teachkit import checks
from teachkit.exercises import build_sab, build_sas, ladder, sab, sas
from teachkit.exercises.judge import RIGHT, Exercise, judge
from teachkit.exercises.ladder import load_triton

__all__ = ["assemble", "check", "load_triton", "verdict"]

EXERCISES: dict[str, Exercise] = {
    **sab.EXERCISES,
    **build_sab.EXERCISES,
    **sas.EXERCISES,
    **build_sas.EXERCISES,
    **ladder.EXERCISES,
}


def verdict(answer: Callable[..., Any]) -> str:
    """What there is to say about the answer: that it is right, or what is wrong with it."""
    name = getattr(answer, "__name__", repr(answer))
    checks.one_of(EXERCISES, exercise=name)
    return judge(answer, EXERCISES[name])


def check(answer: Callable[..., Any]) -> None:
    print(verdict(answer))


def assemble(*answers: Callable[..., Any]) -> SimpleNamespace:
    """The answers as attributes. The course's version stands in for each that is not right yet, and this says so."""
    pieces = {}
    for answer in answers:
        right = verdict(answer) == RIGHT
        pieces[answer.__name__] = answer if right else EXERCISES[answer.__name__].right
        print(f"{answer.__name__}: {'yours' if right else 'the course’s, until yours passes its check'}")
    return SimpleNamespace(**pieces)
