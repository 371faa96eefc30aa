"""Each explorer of SAB's results draws what the raw record holds."""

from functools import cache

import numpy as np
import pytest

from teachkit.experiments import records
from teachkit.plots.sab import tables
from tests.explorers.driver import drive, trace

shipped = cache(records.load)


def rows_of(study, method=None, **recipe):
    rows = shipped(study)["values"]
    return [row for row in rows if method in (None, records.method_of(row)) and recipe.items() <= row["recipe"].items()]


def accuracies(row):
    return [each["accuracy"] for each in row["history"]]


def check_sweep(explorer, view, **budgets):
    chosen = rows_of("sweep", **budgets)
    assert f"{np.mean([row['test']['accuracy'] for row in chosen]):.1%}" in explorer.figure.layout.title.text
    if view == "learning curves":
        assert [list(each.y) for each in explorer.figure.data] == [accuracies(row) for row in chosen]
        return
    for varied in budgets:
        rows = rows_of("sweep", **{name: value for name, value in budgets.items() if name != varied})
        assert list(trace(explorer, f"accuracy by {varied}").y) == [row["test"]["accuracy"] for row in rows]
        for row, height in zip(rows, trace(explorer, f"steps by {varied}").y, strict=True):
            passed = [each["step"] for each in row["history"] if each["accuracy"] >= 0.99]
            assert height == passed[0] if passed else height > row["recipe"]["steps"]


def check_table(explorer, table):
    stated = [value for row in tables.TABLES[table].table.rows.values() for value in row.values()]
    outlined = [value for each in explorer.figure.data if each.marker.line.width for value in each.x]
    assert sorted(outlined) == sorted(stated)
    if table == "copying":
        ours = [each for each in explorer.figure.data if each.name == "T = 100"][-1]
        seeds = [row["test"]["accuracy"] for row in rows_of("lock-in", "novelty-start")]
        assert ours.x[ours.y.index("SAB (5, 5)")] == pytest.approx(100 * np.mean(seeds))


def check_transfer(explorer, method):
    rows = rows_of("transfer", "fixed-delay" if method == "all" else method)
    assert trace(explorer, rows[0]["label"]).y[-1] == pytest.approx(np.mean([row["transfer"]["5000"] for row in rows]))
    assert explorer.figure.data[0].y == (0.41,)


def check_failed_seeds(explorer, seed, start):
    (row,) = rows_of("lock-in", start, seed=seed)
    assert list(trace(explorer, "accuracy").y) == accuracies(row)


def check_every_seed(explorer, rates, delay):
    rows = [row for row in rows_of("floor", length=delay) if row["method"].startswith("fast") == (rates == "fast")]
    assert [list(each.y) for each in explorer.figure.data] == [accuracies(row) for row in rows]
    floored = [row["test"]["accuracy"] >= 0.99 for row in rows if row["recipe"].get("gradient_floor")]
    assert f"and {sum(floored)} of {len(floored)} with the floor" in explorer.figure.layout.title.text


def check_swap(explorer, part, number):
    swaps = [swap for swap in shipped("how-it-copies")["values"]["swaps"] if swap["part"] == part]
    assert [list(row) for row in trace(explorer, "share").z] == [swap["donor"] for swap in swaps]
    assert [int(symbol) for symbol in trace(explorer, "said").text] == swaps[number - 1]["example"]


def check_released(explorer, k_top, **_):
    assert [np.count_nonzero(each.y) for each in explorer.figure.data[2:]] == [k_top, k_top - 1]
    assert "and 0% of the released code's" in explorer.figure.layout.title.text.replace("<br>", " ")


def check_cost(explorer, k_att, **_):
    assert trace(explorer, "memories scored").y[-1] == pytest.approx(10_000**2 / 2 / k_att, rel=0.01)


CHECKS = {
    "budget_sweep": check_sweep,
    "sab_tables": check_table,
    "length_transfer": check_transfer,
    "failed_seeds": check_failed_seeds,
    "every_seed": check_every_seed,
    "memory_swap": check_swap,
    "released_code": check_released,
    "memory_cost": check_cost,
}


@pytest.mark.parametrize("name", CHECKS)
def test_every_extreme_corner_and_preset(name):
    drive(name, CHECKS[name])


@pytest.mark.parametrize(("table", "words"), [("copying", "10.0% in our runs"), ("ablations", "+0.0 in our runs")])
def test_a_title_follows_its_record(table, words):
    stored = records.load(table)
    for row in stored["values"]:
        row["test"]["accuracy"] = 0.1
    assert words in tables.table_figure(table, lambda _: stored).layout.title.text
