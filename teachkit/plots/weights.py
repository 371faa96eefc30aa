"""From scores to weights: SAB's threshold, and SAS's gates."""

from collections.abc import Sequence
from functools import partial

import plotly.graph_objects as go
import torch
from torch import Tensor
from torch.autograd.functional import jacobian

from teachkit import sab, sas
from teachkit.plots import theme
from teachkit.plots.gradients import HARD, one_query
from teachkit.plots.theme import OUTSIDE, Panel, Part, axis, stroke
from teachkit.sab.weights import threshold

COLOURS = (theme.TEAL, theme.GOLD, theme.LIGHT)


def bars(panel: Panel, name: str, x: Sequence[object], y: Tensor, colour: str, **options: object) -> Part:
    text = [f"{value:.2f}".replace("0.", ".").replace(".00", "") or "0" for value in y.tolist()]
    style = OUTSIDE | {"marker": {"color": colour}, "text": text}
    return panel.trace("bar", name=name, x=list(x), y=y.tolist(), constraintext="none", **style, **options)


def jacobian_map(panel: Panel, name: str, slopes: Tensor) -> Part:
    places, rows = list(range(1, len(slopes) + 1)), (slopes.round(decimals=9) + 0).tolist()
    look: Part = {"colorscale": theme.SIGNED, "zmin": -0.5, "zmax": 0.5, "showscale": False, "xgap": 1, "ygap": 1}
    look |= {"texttemplate": "%{text}", "textfont": {"size": 12 if len(rows) < 6 else 11}}
    look["text"] = [[f"{value:.3f}" if value else "0" for value in row] for row in rows]
    look["hovertemplate"] = "∂α%{y} / ∂a%{x} = %{z:.4f}<extra></extra>"
    return panel.trace("heatmap", name=f"Jacobian of {name}", x=places, y=places, z=rows, **look)


def threshold_finding(scores: Tensor, weights: Tensor, k_top: int) -> str:
    read = int(weights.count_nonzero())
    if read == 0:
        return "No score stands above the threshold, so nothing is read"
    if read == 1:
        return "One memory is read: its weight is the constant 1, so no score gets gradient"
    if len(scores) <= k_top:
        return f"Too few memories: the lowest score is the threshold, and {read} of {len(scores)} are read"
    if read < k_top:
        return f"A tie at the threshold: {read} memories are read, not {k_top}"
    return f"{read} memories are read, and one more gets gradient by setting the threshold"


def threshold_figure(scores: Sequence[float], k_top: int) -> go.Figure:
    """Scores and τ; the weights of three normalizations; and the Jacobian of each, from autograd."""
    a, memories = torch.tensor(scores, dtype=torch.float64), list(range(1, len(scores) + 1))
    methods = {
        "SAB's threshold": partial(sab.threshold_weights, k_top=k_top),
        "top-k softmax": partial(sab.top_k_softmax, k_top=k_top),
        "softmax": partial(torch.softmax, dim=-1),
    }
    tau = float(threshold(a, k_top).values)
    left, right = Panel(1, (0, 0.3), (0.6, 1)), Panel(2, (0.38, 1), (0.6, 1))
    quiet = {"showlegend": False, "x": memories}
    stems = {"marker": {"color": [theme.TEAL if score > tau else theme.PALE for score in scores]}, "width": 0.45}
    dots = {"mode": "markers", "marker": {"size": 11, "color": theme.BLUE}}
    traces = [
        left.trace("bar", name="excess", y=(a - tau).tolist(), base=tau, hoverinfo="skip", **stems, **quiet),
        left.trace("scatter", name="score", y=list(scores), **dots, **quiet),
    ]
    across = axis("memory", range=[0.4, len(scores) + 0.6], **theme.ticks(memories))
    layout = left.axes(across, axis("score a", range=[min(-1, *scores) - 0.5, max(5, *scores) + 0.5]))
    layout |= right.axes(across, axis("weight α", range=[0, 1.12]))
    notes = [left.heading(f"Scores, and the threshold <b>τ = {tau:g}</b>"), right.heading("Weights")]

    frame = {"showgrid": False, "showline": True, "mirror": True, **theme.ticks(memories)}
    for i, (name, method) in enumerate(methods.items()):
        panel = Panel(3 + i, (0.36 * i, 0.36 * i + 0.28), (0, 0.38))
        traces += [bars(right, name, memories, method(a), COLOURS[i]), jacobian_map(panel, name, jacobian(method, a))]
        layout |= panel.axes(axis("score", **frame), axis("weight", autorange="reversed", **frame))
        notes.append(panel.heading(f"∂α/∂a of {name}"))

    line = theme.shape("line", (0, 1), (tau, tau), stroke(theme.ORANGE, 2, dash="dash"), xref="x domain")
    title = threshold_finding(a, sab.threshold_weights(a, k_top), k_top)
    stamp = theme.schematic("scores that you chose, through the package's own functions. Jacobians are from autograd.")
    return theme.figure(traces, title, stamp, 620, shapes=[line], annotations=notes, **layout)


def gate_attention(scores: Sequence[float], top_k: int) -> dict[str, Tensor]:
    """Attention over the history blocks and then the query's own, when a block is one token and all q·k are equal."""
    gates = {
        "softmax gates (SAS in training)": "softmax",
        "raw scores as the bias": "raw",
        "no gates (inference)": HARD,
    }
    return {name: one_query(scores, [0] * len(scores), top_k, gate, "sparse")[0] for name, gate in gates.items()}


def gate_figure(scores: Sequence[float], top_k: int) -> go.Figure:
    """The same scores through SAB's threshold and through SAS's gates."""
    s, blocks = torch.tensor(scores, dtype=torch.float64), [str(block) for block in range(1, len(scores) + 1)]
    attention = gate_attention(scores, top_k)
    gated, raw, _ = (float(each[-1]) for each in attention.values())
    left, middle, right = Panel(1, (0, 0.2), (0, 1)), Panel(2, (0.25, 0.45), (0, 1)), Panel(3, (0.5, 1), (0, 1))
    traces = [
        bars(left, "SAB's weights", blocks, sab.threshold_weights(s, top_k), theme.BLUE, showlegend=False),
        bars(middle, "gates", blocks, sas.log_gates(s).exp(), theme.TEAL, showlegend=False),
        *(
            bars(right, name, [*blocks, "own"], attention[name], colour)
            for name, colour in zip(attention, COLOURS, strict=True)
        ),
    ]
    share: Part = {"range": [0, 1.1]}
    layout: dict[str, Part] = {}
    for panel, title in ((left, "memory"), (middle, "history block"), (right, "block")):
        y = axis("weight", **share) if panel is left else share
        layout |= panel.axes(axis(title, type="category"), y)
    return theme.figure(
        traces,
        f"With softmax gates the query's own block keeps {gated:.0%} of the attention; with raw scores, {raw:.0%}",
        theme.schematic("scores that you chose; one token in each block, and all attention logits equal."),
        height=400,
        annotations=[left.heading("SAB: weights α"), middle.heading("SAS: gates g"), right.heading("SAS: attention")],
        **layout,
    )
