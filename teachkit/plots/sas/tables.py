"""A table of the SAS paper as a chart, with ours beside it where we have a run."""

from typing import NamedTuple

import plotly.graph_objects as go

from teachkit.experiments import records
from teachkit.experiments.records import Load
from teachkit.experiments.sas import methods, runs
from teachkit.papers import Table, sas
from teachkit.plots import theme
from teachkit.plots.charts import Chart, Source, from_source, side_by_side, stamp_of
from teachkit.plots.sas import ablations
from teachkit.plots.sas.looks import COLOURS_BY_NAME
from teachkit.plots.theme import axis


class Comparison(NamedTuple):
    """A table, and the two rows that its title compares."""

    table: Table
    topic: str
    first: str = "SAS"
    second: str = "distillation"


COMPARISONS = {
    "gpqa": Comparison(sas.GPQA, "GPQA at a tight budget"),
    "math": Comparison(sas.MATH, "Reasoning at larger budgets"),
    "longbench": Comparison(sas.LONGBENCH, "LongBench", "SAS, 2048", "distillation, 2048"),
    "bfcl": Comparison(sas.BFCL, "BFCL", "SAS, 2048", "distillation, 2048"),
    "joint": Comparison(sas.JOINT, "Joint training", "SAS", "base"),
    "ruler": Comparison(sas.RULER, "Long-range retrieval", "SAS", "dense"),
    "scope": Comparison(sas.SCOPE, "After full training", "sparse scope", "full scope"),
}
TABLES = {"ablations": sas.ABLATIONS} | {name: each.table for name, each in COMPARISONS.items()}
COLOURS = COLOURS_BY_NAME | {
    "base": theme.GREY,
    "HiLS": theme.SKY,
    "512-token window": theme.PINK,
    "distillation, 2048": theme.GOLD,
    "SAS, 2048": theme.TEAL,
    "distillation, 4096": theme.ORANGE,
    "SAS, 4096": theme.BLUE,
}


def table_figure(name: str, load: Load = records.load) -> go.Figure:
    if name == "ablations":
        return ablations_figure(runs.load("sas-ablations", load))
    table = TABLES[name]
    chart = Chart(f"<b>Reported:</b> {table.unit}", table.rows, "bar", digits=".4~g", reported=True)
    stamp = theme.reported(f"{table.source}. We have no run.")
    return side_by_side([chart], finding(COMPARISONS[name]), stamp, colours=COLOURS)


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


def ablations_figure(record: runs.GateRecord, source: Source = "both") -> go.Figure:
    tested = runs.losses(record)
    accuracy = {methods.LABELS[records.slug(name)]: row["GPQA"] for name, row in sas.ABLATIONS.rows.items()}
    above_dense = {methods.LABELS[key]: each.loss - tested[methods.DENSE].loss for key, each in tested.items()}
    gpqa = axis("GPQA accuracy (%)")
    reported = Chart("<b>Reported:</b> higher is better", {"": accuracy}, "row", gpqa, digits=".1f", reported=True)
    nats = axis("loss above dense (nats)")
    measured = Chart("<b>Measured:</b> lower is better", {"": above_dense}, "row", nats, digits=".2f")
    charts = from_source(source, [reported], [measured])
    stamp = stamp_of(source, theme.reported(sas.ABLATIONS.source), theme.measured(ablations.setting(record)))
    title = "Each way to train the selector, judged with hard Top-K"
    return side_by_side(charts, title, stamp, margin={"l": 180, "t": 65})
