"""How copy-100 copies: what its answers become when one part of its state comes from another sequence."""

import plotly.graph_objects as go

from teachkit.experiments.records import Record
from teachkit.experiments.sab.mechanism import ANSWERS, PARTS, Mechanism, Swap
from teachkit.plots import theme
from teachkit.plots.theme import BARE, FRAME, Panel, Part, axis, stroke

ROW_TITLES = {
    "memory": "memory that is swapped",
    "read": "answer whose read is swapped",
    "h": "answer before which h is swapped",
    "c": "answer before which c is swapped",
}


def swap_figure(record: Record[Mechanism], part: str, number: int) -> go.Figure:
    """One swap on one sequence, beside every swap of that part on all the sequences."""
    swaps = record.values.of(part)
    swap = swaps[number - 1]
    left = Panel(1, (0, 0.47), (0.25, 1))
    right = Panel(2, (0.58, 1))
    heat = right.trace(
        "heatmap",
        name="share",
        x=list(ANSWERS),
        y=[each.number for each in swaps],
        z=[each.donor for each in swaps],
        text=[[f"{100 * share:.0f}" if share >= 0.005 else "" for share in each.donor] for each in swaps],
        texttemplate="%{text}",
        textfont={"size": 10},
        hovertemplate="answer %{x} becomes the donor's in %{z:.1%} of sequences<extra></extra>",
        colorscale=theme.SHADES,
        zmin=0,
        zmax=1,
        showscale=False,
        xgap=1,
        ygap=1,
    )
    chosen = theme.shape(
        "rect", (0.5, 10.5), (number - 0.5, number + 0.5), stroke(theme.ORANGE, 2), xref=right.x, yref=right.y
    )
    answers = axis("answer", dtick=1, range=[0.5, 10.5])
    rows = theme.ticks(range(3), ["its own symbols", "the donor's symbols", "what it answers"])
    layout = left.axes(BARE | answers, BARE | rows | {"range": [2.6, -0.6]})
    layout |= right.axes(FRAME | answers, axis(ROW_TITLES[part], dtick=1, range=[10.5, 0.5], **FRAME))
    notes = [left.heading("One sequence"), right.heading("Sequences that give the donor's symbol (%)")]
    how = "{model} at delay {delay}, {sequences} sequences. ".format(**record.settings)
    how += "The donor is a second sequence, with a different symbol at every place."
    return theme.figure(
        [*example_rows(left, record.values, swap), heat],
        finding(swap),
        theme.measured(how),
        420,
        shapes=[chosen],
        annotations=notes,
        margin={"t": 72, "l": 140},
        showlegend=False,
        **layout,
    )


def example_rows(panel: Panel, mechanism: Mechanism, swap: Swap) -> list[Part]:
    """Three rows of ten symbols. An answer has the colour of the sequence that it agrees with."""

    def row(name: str, height: int, symbols: list[int]) -> Part:
        colours = [
            {own: theme.BLUE, donor: theme.ORANGE}.get(symbol, theme.GREY)
            for symbol, own, donor in zip(symbols, mechanism.symbols, mechanism.donor_symbols, strict=True)
        ]
        return panel.trace(
            "scatter",
            name=name,
            x=list(ANSWERS),
            y=[height] * len(symbols),
            mode="markers+text",
            text=[str(symbol) for symbol in symbols],
            textfont={"color": "white", "size": 15},
            marker={"symbol": "square", "size": 26, "color": colours},
            hoverinfo="skip",
        )

    return [row("own", 0, mechanism.symbols), row("donor", 1, mechanism.donor_symbols), row("said", 2, swap.example)]


def finding(swap: Swap) -> str:
    changed = [str(answer) for answer, share in zip(ANSWERS, swap.donor, strict=True) if share > 0.5]
    swapped = f"Swapping {PARTS[swap.part].format(swap.number)}"
    if not changed:
        return f"{swapped} leaves every answer right in at least {min(swap.own):.0%} of sequences"
    return f"{swapped} turns {'answer' if len(changed) == 1 else 'answers'} {' and '.join(changed)} into the donor's"
