from pathlib import Path

import pytest

from teachkit import sab
from teachkit.experiments import records, registry
from teachkit.experiments.sab import claims, evaluate, mechanism, results, studies
from teachkit.experiments.sab.recipes import Recipe, preset
from teachkit.experiments.sab.studies import Method, Study, seeds
from teachkit.experiments.verdicts import Verdict, scorecard


def as_run(recipe):
    _, fixed = sab.zoo.MODELS[recipe.model]
    return recipe.but(**{name: value for name, value in fixed.items() if name.startswith("k_")})


def test_reproduce_reports_every_seed(teachkit, tmp_path, monkeypatch):
    tiny = preset(length=3, hidden_size=4, steps=3)
    wild = tiny.but(learning_rate=float("inf"))
    methods = [Method("Fine", seeds(tiny, 2)), Method("Wild", seeds(wild, 2))]
    monkeypatch.setitem(studies.STUDIES, "tiny", Study("Tiny", methods, test_lengths=(3, 6)))
    monkeypatch.setitem(registry.STUDIES, "tiny", registry.STUDIES["live"])
    printed = teachkit("reproduce tiny --jobs 2")
    (path,) = tmp_path.glob("results/*/tiny.json")
    first, second = results.runs_of(results.parse(records.load(path)), "fine")
    assert f"{100 * first.transfer[6]:.1f}, {100 * second.transfer[6]:.1f}" in printed
    assert "diverged, diverged" in printed


@pytest.mark.parametrize("name", studies.STUDIES)
def test_each_shipped_record_was_made_by_its_study(name):
    shipped = [(run.method, run.label, run.recipe) for run in results.load(name).values]
    assert shipped == [(method.key, method.label, as_run(recipe)) for method, recipe in studies.STUDIES[name].runs]


def test_a_recipe_has_the_same_seeds_in_every_study():
    found = {}
    for study in studies.STUDIES.values():
        here = {}
        for method, recipe in study.runs:
            if method not in studies.SHIPPED.values():  # which have one seed
                here.setdefault(recipe.but(seed=0), set()).add(recipe.seed)
        for recipe, its_seeds in here.items():
            assert found.setdefault(recipe, its_seeds) == its_seeds, study.title


def test_a_row_is_found_by_its_key_whatever_its_label():
    stored = records.load("copying")
    for row in stored["values"]:
        row["label"] = f"reworded {row['method']}"
    line = next(line for line in registry.table(stored).splitlines() if "reworded sab-1-1" in line)
    assert "57.9" in line


def test_a_record_of_the_first_release_prints(tmp_path):
    """Its rows have no key, its recipes have no floor, and a study may since have lost one of its methods."""
    stored = records.load("copying")
    for row in stored["values"]:
        del row["method"]
        row["recipe"].pop("gradient_floor", None)
    stored["values"][0]["label"] = "a method that has gone"
    records.save(stored, tmp_path / "old.json")
    stored = records.load(tmp_path / "old.json")
    assert "a method that has gone" in registry.table(stored)
    assert {run.recipe.gradient_floor for run in results.parse(stored).values} == {0}


def test_a_record_of_a_deleted_study_prints():
    table = registry.table(records.load(Path(__file__).parents[1] / "fixtures" / "v1" / "steps-to-copy.json"))
    assert "| LSTM, 128 units, chrono start | 100   | 99.3 " in table


@pytest.mark.parametrize("name", sab.zoo.PRETRAINED)
def test_a_shipped_model_is_the_one_in_its_record(name):
    (run,) = results.load(name).values
    assert Recipe.from_settings(sab.zoo.read(name)[1]["settings"]) == run.recipe
    assert sab.snapshots(name) == list(run.recipe.snapshot_at)
    assert evaluate(name, size=128)["accuracy"] == pytest.approx(run.accuracy, abs=0.04)


def test_the_swaps_give_what_their_record_says():
    shipped = mechanism.parse(records.load(mechanism.NAME)).values
    again = mechanism.intervene(sab.pretrained(mechanism.MODEL), sequences=32)
    assert again.rewound == shipped.rewound
    for swap, recorded in zip(again.swaps, shipped.swaps, strict=True):
        assert swap.donor == pytest.approx(recorded.donor, abs=0.15)


def test_each_of_the_first_five_memories_holds_two_symbols_as_the_docs_say():
    for swap in mechanism.parse(records.load(mechanism.NAME)).values.of("memory"):
        held = [float((answer + 1) // 2 == swap.number) for answer in mechanism.ANSWERS]
        assert swap.donor == pytest.approx(held, abs=0.02)


def test_a_verdict_follows_the_record():
    def with_accuracy(accuracy):
        def load(name):
            stored = records.load(name)
            for row in stored["values"]:
                row["test"]["accuracy"] = accuracy
            return stored

        return {claim.claim: claim.verdict for claim in claims.claims(load)}

    good = with_accuracy(1.0)
    bad = with_accuracy(0.1)
    assert good["SAB (5, 5) averages over 99% at delay 300"] == bad["SAB (1, 1) stays under 99%"] == Verdict.REPRODUCED
    assert bad["SAB (5, 5) averages over 99% at delay 300"] == good["SAB (1, 1) stays under 99%"] == Verdict.DIFFERS
    assert good["On permuted images, SAB beats the LSTM"] == Verdict.NO_DIFFERENCE  # three equal seeds each


def test_two_seeds_are_too_few_for_a_verdict():
    def load(name):
        stored = records.load(name)
        if name == "ablations":
            del stored["values"][-1]  # the released code's third seed
        return stored

    (claim,) = (each for each in claims.claims(load) if "authors' code" in each.claim)
    assert claim.verdict == Verdict.TOO_FEW


def test_every_tested_claim_shows_its_difference_and_six_make_the_scorecard():
    found = list(claims.claims())
    assert len(found) == 17
    assert all(claim.difference for claim in found if claim.measured)
    assert len(scorecard(found).splitlines()) == 2 + 6
    assert "query_scale 2.5 → 1.0, steps 8000 → 20000" in found[2].setting
