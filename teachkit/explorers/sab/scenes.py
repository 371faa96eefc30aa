"""The scenes of ten digits and a long wait, and the diagrams that zoom into them."""

from teachkit.experiments.sab import results
from teachkit.explorers.explorer import Explorer, Presets, hidden, registered, slider, text
from teachkit.explorers.sab.subject import SHIPPED
from teachkit.plots import Picture, theme
from teachkit.plots.sab import diagrams
from teachkit.plots.sab.answering import ANSWERS, DELAYS, DIGITS, FOLLOWED, RIVALS, Digits, answering, rivals, shipped
from teachkit.plots.sab.delay import delay_picture
from teachkit.plots.sab.scene import leak_picture, scene_picture, typing_picture
from teachkit.plots.sab.step import STAGES, STEP_DELAY, step_picture

DENSE = "copy-100-attention"
DELAY_OPTIONS = [(f"{delay:,}", delay) for delay in DELAYS]


def digits_in(typed: str) -> Digits:
    digits = "".join(typed.replace(",", " ").split())
    if len(digits) > len(DIGITS) or not set(digits) <= set("12345678"):
        raise ValueError("Type ten digits, each from 1 to 8. These networks use 0 for a blank, and 9 for “go”.")
    return tuple(map(int, digits))


@registered
def remembers() -> Explorer:
    """SAB and two LSTMs repeat the reader's ten digits after a wait."""
    means = [f"{results.load(name).values[0].transfer[DELAYS[-1]]:.0%}" for name in (SHIPPED, *RIVALS.values())]
    stamp = theme.measured("one model of each kind. On average at delay 5,000, they get {}, {} and {}.".format(*means))

    def plot(digits: str, delay: int, answer: int) -> Picture:
        typed = digits_in(digits)
        if len(typed) < len(DIGITS):
            return typing_picture(typed, delay, stamp)
        return scene_picture(answering(shipped(SHIPPED), typed, delay), rivals(typed, delay), answer, stamp)

    controls = {
        "digits": text("ten digits (1 to 8)", "".join(map(str, DIGITS)), stored=["2718281828", "8765432112"]),
        "delay": slider("delay", DELAY_OPTIONS, DELAYS[-1], width=320),
        "answer": hidden(FOLLOWED, stored=ANSWERS),
    }
    return Explorer(plot, controls)


@registered
def why_sparse() -> Explorer:
    """The weight that softmax attention and SAB give to the memories of blanks."""
    stamp = theme.measured("one model of each kind, trained on delays up to 100, and one sequence.")

    def plot(delay: int) -> Picture:
        return leak_picture(answering(shipped(DENSE), DIGITS, delay), answering(shipped(SHIPPED), DIGITS, delay), stamp)

    return Explorer(plot, {"delay": slider("delay", DELAY_OPTIONS, DELAYS[-1], width=320)})


@registered
def copying_task() -> Explorer:
    """A short sequence of the copying task, and the states that SAB stores."""
    controls = {
        "delay": slider("delay", [STEP_DELAY, 8, 10, 15, 20], STEP_DELAY),
        "k_att": slider("k_att", [1, 2, 3, 5], 2),
        "answer": hidden(FOLLOWED, stored=ANSWERS),
    }
    return Explorer(diagrams.copying_picture, controls, note="Point at a digit.")


@registered
def backward_routes() -> Explorer:
    """The gradient's way back through twelve steps, under each way of training."""
    return Explorer(diagrams.routes_picture, {"w": slider("w", [0.5, 0.7, 0.9, 1, 1.1, 1.5], 0.5)})


@registered
def credit_by_delay() -> Explorer:
    """How much of the first answer's gradient reaches each step, under full BPTT."""
    return Explorer(delay_picture, {"delay": slider("delay", [5, 10, 20, 50, 100, 200, 300], 100)})


@registered
def sab_step() -> Explorer:
    """One step of the shipped model, with its numbers."""
    run = answering(shipped(SHIPPED), DIGITS, STEP_DELAY)
    stamp = theme.measured(f"{SHIPPED} at delay {STEP_DELAY}, k_att 2 and k_top 5. We show 3 of a state's 64 numbers.")
    controls = {"stage": slider("stage", STAGES, "store", width=320), "answer": slider("answer", ANSWERS, FOLLOWED)}
    presets: Presets = {"Start from the beginning": {"stage": "LSTM"}}
    return Explorer(lambda stage, answer: step_picture(run, answer, stage, stamp), controls, presets)
