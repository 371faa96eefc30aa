"""From scores to read weights: SAB's threshold, beside two kinds of softmax."""

from collections.abc import Callable, Sequence
from functools import partial

import plotly.graph_objects as go
import torch
from torch import Tensor
from torch.autograd.functional import jacobian

from teachkit import sab
from teachkit.plots import theme
from teachkit.plots.theme import FRAME, OUTSIDE, Panel, Part, axis, stroke
from teachkit.sab.weights import threshold

THRESHOLD = "SAB's threshold"
RULES: dict[str, Callable[..., Tensor]] = {
    THRESHOLD: sab.threshold_weights,
    "top-k softmax": sab.top_k_softmax,
    "softmax": lambda scores, k_top: scores.softmax(-1),
}
COLOURS = dict(zip(RULES, (theme.TEAL, theme.GOLD, theme.LIGHT), strict=True))
ROOMY = 4  # the most memories for which every bar has room for its number


def slopes_of(rule: str, scores: Tensor, k_top: int) -> Tensor:
    """∂weight/∂score as [weights, scores], without rounding error where it is 0."""
    return jacobian(partial(RULES[rule], k_top=k_top), scores).round(decimals=9) + 0


def score_traces(panel: Panel, scores: list[float], tau: float) -> list[Part]:
    """Each score as a dot, on a stem that starts at the threshold."""
    common = {"x": list(range(1, len(scores) + 1)), "showlegend": False}
    stems = {"marker": {"color": [theme.TEAL if score > tau else theme.PALE for score in scores]}, "width": 0.45}
    dots = {"mode": "markers", "marker": {"size": 11, "color": theme.BLUE}}
    hover = "memory %{x}: score %{y}<extra></extra>"
    excess = [score - tau for score in scores]
    return [
        panel.trace("bar", name="excess", y=excess, base=tau, hoverinfo="skip", **stems, **common),
        panel.trace("scatter", name="score", y=scores, hovertemplate=hover, **dots, **common),
    ]


def weight_bars(panel: Panel, rule: str, weights: list[float], labelled: bool) -> Part:
    texts = [f"{weight:.2f}".removeprefix("0").removesuffix(".00") or "0" for weight in weights]
    return panel.trace(
        "bar",
        name=rule,
        x=list(range(1, len(weights) + 1)),
        y=weights,
        text=texts if labelled else None,
        textfont={"size": 11},
        constraintext="none",
        marker={"color": COLOURS[rule]},
        hovertemplate=f"{rule}, memory %{{x}}: weight %{{y:.3f}}<extra></extra>",
        **OUTSIDE,
    )


def slope_table(panel: Panel, rule: str, slopes: Tensor) -> Part:
    places = list(range(1, len(slopes) + 1))
    digits = 3 if len(slopes) <= ROOMY else 2
    limit = max(0.5, float(slopes.abs().max()))
    return panel.trace(
        "heatmap",
        name=f"Jacobian of {rule}",
        x=places,
        y=places,
        z=slopes.tolist(),
        text=[[f"{slope:.{digits}f}" if slope else "0" for slope in row] for row in slopes.tolist()],
        texttemplate="%{text}",
        textfont={"size": 12},
        hovertemplate="the gradient of weight %{y} with respect to score %{x}: %{z:.4f}<extra></extra>",
        colorscale=theme.SIGNED,
        zmin=-limit,
        zmax=limit,
        showscale=False,
        xgap=1,
        ygap=1,
    )


def finding(rule: str, scores: Tensor, k_top: int) -> str:
    """What the rule reads, and which scores it trains."""
    weights = RULES[rule](scores, k_top)
    trained = slopes_of(rule, scores, k_top).any(0)
    read = int(weights.count_nonzero())
    if read == 0:
        return "No score stands above the threshold, so nothing is read"
    if read == 1:
        return "One memory is read: its weight is always 1, so no score gets gradient"
    counts = f"{read} of {len(scores)} memories are read, and {int(trained.sum())} scores get gradient"
    if rule != THRESHOLD:
        return f"With {rule}, {counts}"
    if len(scores) <= k_top:
        return f"The lowest score is the threshold: {counts}"
    if read < k_top:
        return f"Scores tie at the threshold: {counts}"
    if not trained[weights == 0].any():
        return f"{counts}. With equal weights, moving the threshold changes nothing"
    return f"{counts}: theirs, and the one that sets the threshold"


def threshold_figure(scores: Sequence[float], k_top: int, rule: str = THRESHOLD) -> go.Figure:
    """The scores and τ, the weights under each rule, and one rule's gradients from autograd."""
    values = torch.tensor(scores, dtype=torch.float64)
    memories = list(range(1, len(scores) + 1))
    tau = float(threshold(values, k_top).values)
    left = Panel(1, (0, 0.2))
    middle = Panel(2, (0.27, 0.64))
    right = Panel(3, (0.7, 1))

    traces = score_traces(left, list(scores), tau)
    for name, weigh in RULES.items():
        labelled = name == rule or len(scores) <= ROOMY
        traces.append(weight_bars(middle, name, weigh(values, k_top).tolist(), labelled))
    traces.append(slope_table(right, rule, slopes_of(rule, values, k_top)))

    across = axis("memory", range=[0.5, len(scores) + 0.5], **theme.ticks(memories))
    grid = FRAME | theme.ticks(memories)
    return theme.figure(
        traces,
        finding(rule, values, k_top),
        theme.schematic("the scores that you chose. The gradients are from autograd."),
        height=420,
        margin={"t": 92, "b": 70},
        bargap=0.1,
        shapes=[theme.shape("line", (0, 1), (tau, tau), stroke(theme.ORANGE, 2, dash="dash"), xref="x domain")],
        annotations=[
            left.heading(f"Scores, and threshold <b>τ = {tau:g}</b>"),
            middle.heading("Weights"),
            right.heading(f"∂weight/∂score for {rule}"),
        ],
        **left.axes(across, axis("score", range=[min(-1, *scores) - 0.5, max(5, *scores) + 0.5])),
        **middle.axes(across, axis("weight", range=[0, 1.12])),
        **right.axes(axis("score", **grid), axis("weight", autorange="reversed", **grid)),
    )
