"""How much of an answer's gradient gets back to each step of the copying task, in an LSTM that has not been trained."""

import math

import torch

from teachkit import sab
from teachkit.data import drawing_from, generator
from teachkit.plots import Picture, lines, theme
from teachkit.plots.sab.answering import DIGITS, sequence
from teachkit.sab.initialise import initialise_lstm


def first_answers_credit(delay: int) -> list[float]:
    with drawing_from(generator(0, "weights")):
        model = sab.LSTM(input_size=10, hidden_size=64, output_size=10)
        initialise_lstm(model, input_range=1, forget_bias=1)
    x = sequence(DIGITS, delay)[:, : len(DIGITS) + delay + 1].double().requires_grad_()
    (gradient,) = torch.autograd.grad(model.double()(x).outputs[0, -1, DIGITS[0]], x)
    return gradient[0].norm(dim=-1).tolist()


def delay_picture(delay: int) -> Picture:
    credit = first_answers_credit(delay)
    lowest = min(-10, math.floor(math.log10(min(credit))))
    up = theme.axis("credit (log scale)", type="log", exponentformat="power", range=[lowest, 2], nticks=8)
    series = {"the first answer": dict(enumerate(credit, 1))}
    chart = lines("", series, dict.fromkeys(series, theme.GRADIENT), theme.axis("step"), up, markers=True, height=220)
    chart.band(0.5, len(DIGITS) + 0.5, "digits")
    power = math.floor(math.log10(credit[-1] / credit[0]))
    title = f"On its way from the answer to the first digit, credit shrinks over 10<sup>{power}</sup> times"
    meaning = "Credit is the size of the gradient of the right digit's logit, with respect to a step's input."
    return Picture(title, [chart], theme.measured(f"an LSTM before training. {meaning}"))
