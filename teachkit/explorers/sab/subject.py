"""The model and the sequence that an explorer looks inside, and the sliders for the model's budgets."""

from typing import NamedTuple

import ipywidgets as widgets
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from teachkit import checks, sab
from teachkit.explorers.explorer import slider
from teachkit.plots.sab.answering import DIGITS, sequence
from teachkit.sab import credit

SHIPPED = "copy-100"
SHORT_DELAY = 16
UNLIMITED = 0  # stands for None, which a slider cannot hold


def has_own_rule(kind: type[sab.SAB] | None) -> bool:
    """Whether a reader's class replaces the threshold rule."""
    return kind is not None and kind.weigh is not sab.SAB.weigh


class Subject(NamedTuple):
    model: sab.SAB  # a copy, so that neither the explorer nor the reader's further training disturbs the other
    x: Tensor  # [time, input_size]
    name: str

    def k_top(self, chosen: int) -> int | None:
        """For "all", SAB's own rule takes None. A reader's rule may need a number, so it gets one that is no limit."""
        needs_a_number = has_own_rule(type(self.model)) and self.model.k_top is not None
        return chosen or (len(self.x) if needs_a_number else None)

    @property
    def tokens(self) -> list[int]:
        """Each step's token, if the sequence is one-hot, and otherwise nothing."""
        x = self.x
        is_one_hot = x.shape[1] > 1 and ((x == 0) | (x == 1)).all() and (x.sum(1) == 1).all()
        return x.argmax(1).tolist() if is_one_hot else []

    @property
    def is_copying(self) -> bool:
        return self.tokens[-len(DIGITS) - 1 :] == [sab.Copying.MARKER] + [0] * len(DIGITS)

    @property
    def inputs(self) -> list[str]:
        names = {0: "·", sab.Copying.MARKER: "go"} if self.is_copying else {}
        return [names.get(token, str(token)) for token in self.tokens]

    def needed_by(self, step: int) -> int:
        """The step whose digit this step must repeat, or 0 if it is no answer of the copying task."""
        return max(0, step - len(self.x) + len(DIGITS)) if self.is_copying else 0


def subject_of(model: sab.SAB | None, x: Tensor | None) -> Subject:
    """What the reader gave. The model defaults to the shipped one, and x to an example of copying or of adding."""
    name = SHIPPED if model is None else f"your {type(model).__name__}"
    model = sab.pretrained(SHIPPED) if model is None else model
    if not isinstance(model, sab.SAB):
        raise ValueError(f"model must be a sab.SAB or an instance of a subclass, got {model!r}")
    if x is None:
        examples = {each.shape[-1]: each for each in (sequence(DIGITS, SHORT_DELAY), sab.Adding(30).example().x)}
        if model.input_size not in examples:
            raise ValueError(f"x is needed for this model: give one sequence, [time, input_size={model.input_size}]")
        x = examples[model.input_size]
    if isinstance(x, Tensor) and x.ndim == 1 and len(x) and not x.is_floating_point():  # tokens
        checks.between(0, model.input_size - 1, lowest_token=int(x.min()), highest_token=int(x.max()))
        x = one_hot(x.long(), model.input_size).float()
    if isinstance(x, Tensor) and x.ndim == 3 and len(x) == 1:  # a batch of one, as a task's `example` gives
        x = x[0]
    checks.shape("x", x, time=None, input_size=model.input_size)
    if len(x) == 0 or not x.isfinite().all():
        raise ValueError(f"x must have at least one step, and only finite values, got {x!r}")
    return Subject(credit.with_settings(model), x.detach().to("cpu", torch.float64, copy=True), name)


def budget_slider(name: str, value: int | None, width: int | None = None) -> widgets.SelectionSlider:
    """A slider for k_top, k_att or k_trunc, which offers the usual values and `value`."""
    numbers = sorted({*range(1, 11), value or 1})
    unlimited = {"k_top": [("all", UNLIMITED)], "k_att": [], "k_trunc": [("never", UNLIMITED)]}[name]
    return slider(name, [*((str(number), number) for number in numbers), *unlimited], value or UNLIMITED, width)
