import numpy as np
import pytest

from teachkit.experiments import records
from teachkit.plots.sab import tables
from tests.explorers.driver import drive, trace


def check_sweep(explorer, **budgets):
    (run,) = [
        run for run in records.load("sweep")["values"] if (budgets | {"seed": 10}).items() <= run["recipe"].items()
    ]
    assert list(trace(explorer, "seed 10").y) == [row["accuracy"] for row in run["history"]]


def check_table(paper):
    def check(explorer, table):
        stated = tables.TABLES[table][0].rows.values()
        outlined = [each for each in explorer.figure.data if each.marker.line.width]
        drawn = [value for each in outlined for value in (each.x if each.orientation == "h" else each.y)]
        assert sorted(drawn) == sorted(value for row in stated for key, value in row.items() if key != "tokens")

    return check


def runs_of(study, label, seed=0):
    runs = records.load(study)["values"]
    return [run for run in runs if run["label"] == label and (not seed or run["recipe"]["seed"] == seed)]


def check_transfer(explorer, seed):
    far = np.mean([run["transfer"]["5000"] for run in runs_of("transfer", "curriculum", seed)])
    assert (trace(explorer, "curriculum").y[-1], *trace(explorer, "reported SAB").y) == pytest.approx((far, 0.41))


def check_seeds(explorer, seed, start):
    assert trace(explorer, "accuracy").y[-1] == runs_of("lock-in", start, seed)[0]["history"][-1]["accuracy"]


def check_released(explorer, k_top, **_):
    assert [np.count_nonzero(each.y) for each in explorer.figure.data[2:]] == [k_top, k_top - 1]
    assert "and 0% of the released code's" in explorer.figure.layout.title.text


def check_cost(explorer, k_att, **_):
    assert trace(explorer, "memories scored").y[-1] == pytest.approx(10_000**2 / 2 / k_att, rel=0.01)


CHECKS = {
    "budget_sweep": check_sweep,
    "sab_tables": check_table("sab"),
    "length_transfer": check_transfer,
    "failed_seeds": check_seeds,
    "released_code": check_released,
    "memory_cost": check_cost,
}


@pytest.mark.parametrize("name", CHECKS)
def test_every_extreme_corner_and_preset(name):
    drive(name, CHECKS[name])
