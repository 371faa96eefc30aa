"""Explorers of the toy with dials."""

from functools import cache

from teachkit.experiments.sas import dials as toy
from teachkit.experiments.sas.dials import Attention, Dials
from teachkit.explorers.explorer import RECORDED, Explorer, Presets, by_label, choice, registered, slider
from teachkit.plots import Picture
from teachkit.plots.sas import toy as plots

YOURS = "yours"


@registered
def toy_question() -> Explorer:
    return Explorer(plots.question_picture, {})


@registered
def dials(attention: Attention | None = None) -> Explorer:
    """A way to train the selector, beside distillation. The reader's own `attention` is trained on the spot."""
    if attention is not None and not callable(attention):
        raise ValueError(f"attention must be a function of (q, k, v, W_q, W_k, top_k), got {attention!r}")
    trained = cache(toy.train)

    def plot(method: str, sinks: int, top_k: int, own_share: float) -> Picture:
        setting = Dials(sinks, top_k, own_share)
        if attention is not None and method == YOURS:
            outcomes = {
                "your selector": [trained(attention, setting)],
                "distillation": [trained("distillation", setting)],
            }
        else:
            outcomes = {
                toy.METHODS[each]: toy.outcomes_of(toy.recorded(), each, setting) for each in (method, "distillation")
            }
        return plots.dials_picture(setting, outcomes)

    methods = {key: toy.METHODS[key] for key in toy.VARIANTS} | ({YOURS: YOURS} if attention else {})
    shares = [(f"{share:.0%}", share) for share in toy.OFFERED["own_share"]]
    controls = {
        "method": choice("method", by_label(methods), YOURS if attention else "sas"),
        "sinks": slider("sinks", toy.OFFERED["sinks"], Dials().sinks),
        "top_k": slider("top_k", toy.OFFERED["top_k"], Dials().top_k),
        "own_share": slider("own token's attention", shares, Dials().own_share),
    }
    presets: Presets = {
        "No sinks": {"sinks": 0},
        "A larger budget": {"top_k": 4},
        "A weak own token": {"own_share": 0.01},
    }
    return Explorer(plot, controls, presets, "" if attention else RECORDED)


@registered
def gate_collapse() -> Explorer:
    return Explorer(lambda: plots.collapse_picture(toy.recorded()["gates"]), {})
