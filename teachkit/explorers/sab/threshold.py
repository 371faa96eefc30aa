"""The explorers of threshold normalization."""

from teachkit import sab
from teachkit.explorers.explorer import Explorer, Presets, Stored, choice, registered, slider
from teachkit.explorers.sab.subject import SHIPPED
from teachkit.plots import Picture, theme
from teachkit.plots.sab.answering import ANSWERS, DIGITS, FOLLOWED, answering, shipped
from teachkit.plots.sab.step import STEP_DELAY
from teachkit.plots.sab.threshold import Scored, overtaking_picture, real_picture, threshold_picture

SCORES = {"score_1": 4, "score_2": 3, "score_3": 1, "score_4": 0}
LEVELS = [(f"{tenths / 10:g}", tenths / 10) for tenths in range(-30, 61)]


@registered
def threshold() -> Explorer:
    """How a few scores become read weights, and which of the scores get a gradient."""

    def plot(k_top: int, view: str, **scores: float) -> Picture:
        if view == "overtaking":
            return overtaking_picture(list(scores.values()), k_top)
        return threshold_picture(list(scores.values()), k_top, with_gradient=view == "gradients")

    controls = {name: slider(name.replace("_", " "), LEVELS, score) for name, score in SCORES.items()}
    controls["k_top"] = slider("k_top", range(1, len(SCORES) + 1), 2)
    controls["view"] = choice("show", ["weights", "gradients", "overtaking"], "gradients")
    presets: Presets = {"k_top = 1": {"k_top": 1}, "Nearly tied": {"score_1": 1.3, "score_2": 1.2}}
    stored = Stored(groups=[*((name,) for name in SCORES), ("k_top", "view")])
    return Explorer(
        plot, controls, presets, unused=lambda at: ["score_3"] * (at["view"] == "overtaking"), stored=stored
    )


@registered
def real_scores() -> Explorer:
    """The shipped model's scores at one answer, and the threshold that k_top puts through them."""
    run = answering(shipped(SHIPPED), DIGITS, STEP_DELAY)

    def plot(k_top: int, answer: int) -> Picture:
        scores = run.steps[answer - 1].scores[0]
        scored = Scored([*map(run.name, range(len(scores)))], scores, sab.threshold_weights(scores, k_top), k_top)
        return real_picture(scored, theme.measured(f"{SHIPPED}'s answer {answer}, at delay {STEP_DELAY}."))

    return Explorer(plot, {"k_top": slider("k_top", range(1, 8), 5), "answer": slider("answer", ANSWERS, FOLLOWED)})
