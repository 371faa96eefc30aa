"""What the site offers of each explorer whose controls have too many combinations to draw them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from teachkit.explorers.sas.decode import RECORDS
from teachkit.explorers.sas.own_text import RECORDED
from teachkit.explorers.scores import NAMES

BUDGETS = ("k_top", "k_att", "k_trunc")


class Clicks(NamedTuple):
    """A click on the picture moves a control to the value nearest to one coordinate of the point."""

    control: str
    coordinate: str  # "x", "y" or "customdata"
    traces: str  # a regular expression for the names of the traces that answer


@dataclass(frozen=True)
class Offer:
    """The site holds, for each preset, every combination of the controls in each group. One group is the default.

    A control offers the `values` given here, and those of the presets. Any other control offers all of its own.
    """

    values: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    groups: Sequence[Sequence[str]] = ()
    clicks: Clicks | None = None
    note: str = ""
    left_out: Sequence[str] = ()  # presets
    views_in_a_pack: int = 64


def scores(*levels: Sequence[float]) -> dict[str, Sequence[float]]:
    """The values of the first score sliders. The rest stay where they are."""
    fixed: dict[str, Sequence[float]] = dict.fromkeys(NAMES, ())
    return fixed | dict(zip(NAMES, levels, strict=False))


OFFERS = {
    "threshold": Offer(
        scores([2, 4, 5], [2, 3], [0, 1, 2, 2.5, 2.9, 3, 3.5], [0, 2]) | {"count": [3, 4]}, views_in_a_pack=144
    ),
    "gradient_paths": Offer(
        groups=[(*BUDGETS, "mental_updates", "hops"), ("output_step", "mental_updates", "hops")],
        clicks=Clicks("output_step", "x", "^(?!edges)"),
        note="Click a step to follow it.",
        views_in_a_pack=44,
    ),
    "attention_maps": Offer(
        {"example": range(3)},
        groups=[("step", "k_top", "k_att"), ("step", "example", "delay"), ("reading_step",)],
        clicks=Clicks("reading_step", "y", "^attention$"),
        views_in_a_pack=12,
    ),
    "gates": Offer(
        scores([0, 3], [0, 3], [0.5, 3], [0, 1, 2, 3]) | {"count": [2, 3, 4], "top_k": range(1, 5), "shift": [-3, 0, 3]}
    ),
    "gate_gradients": Offer({"value": [-2, 0, 2], "logit": [-4, 0, 2, 4, 7, 10]}),
    "both_papers": Offer(scores([3], [2.5], [1, 2, 2.2, 2.4, 2.6, 2.8, 3.5], [1.5], [1]) | {"count": [4, 5]}),
    "real_text": Offer(
        {"text": [RECORDED]},
        groups=[("layer", "group"), ("token", "group")],
        clicks=Clicks("token", "customdata", "^text$"),
        note="Click a word to make it the query.",
    ),
    "transformer_attention": Offer(
        {"text": [RECORDED], "token": range(32, 229, 32)},
        groups=[("layer", "head", "token"), ("method", "top_k", "token")],
        clicks=Clicks("token", "y", "^(dense|sparse|kept)"),
        note="Click a row to choose the nearest query that this page holds.",
        views_in_a_pack=8,
    ),
    "continuations": Offer({"text": [RECORDED]}),
    "decode_breakdown": Offer({"run": list(RECORDS)}, left_out=["This machine"]),
    "bytes_moved": Offer({"bandwidth": [100, 1000, 3000]}),
}
