"""A model at work on the copying task: what it reads, what it answers, and how it learned."""

from collections.abc import Sequence

import plotly.graph_objects as go
from torch import Tensor

from teachkit.plots import theme
from teachkit.plots.theme import FRAME, PERCENT, Panel, Part, axis, stroke
from teachkit.sab import Copying, Run

History = Sequence[dict[str, float]]
SHADED: Part = {"colorscale": theme.SHADES, "zmin": 0, "zmax": 1, "showscale": False}


def curve(panel: Panel, history: History, key: str, name: str, line: Part, **options: object) -> Part:
    x, y = [row["step"] for row in history], [row[key] for row in history]
    return panel.trace("scatter", mode="lines", name=name, x=x, y=y, line=line, **options)


def answer_columns(panel: Panel, wanted: list[int], said: list[int], steps: list[int]) -> list[Part]:
    verdicts = [f"{b} ✓" if a == b else f"<b>{b} ✗</b>" for a, b in zip(wanted, said, strict=True)]
    ink = {"color": [theme.TEAL if a == b else theme.ORANGE for a, b in zip(wanted, said, strict=True)]}
    column = {"mode": "text", "y": steps, "showlegend": False, "hoverinfo": "skip"}
    return [
        panel.trace("scatter", name="target", x=[0] * len(steps), text=list(map(str, wanted)), **column),
        panel.trace("scatter", name="prediction", x=[1] * len(steps), text=verdicts, textfont=ink, **column),
    ]


def attention_figure(run: Run, target: Tensor, k_att: int, history: History, step: int, stamp: str) -> go.Figure:
    """The first sequence of a run, beside the learning curve with training step `step` marked."""
    attention, symbols = run.attention[0], Copying.SYMBOLS
    (time, memories), early = attention.shape, Copying.EARLY // k_att
    wanted, said = target[0, -symbols:].tolist(), run.outputs[0, -symbols:].argmax(-1).tolist()
    right, share = sum(a == b for a, b in zip(wanted, said, strict=True)), attention[-symbols:, :early].sum() / symbols
    stored_at, answering = [k_att * (m + 1) for m in range(memories)], list(range(time - symbols + 1, time + 1))
    near = min(max(early + 2, 4), memories)
    corner = attention[-symbols:, :near].tolist()

    whole, zoom = Panel(1, (0, 0.43), (0, 1)), Panel(2, (0.53, 0.84), (0.5, 1))
    learning, answers = Panel(3, (0.53, 1), (0, 0.3)), Panel(4, (0.86, 1), (0.5, 1))
    heat = SHADED | {"hovertemplate": "step %{y} reads step %{x}: %{z:.2f}<extra></extra>"}
    numbers: Part = {"texttemplate": "%{text}", "textfont": {"size": 10}, "xgap": 1, "ygap": 1}
    numbers["text"] = [[f"{w:.2f}".lstrip("0") if w >= 0.005 else "" for w in row] for row in corner]
    traces = [
        whole.trace("heatmap", name="attention", x=stored_at, y0=1, dy=1, z=attention.numpy(), **heat),
        zoom.trace("heatmap", name="recall", x=stored_at[:near], y=answering, z=corner, **heat, **numbers),
        curve(learning, history, "accuracy", "validation accuracy", stroke(theme.BLUE, 2.5)),
        curve(learning, history, "early_share", "attention on steps 1-12", {"color": theme.ORANGE, "dash": "dot"}),
        *answer_columns(answers, wanted, said, answering),
    ]

    source, rows = axis("step that was stored", **FRAME), {"range": [time + 0.5, time - symbols + 0.5]}
    layout = whole.axes(source | {"range": [0, time + 1]}, axis("step that reads", range=[time + 0.5, 0.5], **FRAME))
    layout |= zoom.axes(source | theme.ticks(stored_at[:near]), FRAME | rows | theme.ticks(answering))
    layout |= answers.axes({"visible": False, "range": [-0.5, 1.5]}, {"visible": False, **rows})
    layout |= learning.axes(axis("training step", rangemode="tozero"), PERCENT)
    layout["legend"] = {"orientation": "h", "x": 0.53, "y": 0.3, "yanchor": "bottom"}
    box = theme.shape("rect", (0, k_att * (near + 0.5)), (time - symbols + 0.5, time + 0.5), stroke(theme.ORANGE, 1.5))
    now = theme.shape("line", (step, step), (0, 1), stroke(theme.GOLD, 3), xref=learning.x, yref=f"{learning.y} domain")
    notes = [whole.heading("Every step: darker is more attention"), zoom.heading("The boxed corner: the ten answers")]
    for x, text in enumerate(["target", "said"]):
        notes.append(theme.label(text, x, 1, xref=answers.x, yanchor="bottom", yshift=4))
    title = f"After {step:,} training steps: {right} of 10 right, with {share:.0%} of the attention on steps 1-12"
    return theme.figure(traces, title, stamp, 590, margin={"t": 80}, shapes=[box, now], annotations=notes, **layout)


def snapshots_figure(maps: dict[int, Tensor], k_att: int, stamp: str) -> go.Figure:
    """Attention [answers, memories] after each number of training steps. Squares stay vectors, unlike a heatmap."""
    traces, notes, pitch = [], [], 1 / (len(maps) - 0.36)
    layout: dict[str, Part] = {}
    square = {"symbol": "square", "size": 4.2, "colorscale": theme.SHADES, "cmin": 0, "cmax": 0.6, "opacity": 1}
    for n, (step, attention) in enumerate(maps.items()):
        top, last, (answers, memories) = 1 - n * pitch, n == len(maps) - 1, attention.shape
        panel, (row, m) = Panel(n + 1, (0, 1), (max(0, top - 0.64 * pitch), top)), (attention > 0.005).nonzero().T
        x, y, marker = (k_att * (m + 1)).tolist(), (row + 1).tolist(), square | {"color": attention[row, m].tolist()}
        traces.append(panel.trace("scatter", mode="markers", x=x, y=y, marker=marker, showlegend=False))
        across = axis("step that was stored" if last else "", range=[-1, k_att * memories + 1], showticklabels=last)
        down = axis("answer" if n == 1 else "", range=[answers + 1, 0], tickvals=[1, answers])
        layout |= panel.axes(FRAME | across, FRAME | down)
        notes.append(panel.heading(f"<b>{'abcdef'[n]}</b>  after {step:,} training steps") | {"yshift": -1})
    return theme.figure(traces, "Attention moves to the first ten steps", stamp, 520, annotations=notes, **layout)
