import pytest

from teachkit.experiments import records
from teachkit.plots.sas import tables
from tests.explorers.driver import drive, trace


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


def check_ablation(explorer, variant):
    assert list(explorer.figure.data[-1].y) == [row["loss"] for row in runs_of("sas-ablations", variant)[0]["history"]]


def check_results(explorer, top_k, view):
    trials = runs_of("smollm2-135m", "SAS, our recipe")[0]["trials"]
    if view == "mass covered":
        assert list(trace(explorer, "SAS, our recipe").y) == trials[f"coverage at top_k {top_k}"]["mass"]
    elif view == "union recall":
        assert trace(explorer, "SAS, our recipe").y[1] == trials["coverage at top_k 7"]["recall"]
    elif view == "loss":
        assert explorer.figure.data[0].y[-1] == "first block + window" or top_k == 7
    else:
        assert explorer.figure.data[0].y == (19418,)


def check_needles(explorer, length):
    found = runs_of("smollm2-135m", "dense")[0]["trials"]["needles"]["found"][str(length)]
    assert list(trace(explorer, "dense").y) == list(found.values())


CHECKS = {
    "sas_tables": check_table("sas"),
    "ablation_runs": check_ablation,
    "selector_results": check_results,
    "needles": check_needles,
}


@pytest.mark.parametrize("name", CHECKS)
def test_every_extreme_corner_and_preset(name):
    drive(name, CHECKS[name])
