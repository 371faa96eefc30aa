"""Sliders for a short list of scores, which the explorers of both papers share."""

from teachkit.explorers.explorer import Controls, Values, slider

MOST = 6
LEVELS = [(f"{tenths / 10:g}", tenths / 10) for tenths in range(-30, 61)]
SPARE_SCORE = -1  # where a slider waits until the count takes it in
NAMES = [f"score_{number}" for number in range(1, MOST + 1)]


def score_controls(things: str, *scores: float) -> Controls:
    """A slider for each score, and one for how many `things` there are."""
    values = [*scores, *[SPARE_SCORE] * (MOST - len(scores))]
    sliders = {name: slider(name.replace("_", " "), LEVELS, value) for name, value in zip(NAMES, values, strict=True)}
    return sliders | {"count": slider(things, range(1, MOST + 1), len(scores))}


def with_scores(*scores: float) -> Values:
    """The values of the controls that give these scores."""
    return {"count": len(scores)} | dict(zip(NAMES, scores, strict=False))


def chosen_scores(values: Values) -> list[float]:
    return [values[name] for name in NAMES[: values["count"]]]


def spare_scores(values: Values) -> list[str]:
    return NAMES[values["count"] :]
