"""The explorer of the credit that reaches the symbols, against the delay."""

from functools import cache

import plotly.graph_objects as go

from teachkit import sab
from teachkit.data import drawing_from, generator
from teachkit.explorers.explorer import Explorer, Presets, Values, choice, registered, slider
from teachkit.explorers.sab.subject import SHIPPED
from teachkit.plots import theme
from teachkit.plots.sab.delay import FULL, SAB, TRUNCATED, delay_figure
from teachkit.sab import credit
from teachkit.sab.initialise import initialise_lstm

DELAYS = (5, 10, 20, 50, 100, 200, 300)
TWO = "full and truncated BPTT"
THREE = "both, and SAB"
SHOWN = {FULL: [FULL], TWO: [FULL, TRUNCATED], THREE: [FULL, TRUNCATED, SAB]}


def model_for(method: str, trained: bool) -> sab.SAB:
    """Before training, BPTT gets the start that our LSTM baselines get. SAB's own start would handicap it."""
    model = sab.pretrained(SHIPPED, None if trained else 0)
    if trained or method == SAB:
        return model
    with drawing_from(generator(0, "weights")):
        model.cell.reset_parameters()
        initialise_lstm(model, input_range=1, forget_bias=1)
    return model


@cache
def first_answer(method: str, k_trunc: int | None, trained: bool) -> dict[int, credit.Trace]:
    """The trace of the first answer at each delay."""
    model = model_for(method, trained)
    trace = credit.trace if method == SAB else credit.trace_bptt
    traces = {}
    for delay in DELAYS:
        x, target = sab.Copying(delay).example()
        step = delay + sab.Copying.SYMBOLS + 1
        traces[delay] = trace(model, x[0], step, int(target[0, step - 1]), k_trunc=k_trunc)
    return traces


@registered
def credit_by_delay() -> Explorer:
    """How much of the first answer's gradient reaches the symbols, under each way of training."""

    def plot(shown: str, delay: int, k_trunc: int, trained: bool) -> go.Figure:
        traces = {method: first_answer(method, None if method == FULL else k_trunc, trained) for method in SHOWN[shown]}
        if trained:
            models = f"the trained model {SHIPPED}. For BPTT its memory is switched off, which leaves a plain LSTM."
        else:
            models = "an LSTM and a SAB, each with its starting weights." if shown == THREE else "an untrained LSTM."
        meaning = "Credit: the size of the gradient of the right symbol's logit with respect to a step's input."
        return delay_figure(traces, delay, theme.measured(f"{models} {meaning}"))

    def unused(values: Values) -> list[str]:
        return ["k_trunc"] if values["shown"] == FULL else []

    controls = {
        "shown": choice("show", SHOWN, FULL),
        "delay": slider("delay", DELAYS, 100),
        "k_trunc": slider("k_trunc", [2, 5, 10, 20, 50], 20),
        "trained": choice("weights", [("before training", False), ("after training", True)], False),
    }
    presets: Presets = {
        "Short delay": {"delay": 5},
        "Long delay": {"delay": 300},
        "Add truncation": {"shown": TWO},
        "Add SAB": {"shown": THREE},
    }
    return Explorer(plot, controls, presets, unused=unused)
