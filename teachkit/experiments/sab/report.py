"""SAB's scores and records as text."""

from collections.abc import Callable
from typing import NamedTuple

from teachkit.experiments.markdown import markdown
from teachkit.experiments.records import Stored
from teachkit.experiments.sab import results
from teachkit.experiments.sab.results import Result
from teachkit.experiments.sab.studies import STUDIES

REWOUND = "\\* Its gradient kept overflowing, and it went back to its best weights."


class Metric(NamedTuple):
    name: str
    show: Callable[[float], str]


METRICS = {
    "accuracy": Metric("accuracy (%)", lambda value: f"{100 * value:.1f}"),
    "mse": Metric("mean squared error", lambda value: f"{value:.1e}"),
    "bpc": Metric("bits per character", lambda value: f"{value:.3f}"),
}


def scores(values: dict[str, float]) -> str:
    shown = [f"{metric.name} {metric.show(values[key])}" for key, metric in METRICS.items() if key in values]
    return ", ".join(shown) or f"loss {values['loss']:.4g}"


def study(stored: Stored) -> str:
    """A row for each method and length, with every seed in order."""
    record = results.parse(stored)
    metric = results.metric_of(record.values)
    copying = record.values[0].recipe.task == "copying"
    test_lengths = sorted({length for run in record.values for length in run.transfer})
    defined = STUDIES.get(record.name)

    rows = []
    for runs in results.by_method(record.values).values():
        for length in test_lengths or dict.fromkeys(run.recipe.length for run in runs):
            seeds = [run for run in runs if test_lengths or run.recipe.length == length]
            row = {"method": seeds[0].label, "delay" if copying else "length": str(length)}
            row[f"measured: {METRICS[metric].name}, by seed"] = ", ".join(score(run, metric, length) for run in seeds)
            if copying and not test_lengths:
                row["seeds at 99%"] = f"{sum(run.learned for run in seeds)} of {len(seeds)}"
                row["mean updates to 99% (seeds that got there)"] = steps_to_learn(seeds)
            if defined and defined.paper:
                stated = [defined.reported(seeds[0].method, column) for column in (length, seeds[0].recipe.task)]
                row[f"reported: {defined.paper.source}"] = str(stated[0] or stated[1] or "")
            rows.append(row)
    header = [name for name in rows[0] if any(row[name] for row in rows)]
    table = markdown(header, [[row[name] for name in header] for row in rows])
    return f"{table}\n\n{REWOUND}" if any(run.rewinds for run in record.values) else table


def score(run: Result, metric: str, length: int) -> str:
    if run.diverged:
        return "diverged"
    value = run.transfer[length] if run.transfer else run.test[metric]
    return METRICS[metric].show(value) + ("*" if run.rewinds else "")


def steps_to_learn(seeds: list[Result]) -> str:
    steps = results.mean_steps_to_learn(seeds)
    return f"none in {seeds[0].recipe.steps:,}" if steps is None else f"{steps:,.0f}"
