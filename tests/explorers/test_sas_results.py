"""Each figure is compared with the record's raw JSON, which does not pass through the package's parsing."""

import copy
from statistics import median

import numpy as np
import pytest

from teachkit import explorers
from teachkit.experiments import records
from teachkit.experiments.sas import methods, runs
from teachkit.plots.sas import budget, selectors, tables
from tests.explorers.driver import drive, trace


def stored(study, method, trial):
    """One result for each seed."""
    return [row["trials"][trial] for row in records.load(study)["values"] if row["method"] == method]


def check_table(explorer, table):
    outlined = [each for each in explorer.figure.data if each.marker.line.width]
    drawn = [value for each in outlined for value in (each.x if each.orientation == "h" else each.y)]
    stated = [value for row in tables.TABLES[table].rows.values() for key, value in row.items() if key != "tokens"]
    assert sorted(drawn) == sorted(stated)


def check_ablation(explorer, variant):
    (run,) = (row for row in records.load("sas-ablations")["values"] if row["label"] == variant)
    assert list(explorer.figure.data[-1].y) == [row["loss"] for row in run["history"]]


def check_results(explorer, view, length, trained_at, top_k):
    def loss(method, top_k):
        return np.mean([seed["losses"] for seed in stored("sas-at-scale", method, f"loss at {length}, top_k {top_k}")])

    def coverage(key, top_k):
        seeds = stored("sas-at-scale", methods.SAS, f"coverage at 1024, top_k {top_k}")
        return np.mean([seed[key] for seed in seeds], axis=0)

    drawn = trace(explorer, "SAS")
    if view == "loss":
        sas, distillation = budget.PAIRS[trained_at]
        assert drawn.y == pytest.approx([loss(sas, k) for k in drawn.x])
        assert trace(explorer, "gain").y == pytest.approx([loss(distillation, k) - loss(sas, k) for k in drawn.x])
        assert trace(explorer, "stages").x[0] == pytest.approx(loss(methods.UNTRAINED, top_k) - loss("dense", top_k))
    elif view == "mass covered":
        assert drawn.y == pytest.approx(coverage("mass", top_k))
    elif view == "union recall":
        assert drawn.y == pytest.approx([coverage("recall", k) for k in (3, 7, 15)])
    else:
        (ours,) = stored("smollm2-135m", methods.SAS_4096, "generation at 256, top_k 3")
        capped = ours["lengths"].count(ours["cap"])
        assert drawn.y == (16960,)
        assert explorer.figure.layout.xaxis3.ticktext[1] == f"{capped} of 32"


def check_needles(explorer, top_k):
    for name, method in {"SAS": methods.SAS_4096, "dense": methods.DENSE}.items():
        (longest,) = stored("smollm2-135m", method, f"needles at 8192, top_k {top_k}, prose")
        assert 0 < trace(explorer, name).y[-1] == pytest.approx(np.mean(longest["found"]))


CHECKS = {
    "sas_tables": check_table,
    "ablation_runs": check_ablation,
    "selector_results": check_results,
    "needles": check_needles,
}


@pytest.mark.parametrize("name", CHECKS)
def test_every_extreme_corner_and_preset(name):
    drive(name, CHECKS[name])


def test_largest_gradients_is_the_variant_that_the_record_ranks_first():
    rows = [row for row in records.load("sas-ablations")["values"] if "curve" in row]
    norms = {row["label"]: median(norm for _, norm in row["curve"]) for row in rows}
    assert norms[explorers.ablation_runs().presets["Largest gradients"]["variant"]] == max(norms.values())


def test_titles_follow_the_record():
    record = records.load("sas-at-scale")
    title = budget.budget_figure(runs.parse(record)).layout.title.text
    assert "SAS beats distillation at top_k 2 and 3; ties with it at 5; loses to it at 7 and 15" in title
    assert "lower, unlike the paper's" in selectors.recall_figure(runs.parse(record)).to_json()

    worse = copy.deepcopy(record)
    for row in (row for row in worse["values"] if row["method"] == methods.SAS):
        for values in row["trials"].values():
            values |= {"losses": [loss + 1 for loss in values["losses"]]} if "losses" in values else {"recall": 1.0}
    assert "SAS loses to distillation at top_k 2, 3, 5, 7 and 15" in budget.budget_figure(runs.parse(worse)).to_json()
    assert "higher, as in the paper" in selectors.recall_figure(runs.parse(worse)).to_json()
