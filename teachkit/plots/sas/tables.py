"""The SAS paper's tables as charts, and its ablations beside ours."""

from functools import partial
from typing import NamedTuple

from teachkit import checks
from teachkit.experiments.sas import results
from teachkit.papers import Table, sas
from teachkit.plots import Picture, bars, theme
from teachkit.plots.sas.results import COLOURS, model_name
from teachkit.plots.theme import axis


class Comparison(NamedTuple):
    """A table, and the two rows that its title compares."""

    table: Table
    topic: str
    first: str = "SAS"
    second: str = "distillation"


COMPARISONS = {
    "gpqa": Comparison(sas.GPQA, "Science questions, at a tight budget"),
    "math": Comparison(sas.MATH, "Reasoning at larger budgets"),
    "longbench": Comparison(sas.LONGBENCH, "LongBench", "SAS, 2048", "distillation, 2048"),
    "bfcl": Comparison(sas.BFCL, "BFCL", "SAS, 2048", "distillation, 2048"),
    "joint": Comparison(sas.JOINT, "Joint training", "SAS", "base"),
    "ruler": Comparison(sas.RULER, "Finding facts in a long text", "SAS", "dense"),
    "scope": Comparison(sas.SCOPE, "After full training", "sparse scope", "full scope"),
}
TABLES = {"ablations": sas.ABLATIONS} | {name: each.table for name, each in COMPARISONS.items()}
VARIANTS = {  # a row's name -> its name in the paper's table, and its key in our record
    "SAS": ("sparse scope (SAS)", results.SPARSE_SCOPE),
    "SAS, with full scope": ("softmax gate, full scope", results.FULL_SCOPE),
    "gates of just 0 or 1 (straight-through)": ("straight-through", results.STRAIGHT_THROUGH),
    "gates after attention's softmax (outer)": ("outer gate", results.OUTER),
    "scores added to the logits as they are (raw)": ("raw logits", results.RAW),
    "sigmoid gates": ("sigmoid gate", results.SIGMOID),
}
LOOKS = dict.fromkeys(["SAS", "SAS, with full scope", "sparse scope"], theme.METHOD)


def table_picture(name: str) -> Picture:
    checks.one_of(TABLES, table=name)
    if name == "ablations":
        return reported_ablations()
    table = TABLES[name]
    title = finding(COMPARISONS[name])
    stamp = theme.reported(f"{table.source}. We have no run.")
    colours = {row: COLOURS.get(row.partition(",")[0], LOOKS.get(row, theme.GREY)) for row in table.rows}
    draw = partial(bars, colours=colours, axis=axis(""), digits=".1f", reported=True)
    if len(set(colours.values())) == len(colours):
        count = sum(map(len, table.rows.values()))
        return Picture(title, [draw(table.unit, table.rows, height=max(200, 22 * count))], stamp)
    columns = next(iter(table.rows.values()))  # rows share a colour, so each is named beside its bar
    scale = axis("", range=[0, 1.25 * max(max(row.values()) for row in table.rows.values())])
    charts = [draw(str(each), {row: cells[each] for row, cells in table.rows.items()}, axis=scale) for each in columns]
    return Picture(title, charts, stamp, table.unit)


def finding(comparison: Comparison) -> str:
    rows = comparison.table.rows
    gaps = [score - rows[comparison.second][column] for column, score in rows[comparison.first].items()]
    if min(gaps) > 0:
        where = f"{min(gaps):.1f} to {max(gaps):.1f} points above"
    elif max(gaps) < 0:
        where = f"{-max(gaps):.1f} to {-min(gaps):.1f} points below"
    else:
        where = f"from {-min(gaps):.1f} points below to {max(gaps):.1f} above"
    first, second = (row.partition(",")[0] for row in (comparison.first, comparison.second))
    budget = comparison.first.partition(", ")[2]
    return f"{comparison.topic}{f' at budget {budget}' if budget else ''}: {first} is {where} {second}"


def reported_ablations() -> Picture:
    stated = {name: sas.ABLATIONS.rows[row]["GPQA"] for name, (row, _) in VARIANTS.items()}
    heading = f"The paper: GPQA accuracy (%). Dense gets {sas.ABLATIONS.rows['dense']['GPQA']}."
    paper = bars(heading, stated, LOOKS, axis(""), digits=".1f", reported=True)
    worst = min(stated, key=lambda name: stated[name])
    title = f"Change one thing about the gate, and accuracy can fall to {stated[worst]}%"
    stamp = theme.reported(f"{sas.ABLATIONS.source}. Qwen3-4B, budget 2,048. The grey rows have full scope.")
    return Picture(title, [paper], stamp)


def measured_ablations(record: results.GateRecord) -> Picture:
    """The variants of the paper's Table 1, on our model."""
    tested = results.losses(record)
    dense = tested[results.DENSE].loss
    keys = {name: key for name, (_, key) in VARIANTS.items() if key in tested}
    above_dense = {name: [loss - dense for loss in tested[key].by_seed] for name, key in keys.items()}
    chart = bars(
        "Test loss above dense attention's. Shorter is better.", above_dense, LOOKS, axis("nats"), digits=".2f"
    )
    best = min(keys, key=lambda name: tested[keys[name]].loss)
    how = "{steps} steps of {length:,} tokens. A dot is one seed. Grey rows have full scope.".format(**record.settings)
    title = f"On {model_name(record)}, the best variant is “{best}”"
    return Picture(title, [chart], theme.measured(f"{model_name(record)}, {how}"))
