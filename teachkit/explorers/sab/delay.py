"""The explorer of the credit that reaches the digits, against the delay."""

from functools import cache

import torch
from torch import nn

from teachkit import sab
from teachkit.data import drawing_from, generator
from teachkit.explorers.explorer import Explorer, Presets, Values, choice, registered, slider
from teachkit.explorers.sab.subject import SHIPPED
from teachkit.plots import Picture, theme
from teachkit.plots.sab.answering import DIGITS, sequence
from teachkit.plots.sab.delay import delay_picture
from teachkit.sab import credit
from teachkit.sab.initialise import initialise_lstm

FULL = "full BPTT"
TRUNCATED = "truncated BPTT"
TWO = "full and truncated BPTT"
THREE = "both, and SAB"
SHOWN = {FULL: [FULL], TWO: [FULL, TRUNCATED], THREE: [FULL, TRUNCATED, "SAB"]}
TRAINED = {FULL: "copy-100-lstm", TRUNCATED: "copy-100-truncated"}


def model_for(route: str, trained: bool) -> nn.Module:
    if route == "SAB":
        return credit.with_settings(sab.pretrained(SHIPPED, None if trained else 0))
    if trained:
        return sab.pretrained(TRAINED[route]).double()
    with drawing_from(generator(0, "weights")):
        model = sab.LSTM(input_size=10, hidden_size=64, output_size=10)
        initialise_lstm(model, input_range=1, forget_bias=1)
    return model.double()


@cache
def first_answers_credit(route: str, delay: int, k_trunc: int | None, trained: bool) -> list[float]:
    model = model_for(route, trained)
    setattr(model, "k_trunc", k_trunc)  # noqa: B010
    x = sequence(DIGITS, delay)[:, : len(DIGITS) + delay + 1].double().requires_grad_()
    (gradient,) = torch.autograd.grad(model(x).outputs[0, -1, DIGITS[0]], x)
    return gradient[0].norm(dim=-1).tolist()


@registered
def credit_by_delay() -> Explorer:
    """How much of the first answer's gradient reaches each step, under each way of training."""

    def plot(shown: str, delay: int, k_trunc: int, trained: bool) -> Picture:
        cuts = {route: None if route == FULL else k_trunc for route in SHOWN[shown]}
        credits = {route: first_answers_credit(route, delay, cut, trained) for route, cut in cuts.items()}
        models = ("an LSTM and a SAB" if shown == THREE else "an LSTM") + (" after" if trained else " before")
        meaning = "Credit is the size of the gradient of the right digit's logit, with respect to a step's input."
        return delay_picture(credits, delay, theme.measured(f"{models} training. {meaning}"))

    def unused(values: Values) -> list[str]:
        return ["k_trunc"] if values["shown"] == FULL else []

    controls = {
        "shown": choice("show", SHOWN, FULL),
        "delay": slider("delay", [5, 10, 20, 50, 100, 200, 300], 100),
        "k_trunc": slider("k_trunc", [2, 5, 10, 20, 50], 20),
        "trained": choice("weights", [("before training", False), ("after training", True)], False),
    }
    presets: Presets = {"Add truncation": {"shown": TWO}, "Add SAB": {"shown": THREE}}
    return Explorer(plot, controls, presets, unused=unused)
