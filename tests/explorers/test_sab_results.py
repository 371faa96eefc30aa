"""Each explorer of SAB's results draws what the raw record holds."""

from functools import cache
from itertools import product
from statistics import mean

import pytest

from teachkit.experiments import records
from teachkit.experiments.sab import results
from teachkit.plots.sab import tables
from tests.explorers.driver import drive, title, trace
from tests.explorers.test_sab_scenes import numbers, row_of, words

shipped = cache(records.load)


def rows_of(study, method=None, **recipe):
    rows = shipped(study)["values"]
    return [row for row in rows if method in (None, row["method"]) and recipe.items() <= row["recipe"].items()]


def accuracy(rows):
    return mean(row["test"]["accuracy"] for row in rows)


def check_sweep(explorer, **budgets):
    assert f"{accuracy(rows_of('sweep', **budgets)):.0%}" in [each.text for each in words(explorer)]
    needs = {}  # the shortest window that learns, by k_att
    for k_att, k_trunc in product((1, 2, 3, 5), (10, 5, 3, 2, 1)):
        if accuracy(rows_of("sweep", **budgets | {"k_att": k_att, "k_trunc": k_trunc})) >= 0.945:
            needs[k_att] = k_trunc
    in_order = [needs.get(k_att, 99) for k_att in (1, 2, 3, 5)]
    is_a_trade = in_order == sorted(in_order) and len(set(in_order)) > 1
    finding = "The fewer states" if is_a_trade else f"k_trunc {min(in_order)}" if needs else "no setting learns"
    assert finding in title(explorer)


def check_table(explorer, table):
    for name, cells in tables.TABLES[table].table.rows.items():
        label = "LSTM, full BPTT" if name == "LSTM" else name
        y = next(each.at[1] for each in words(explorer) if each.text == label)
        level = [each.text for each in words(explorer) if abs(each.at[1] - y) < 2 and each.text != label]
        assert numbers(level) == pytest.approx(list(cells.values()), rel=0.04)
    if table == "copying":
        ours = [each.text for each in words(explorer, panel=1)]
        assert f"{100 * accuracy(rows_of('lock-in', 'novelty-start')):.1f}" in ours


def check_transfer(explorer, method):
    rows = rows_of("transfer", "fixed-delay" if method == "all" else method)
    assert title(explorer).endswith(f"gets {mean(row['transfer']['5000'] for row in rows):.0%}")
    assert list(trace(explorer, "the paper's SAB").y) == [0.41]


def check_swap(explorer, part, number):
    swaps = [swap for swap in shipped("how-it-copies")["values"]["swaps"] if swap["part"] == part]
    assert numbers(row_of(explorer, "the answers", panel=1)) == swaps[number - 1]["example"]


CHECKS = {
    "budget_sweep": check_sweep,
    "sab_tables": check_table,
    "length_transfer": check_transfer,
    "memory_swap": check_swap,
}


@pytest.mark.parametrize("name", CHECKS)
def test_every_extreme_corner_and_preset(name):
    drive(name, CHECKS[name])


@pytest.mark.parametrize(
    ("table", "finding"), [("copying", "10.0% in our runs"), ("ablations", "every memory gets 10.0%")]
)
def test_a_title_follows_its_record(table, finding):
    stored = records.load(table)
    for row in stored["values"]:
        row["test"]["accuracy"] = 0.1
    assert finding in tables.table_picture(tables.TABLES[table], results.parse(stored)).title


def test_the_lessons_rule_of_thumb_holds_in_the_sweep():
    settings = {tuple(row["recipe"][name] for name in ("k_top", "k_att", "k_trunc")) for row in rows_of("sweep")}
    following = [(top, att, trunc) for top, att, trunc in settings if top >= 3 and trunc >= att]
    assert min(accuracy(rows_of("sweep", k_top=top, k_att=att, k_trunc=trunc)) for top, att, trunc in following) > 0.915
