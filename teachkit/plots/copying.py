"""A model at work on the copying task: what it reads, what it answers, and how it learned."""

from collections.abc import Sequence
from statistics import mean

import plotly.graph_objects as go
from torch import Tensor

from teachkit.experiments.records import Record
from teachkit.plots import theme
from teachkit.plots.theme import Panel, Part
from teachkit.sab import Copying, Run

History = Sequence[dict[str, float]]
PERCENT = {"range": [-0.03, 1.05], "tickformat": ".0%"}


def curve(panel: Panel, history: History, key: str, name: str, line: Part, **options: object) -> Part:
    x, y = [row["step"] for row in history], [row[key] for row in history]
    return panel.trace("scatter", mode="lines", name=name, x=x, y=y, line=line, **options)


def attention_figure(run: Run, target: Tensor, k_att: int, history: History, step: int, stamp: str) -> go.Figure:
    """The first sequence of a run, beside the learning curve with training step `step` marked."""
    attention, symbols = run.attention[0], Copying.SYMBOLS
    (time, memories), early = attention.shape, 12 // k_att
    wanted, said = target[0, -symbols:].tolist(), run.outputs[0, -symbols:].argmax(-1).tolist()
    right, share = sum(a == b for a, b in zip(wanted, said, strict=True)), attention[-symbols:, :early].sum() / symbols
    stored_at, answering = [k_att * (m + 1) for m in range(memories)], list(range(time - symbols + 1, time + 1))

    whole, zoom, learning = Panel(1, (0, 0.43), (0, 1)), Panel(2, (0.53, 0.84), (0.5, 1)), Panel(3, (0.53, 1), (0, 0.3))
    heat = {"colorscale": theme.SHADES, "zmin": 0, "zmax": 1, "showscale": False}
    heat["hovertemplate"] = "step %{y} reads step %{x}: %{z:.2f}<extra></extra>"
    near = min(max(early + 2, 4), memories)
    traces = [
        whole.trace("heatmap", name="attention", x=stored_at, y0=1, dy=1, z=attention.numpy(), **heat),
        zoom.trace(
            "heatmap", name="recall", x=stored_at[:near], y=answering, z=attention[-symbols:, :near].tolist(), **heat
        )
        | {"xgap": 1, "ygap": 1, "texttemplate": "%{text}", "textfont": {"size": 10}}
        | {
            "text": [
                [f"{w:.2f}"[w < 0.995 :] if w >= 0.005 else "" for w in row]
                for row in attention[-symbols:, :near].tolist()
            ]
        },
        curve(learning, history, "accuracy", "validation accuracy", {"color": theme.BLUE, "width": 2.5}),
        curve(learning, history, "early_share", "attention on steps 1-12", {"color": theme.ORANGE, "dash": "dot"}),
    ]
    answers = Panel(4, (0.86, 1), (0.5, 1))
    verdicts = [f"{b} ✓" if a == b else f"<b>{b} ✗</b>" for a, b in zip(wanted, said, strict=True)]
    colours = [theme.TEAL if a == b else theme.ORANGE for a, b in zip(wanted, said, strict=True)]
    column = {"mode": "text", "y": answering, "showlegend": False, "hoverinfo": "skip"}
    traces += [
        answers.trace("scatter", name="target", x=[0] * symbols, text=list(map(str, wanted)), **column),
        answers.trace(
            "scatter", name="prediction", x=[1] * symbols, text=verdicts, textfont={"color": colours}, **column
        ),
    ]

    frame, source = (
        {"showgrid": False, "zeroline": False, "showline": True, "mirror": True},
        {"text": "step that was stored"},
    )
    rows = {"range": [time + 0.5, time - symbols + 0.5]}
    layout = whole.axes(
        frame | {"title": source, "range": [0, time + 1]},
        frame | {"title": {"text": "step that reads"}, "range": [time + 0.5, 0.5]},
    )
    layout |= zoom.axes(
        frame | {"title": source, **theme.ticks(stored_at[:near])}, frame | rows | theme.ticks(answering)
    )
    layout |= answers.axes({"visible": False, "range": [-0.5, 1.5]}, {"visible": False, **rows})
    layout |= learning.axes({"title": {"text": "training step"}, "rangemode": "tozero"}, PERCENT)
    box = {"type": "rect", "x0": 0, "x1": k_att * (near + 0.5), "y0": time - symbols + 0.5, "y1": time + 0.5}
    now = {"type": "line", "xref": learning.x, "yref": f"{learning.y} domain", "x0": step, "x1": step, "y0": 0, "y1": 1}
    notes = [whole.heading("Every step: darker is more attention"), zoom.heading("The boxed corner: the ten answers")]
    notes += [
        theme.label(text, x, 1, xref=answers.x, yanchor="bottom", yshift=4) for x, text in enumerate(["target", "said"])
    ]
    return theme.figure(
        traces,
        f"After {step:,} training steps: {right} of 10 right, with {share:.0%} of the attention on steps 1-12",
        stamp,
        height=590,
        margin={"t": 80},
        shapes=[
            box | {"line": {"color": theme.ORANGE, "width": 1.5}},
            now | {"line": {"color": theme.GOLD, "width": 3}},
        ],
        annotations=notes,
        legend={"orientation": "h", "x": 0.53, "y": 0.3, "yanchor": "bottom"},
        **layout,
    )


