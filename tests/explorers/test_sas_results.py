"""The pictures of SAS's studies, against their records. What the lessons say of each is tested too."""

import copy
from statistics import mean

import pytest

from teachkit import explorers
from teachkit.experiments import records
from teachkit.experiments.sas import dials, results, why
from teachkit.plots.sas import results as plots
from teachkit.plots.sas import tables
from tests.explorers.driver import drive, title, trace


def check_table(explorer, table):
    if table in tables.COMPARISONS:
        drawn = [value for each in explorer.figure.select_traces({"type": "bar"}) for value in each.x]
        assert sorted(drawn) == sorted(value for row in tables.TABLES[table].rows.values() for value in row.values())
    else:
        assert ("Reported" in explorer.drawn.stamp) == (table == "ablations")


def check_ablation(explorer):
    tested = results.losses(results.load("sas-ablations"))
    drawn = [each["y"][0] for each in explorer.drawn.panels[1].traces if each["type"] == "bar"]
    assert drawn == pytest.approx(
        [tested[key].loss - tested[results.FULL_SCOPE].loss for key in (results.SIGMOID, results.RAW)]
    )


def check_results(explorer, view, length, trained_at, top_k):
    record = results.load("sas-at-scale")
    drawn = trace(explorer, "SAS")
    if view == "loss":
        tested = [results.losses(record, length, each) for each in drawn.x]
        sas, _ = plots.PAIRS[trained_at]
        assert drawn.y == pytest.approx([mean(row[sas].losses) - mean(row["dense"].losses) for row in tested])
    elif view == "mass covered":
        assert drawn.y[5] == pytest.approx(mean(seed.mass[5] for seed in plots.covered(record, top_k)["SAS"]))
    else:
        assert "is lower, unlike the paper's" in title(explorer)


def check_dials(explorer, method, **setting):
    rows = [row for row in records.load("dials")["values"]["runs"] if row["dials"] == list(setting.values())]
    accuracies = [row["outcome"]["accuracy"] for row in rows if row["method"] == method]
    assert len(accuracies) == 5
    assert f"gets {mean(accuracies):.0%} right" in title(explorer)


def check_why(explorer):
    losses = {name: mean(each) for name, each in records.load("why-sas-wins")["values"]["losses"].items()}
    share = (losses["distillation"] - losses["sinks-barred"]) / (losses["distillation"] - losses["sas"])
    assert f"Distillation closes {share:.0%} of the gap" in title(explorer)


def check_needles(explorer):
    length = 8192
    found = results.tradeoffs(results.load("dense-layers"), length)[results.CHOSEN_DENSE].needles.found
    assert f"finds {mean(needle for text in found for needle in map(float, text)):.0%} of" in title(explorer)


CHECKS = {
    "sas_tables": check_table,
    "ablation_runs": check_ablation,
    "selector_results": check_results,
    "dials": check_dials,
    "why_sas_wins": check_why,
    "needles": check_needles,
}


@pytest.mark.parametrize("name", CHECKS)
def test_every_extreme_corner_and_preset(name):
    drive(name, CHECKS[name])


def test_the_title_follows_the_record():
    stored = copy.deepcopy(records.load("sas-at-scale"))
    assert plots.budget_picture(results.parse(stored)).title.startswith("SAS beats distillation at top_k 2 and 3,")
    swapped = {results.SAS: results.DISTILLATION, results.DISTILLATION: results.SAS}
    for row in stored["values"]:
        row["method"] = swapped.get(row["method"], row["method"])
    assert plots.budget_picture(results.parse(stored)).title.endswith("trails it at 2 and 3")


def test_a_readers_attention_is_the_one_that_trains():
    def ignores_its_scores(q, k, v, query_weight, key_weight, top_k):
        return v.mean(1) + 0 * (query_weight.sum() + key_weight.sum())

    (sas, *_), (untrained, *_) = (
        explorers.dials(attention).drawn.panels[1].traces[0]["x"]
        for attention in (dials.with_gate("softmax"), ignores_its_scores)
    )
    assert sas > 0.95
    assert untrained < 0.5


def outcomes(method, quantity="accuracy", **turned):
    return [getattr(each, quantity) for each in dials.outcomes_of(dials.recorded(), method, dials.Dials(**turned))]


def test_what_the_lessons_say_of_the_toy():
    assert min(outcomes("sas")) > 0.99 > 0.2 > max(outcomes("distillation"))
    assert max(outcomes("sas", "mass")) < min(outcomes("distillation", "mass"))
    for turned in ({"sinks": 0}, {"top_k": 4}):
        assert min(outcomes("sas", **turned) + outcomes("distillation", **turned)) > 0.99
    assert max(outcomes("sas", own_share=0.01)) < 0.2
    assert min(outcomes("sas", "sinks_read", own_share=0.01)) > 1.5
    assert min(dials.recorded()["gates"]["sigmoid"][-1]) > 0.98


def test_the_toys_record_is_what_training_gives():
    outcome = dials.train("sas", dials.Dials(), dials.SEEDS[0])
    assert outcome.accuracy == pytest.approx(outcomes("sas")[0], abs=0.02)
    assert outcome.mass == pytest.approx(outcomes("sas", "mass")[0], abs=0.02)


@pytest.mark.parametrize("setting", [dials.Dials(), dials.Dials(0, 2, 0.01)])
def test_the_toys_attention_has_the_shares_that_its_dials_name(setting):
    batch = dials.questions(5, setting)
    weights = dials.dense_weights(batch)
    assert weights[:, -1].tolist() == pytest.approx([setting.own_share] * 5, rel=1e-4)
    assert weights.gather(1, batch.fact[:, None])[:, 0].tolist() == pytest.approx([setting.fact_share] * 5, rel=1e-4)
    assert ((weights[:, None] @ batch.v)[:, 0].argmax(-1) == batch.answer).all()


def test_what_the_lesson_says_of_the_sinks():
    study = why.recorded()
    assert study.gain("sink-layers").value > study.gain("sas").value / 2
    assert study.gain("sinks-barred").interval[0] > max(0, study.gain("control").value)
    assert next(iter(study.sink_words)) == " the"
