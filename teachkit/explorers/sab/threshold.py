"""The explorers of threshold normalization."""

from teachkit.explorers.explorer import Explorer, Presets, Stored, Values, choice, registered, slider
from teachkit.explorers.sab.subject import SHIPPED
from teachkit.plots import Picture, theme
from teachkit.plots.sab.answering import ANSWERS, DIGITS, answering, shipped
from teachkit.plots.sab.step import STEP_DELAY
from teachkit.plots.sab.threshold import RULES, THRESHOLD, Scored, overtaking_picture, real_picture, threshold_picture

SCORES = {"score_1": 4, "score_2": 3, "score_3": 1, "score_4": 0, "score_5": -1, "score_6": -1}
LEVELS = [(f"{tenths / 10:g}", tenths / 10) for tenths in range(-30, 61)]


@registered
def threshold() -> Explorer:
    """How a few scores become read weights, and which of the scores get a gradient."""

    def plot(count: int, k_top: int, rule: str, view: str, **scores: float) -> Picture:
        chosen = list(scores.values())[:count]
        if view == "overtaking":
            return overtaking_picture(chosen, k_top)
        return threshold_picture(chosen, k_top, rule, with_gradient=view == "gradients")

    def unused(values: Values) -> list[str]:
        spare = list(SCORES)[values["count"] :]
        return [*spare, "score_3", "rule"] if values["view"] == "overtaking" else spare

    controls = {name: slider(name.replace("_", " "), LEVELS, score) for name, score in SCORES.items()}
    controls["count"] = slider("memories", range(1, len(SCORES) + 1), 4)
    controls["k_top"] = slider("k_top", range(1, len(SCORES) + 1), 2)
    controls["rule"] = choice("rule", RULES, THRESHOLD)
    controls["view"] = choice("show", ["weights", "gradients", "overtaking"], "gradients")
    presets: Presets = {
        "k_top = 1": {"k_top": 1},
        "All tied": dict.fromkeys(SCORES, 2),
        "Too few memories": {"count": 3, "k_top": 5},
        "Nearly tied": {"score_1": 1.3, "score_2": 1.2},
    }
    stored = Stored(groups=[(name,) for name in list(SCORES)[:4]] + [("k_top", "rule", "view")])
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
