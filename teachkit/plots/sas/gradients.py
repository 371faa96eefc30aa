"""Which scores get gradient: one query with a token in each block, through the package's functions and autograd."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import plotly.graph_objects as go
import torch
from torch import Tensor

from teachkit import sas
from teachkit.plots import theme
from teachkit.plots.charts import Chart, side_by_side
from teachkit.plots.theme import axis

Gate = str | Callable[[Tensor, int], Tensor] | None  # None is hard Top-K, with no gate

# The example. Block 2 draws much attention to a small value, which the inner and the outer gate judge differently.
SCORES = (1.5, 1.0, 0.5, 0.0)
FIRST_LOGITS = (0.0, 2.0, 0.0)  # the reader chooses block 4's
FIRST_VALUES = (1.0, 0.25, -1.0)
THIS_GATE = "gradient"
YOUR_GATE = "gradient with your gate"
SOFTMAX_GATE = "gradient with SAS's gate"


class Blocks(NamedTuple):
    """The earlier blocks. The query's own block has logit 0 and value 0."""

    scores: Sequence[float]
    logits: Sequence[float]
    values: Sequence[float]


class Outcome(NamedTuple):
    weights: Tensor  # on each earlier block, and then on the query's own
    gradient: Tensor  # of the output, Σ weight × value, with respect to each score


def one_query(blocks: Blocks, top_k: int, gate: Gate, scope: str = "sparse") -> Outcome:
    time = len(blocks.scores) + 1
    scores = torch.tensor([*blocks.scores, 0], dtype=torch.float64, requires_grad=True)
    logits = torch.tensor([*blocks.logits, 0], dtype=torch.float64)
    values = torch.tensor([*blocks.values, 0], dtype=torch.float64)

    # With one-hot keys the query's entries are the logits, and with one-hot values the output is the weights.
    one_hot = torch.eye(time, dtype=torch.float64)[None, None]  # [batch, heads, time, dim]
    q = logits.view(1, 1, 1, time) * time**0.5
    arguments = (q, one_hot, one_hot, scores.view(1, 1, 1, time), 1, top_k, "reference")
    if gate is None:
        weights = sas.sparse_attention(*arguments).flatten()
    else:
        weights = sas.ablated_attention(*arguments, gate=gate, scope=scope).flatten()

    output = weights @ values + 0 * scores.sum()  # the second term lets autograd answer 0 where there is no path
    (gradient,) = torch.autograd.grad(output, scores)
    return Outcome(weights.detach(), gradient[:-1].round(decimals=12) + 0)


def by_block(values: Sequence[float] | Tensor, with_own: bool = False) -> dict[str, float]:
    """The values under their blocks' numbers. `with_own` says that the last is the query's own block."""
    names = [str(block) for block in range(1, len(values) + 1)]
    if with_own:
        names[-1] = "own"
    return {name: float(value) for name, value in zip(names, values, strict=True)}


def direction(gradient: Tensor) -> str:
    return "raise" if gradient > 0 else "lower"


def has_blown_up(gradient: Tensor) -> bool:
    return bool(gradient[-1].abs() >= 10)


def finding(gradient: Tensor, with_softmax: Tensor, ignores_value: bool) -> str:
    if not gradient.any():
        return "No score gets any gradient, so the selector cannot learn"
    disagreement = (-gradient * with_softmax).clamp(min=0)
    if disagreement.any() and not has_blown_up(gradient):
        block = int(disagreement.argmax())
        return (
            f"With this gate, training would {direction(gradient[block])} block {block + 1}'s score. "
            f"With SAS's gate it would {direction(with_softmax[block])} it"
        )
    if gradient[-1] == 0:
        return "Block 4's score gets no gradient"
    reason = ", whatever its value is" if ignores_value else ""
    size = f"{gradient[-1]:+,.0f}" if has_blown_up(gradient) else f"{gradient[-1]:+.2g}"
    return f"Training would {direction(gradient[-1])} block 4's score: its gradient is {size}{reason}"


def gradient_figure(gate: Gate, scope: str, top_k: int, value: float, logit: float) -> go.Figure:
    """Block 4 has the lowest score. `value` is its value, and `logit` is its q·k."""
    blocks = Blocks(SCORES, (*FIRST_LOGITS, logit), (*FIRST_VALUES, value))
    weights, gradient = one_query(blocks, top_k, gate, scope)
    with_softmax = one_query(blocks, top_k, "softmax", scope).gradient
    with_other_value = one_query(blocks._replace(values=(*FIRST_VALUES, value + 1)), top_k, gate, scope).gradient
    name = YOUR_GATE if callable(gate) else THIS_GATE
    gradients = {name: by_block(gradient)}
    if gate not in (None, "softmax"):
        gradients[SOFTMAX_GATE] = by_block(with_softmax)

    across = axis("block")
    charts = [
        Chart("Given", {}, x=theme.HIDDEN, y=theme.HIDDEN, width=0.7),
        Chart("Forward: the weights", {"weight": by_block(weights, with_own=True)}, x=across, digits=".2~f"),
        Chart(
            "Backward: ∂output/∂score",
            gradients,
            x=across,
            digits=".0f" if has_blown_up(gradient) else ".3~f",
            width=1.7,
        ),
    ]
    how = "one query, and one token in each block. The output is Σ weight × value, and the aim is a larger output."
    return side_by_side(
        charts,
        finding(gradient, with_softmax, bool(gradient[-1] == with_other_value[-1])),
        theme.schematic(how),
        colours={"weight": theme.BLUE, name: theme.TEAL, SOFTMAX_GATE: theme.LIGHT},
        margin={"l": 20, "t": 92, "b": 70},
        bargap=0.12,
        bargroupgap=0.14,
        annotations=given_table(blocks),
    )


def given_table(blocks: Blocks) -> list[theme.Part]:
    columns = {
        "block": [*by_block(blocks.scores), "own"],
        "score": [*(f"{score:g}" for score in blocks.scores), "none"],
        "q·k": [f"{logit:g}" for logit in (*blocks.logits, 0)],
        "value": [f"{value:g}" for value in (*blocks.values, 0)],
    }
    return [
        theme.label("<br><br>".join([f"<b>{heading}</b>", *cells]), 0.02 + 0.047 * number, 0.95, xanchor="center")
        | {"yanchor": "top"}
        for number, (heading, cells) in enumerate(columns.items())
    ]
