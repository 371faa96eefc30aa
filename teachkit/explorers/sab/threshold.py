"""The explorers of threshold normalization."""

from typing import Any

import torch

from teachkit.explorers.explorer import Explorer, Presets, Stored, choice, registered, slider, toggle
from teachkit.explorers.sab.subject import SHIPPED, SHORT_DELAY
from teachkit.explorers.scores import MOST, NAMES, chosen_scores, score_controls, spare_scores, with_scores
from teachkit.plots import Picture, theme
from teachkit.plots.sab.answering import ANSWERS, DIGITS, answering, shipped
from teachkit.plots.sab.step import STEP_DELAY
from teachkit.plots.sab.threshold import RULES, THRESHOLD, Scored, overtaking_picture, real_picture, threshold_picture
from teachkit.sab import credit


@registered
def threshold() -> Explorer:
    """How a few scores become read weights, and which of the scores get a gradient."""

    def plot(k_top: int, rule: str, view: str, **scores: Any) -> Picture:
        if view == "overtaking":
            return overtaking_picture(chosen_scores(scores), k_top)
        return threshold_picture(chosen_scores(scores), k_top, rule, with_gradient=view == "gradients")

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
    return Explorer(plot, controls, presets, unused=spare_scores, stored=stored)


@registered
def real_scores() -> Explorer:
    """The shipped model's scores at one answer, and the gradient that each gets from the right digit's logit."""
    model = credit.with_settings(shipped(SHIPPED))
    runs = {delay: answering(model, DIGITS, delay) for delay in (STEP_DELAY, SHORT_DELAY)}

    def plot(k_top: int, answer: int, delay: int, gradients: bool) -> Picture:
        run = runs[delay]
        step = run.steps[answer - 1]
        scores = step.scores[0].clone().requires_grad_()
        weights = RULES[THRESHOLD](scores, k_top)
        s = weights @ run.memory[: len(weights)]
        logit = model.readout(torch.cat([(step.h - step.s)[0] + s, s]))[DIGITS[answer - 1]]
        slopes = torch.autograd.grad(logit, scores)[0].round(decimals=9) if gradients else None
        scored = Scored([*map(run.name, range(len(scores)))], scores.detach(), weights.detach(), k_top, slopes)
        subtitle = f"The dots are the scores that answer {answer} gives to the memories. A “·” is a blank."
        if gradients:
            subtitle += " An arrow shows which way the gradient pushes a score."
        return real_picture(scored, subtitle, theme.measured(f"{SHIPPED} at delay {delay}, with k_top {k_top}."))

    controls = {
        "k_top": slider("k_top", range(1, 8), 5),
        "answer": slider("answer", ANSWERS, 7),
        "delay": choice("delay", runs, STEP_DELAY),
        "gradients": toggle("gradients", False),
    }
    return Explorer(plot, controls)