def sweep_figure(record: Record, k_top: int, k_att: int, k_trunc: int) -> go.Figure:
    """Every seed's learning curve at one setting, beside the mean test accuracy of its neighbours."""
    runs = record["values"]

    def at(*budgets: int) -> list[Record]:
        return [run for run in runs if tuple(run["recipe"][name] for name in ("k_top", "k_att", "k_trunc")) == budgets]

    tops, truncs = (sorted({run["recipe"][name] for run in runs}) for name in ("k_top", "k_trunc"))
    grid = [[mean(run["test"]["accuracy"] for run in at(top, k_att, trunc)) for top in tops] for trunc in truncs]
    left, right, chosen = Panel(1, (0, 0.52), (0, 1)), Panel(2, (0.63, 1), (0, 1)), at(k_top, k_att, k_trunc)
    traces = [
        curve(left, run["history"], "accuracy", f"seed {run['recipe']['seed']}", {"color": colour, "width": 2.5})
        for run, colour in zip(chosen, (theme.BLUE, theme.GOLD, theme.SKY), strict=True)
    ]
    traces.append(
        right.trace(
            "heatmap", name="mean", z=grid, colorscale=theme.SHADES, zmin=0, zmax=1, showscale=False, xgap=2, ygap=2
        )
        | {"texttemplate": "%{z:.0%}", "hovertemplate": "%{z:.1%}<extra></extra>"}
    )
    recipe, x, y = chosen[0]["recipe"], tops.index(k_top), truncs.index(k_trunc)
    box = {"type": "rect", "xref": right.x, "yref": right.y, "x0": x - 0.5, "x1": x + 0.5, "y0": y - 0.5, "y1": y + 0.5}
    scores = ", ".join(f"{run['test']['accuracy']:.0%}" for run in chosen)
    how = f"copying at delay {recipe['length']}, {recipe['hidden_size']} units, {record['hardware']}."
    bare = {"showgrid": False, "zeroline": False}
    return theme.figure(
        traces,
        f"With k_top {k_top}, k_att {k_att} and k_trunc {k_trunc}, the seeds reach {scores}",
        theme.measured(f"{how} A curve ends when validation passes {recipe['stop_at']:.1%}."),
        height=420,
        shapes=[box | {"line": {"color": theme.ORANGE, "width": 4}}],
        annotations=[
            left.heading("Validation accuracy"),
            right.heading(f"Mean test accuracy at k_att {k_att}"),
        ],
        **left.axes({"title": {"text": "training step"}, "range": [0, recipe["steps"]]}, PERCENT),
        **right.axes(
            bare | {"title": {"text": "k_top"}, **theme.ticks(range(len(tops)), tops)},
            bare | {"title": {"text": "k_trunc"}, **theme.ticks(range(len(truncs)), truncs)},
        ),
    )
