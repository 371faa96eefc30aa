"""Checks the lessons' exercises. A function's name says which exercise it answers."""

from functools import wraps
from types import SimpleNamespace
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import display

from teachkit import checks, explorers
from teachkit.exercises import build_sab, build_sas, ladder, short  # noqa: F401  (they fill EXERCISES)
from teachkit.exercises.exercise import EXERCISES, Answer, Exercise
from teachkit.exercises.judge import RIGHT, SHOWN, Verdict, judge
from teachkit.exercises.launching import load_triton
from teachkit.plots import Picture, answers, theme

__all__ = ["EXERCISES", "assemble", "check", "load_triton", "verdict"]


def verdict(answer: Answer) -> str:
    """What there is to say about the answer: that it is right, or what is wrong with it."""
    return judged(answer).text


def check(answer: Answer) -> None:
    """Prints the verdict. In a notebook, it also draws a wrong answer beside the target."""
    found = judged(answer)
    print(found.text)
    if get_ipython() and (picture := drawn(answer, found)):
        display(explorers.show(picture))


def assemble(*given: Answer) -> SimpleNamespace:
    """The answers as attributes. The course's version stands in for each that is not right yet, and this says so."""
    pieces = {}
    for answer in given:
        right = verdict(answer) == RIGHT
        pieces[answer.__name__] = answer if right else EXERCISES[answer.__name__].right
        print(f"{answer.__name__}: {'yours' if right else 'the course’s, until yours passes its check'}")
    return SimpleNamespace(**{name: joined(piece, EXERCISES[name], pieces) for name, piece in pieces.items()})


def judged(answer: Answer) -> Verdict:
    name = getattr(answer, "__name__", repr(answer))
    checks.one_of(EXERCISES, exercise=name)
    return judge(joined(answer, EXERCISES[name], {}), EXERCISES[name])


def drawn(answer: Answer, found: Verdict) -> Picture | None:
    exercise = EXERCISES[answer.__name__]
    panels = exercise.panels(answer, found.trial, found.difference) if found.trial else []
    title = "Your answer, beside the target"
    if not panels and found.difference:
        name, given, expected = found.difference
        title = name[0].upper() + name[1:]
        if given.shape == expected.shape and 1 < given.numel() <= SHOWN:
            axis, colour = (exercise.axis, theme.METHOD) if name in exercise.returns else ("", theme.GRADIENT)
            panels = answers.numbers(given, expected, axis, colour)
    return Picture(title, panels, theme.measured("your answer, on the case above.")) if panels else None


def joined(answer: Answer, exercise: Exercise, pieces: dict[str, Answer]) -> Answer:
    """The answer, made to call these pieces, or else the course's, whatever its notebook has under their names."""
    used = {name: joined(pieces.get(name, EXERCISES[name].right), EXERCISES[name], pieces) for name in exercise.uses}
    names = getattr(answer, "__globals__", {})

    @wraps(answer)
    def call(*arguments: Any, **keywords: Any) -> Any:
        own = {name: names[name] for name in used if name in names}
        names.update(used)
        try:
            return answer(*arguments, **keywords)
        finally:
            for name in used:
                del names[name]
            names.update(own)

    return call if used else answer
