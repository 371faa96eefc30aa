"""The explorers of threshold normalization."""

from typing import Any

from teachkit.explorers.explorer import Explorer, Presets, Stored, Values, choice, registered, slider
from teachkit.explorers.sab.subject import SHIPPED
from teachkit.explorers.scores import MOST, NAMES, chosen_scores, score_controls, spare_scores, with_scores
from teachkit.plots import Picture, theme
from teachkit.plots.sab.answering import ANSWERS, DIGITS, answering, shipped
from teachkit.plots.sab.step import STEP_DELAY
from teachkit.plots.sab.threshold import RULES, THRESHOLD, Scored, overtaking_picture, real_picture, threshold_picture


@registered
def threshold() -> Explorer:
    """How a few scores become read weights, and which of the scores get a gradient."""

    def plot(k_top: int, rule: str, view: str, **scores: Any) -> Picture:
        if view == "overtaking":
            return overtaking_picture(chosen_scores(scores), k_top)
        return threshold_picture(chosen_scores(scores), k_top, rule, with_gradient=view == "gradients")

    def unused(values: Values) -> list[str]:
        return [*spare_scores(values), *(["score_3", "rule"] if values["view"] == "overtaking" else [])]

    controls = score_controls("memories", 4, 3, 1, 0)
    controls["k_top"] = slider("k_top", range(1, MOST + 1), 2)
    controls["rule"] = choice("rule", RULES, THRESHOLD)
    controls["view"] = choice("show", ["weights", "gradients", "overtaking"], "gradients")
    presets: Presets = {
        "k_top = 1": {"k_top": 1},
        "All tied": with_scores(2, 2, 2, 2),
        "Too few memories": with_scores(4, 3, 1) | {"k_top": 5},
        "Nearly tied": with_scores(1.3, 1.2, 1, 0),
    }
    stored = Stored(groups=[(name,) for name in NAMES[:4]] + [("k_top", "rule", "view")])
    return Explorer(plot, controls, presets, unused=unused, stored=stored)


@registered
def real_scores() -> Explorer:
    """The shipped model's scores at one answer, and the threshold that k_top puts through them."""
    run = answering(shipped(SHIPPED), DIGITS, STEP_DELAY)

    def plot(k_top: int, answer: int) -> Picture:
        scores = run.steps[answer - 1].scores[0]
        scored = Scored([*map(run.name, range(len(scores)))], scores, RULES[THRESHOLD](scores, k_top), k_top)
        return real_picture(scored, theme.measured(f"{SHIPPED}'s answer {answer}, at delay {STEP_DELAY}."))

    return Explorer(plot, {"k_top": slider("k_top", range(1, 8), 5), "answer": slider("answer", ANSWERS, 7)})
