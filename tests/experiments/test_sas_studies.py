# ruff: noqa: F811
import copy
import json

import pytest

from teachkit import storage
from teachkit.experiments import paired, records, registry
from teachkit.experiments.sas import measures, results, studies
from teachkit.experiments.sas.claims import claims, untested_claims
from teachkit.experiments.sas.recipes import GateRecipe, preset
from teachkit.experiments.sas.results import Trial
from teachkit.experiments.sas.studies import Planned
from teachkit.experiments.verdicts import Verdict
from teachkit.sas.hf import files
from tests.experiments.text_model import folder, sentence  # noqa: F401


@pytest.mark.parametrize("name", studies.GATE_STUDIES)
def test_each_shipped_record_is_what_its_study_makes(name):
    study = studies.GATE_STUDIES[name]
    stored = records.load(name)
    recipes = [GateRecipe.from_settings(row["recipe"]) for row in stored["values"] if row.get("recipe")]
    assert recipes == [each.how for each in study.entries if isinstance(each.how, GateRecipe)]
    record = results.parse(stored)
    assert sorted((run.method, run.label) for run in record.values) == sorted(each[:2] for each in study.entries)
    for run in record.values:
        planned = {each.trial: each.size for each in study.plan if run.method in (each.methods or [run.method])}
        assert {trial: result.count for trial, result in run.results.items()} == planned


def test_the_shipped_gates_open_and_all_assets_are_small():
    for name in files.SHIPPED:
        state, description = files.read(name)
        expected = {"method": "attngate", "block_size": 16, "top_k": studies.SHIPPED_TOP_K, "pinned": True}
        assert description["settings"] == expected | {"dense_layers": studies.SHIPPED_DENSE_LAYERS}
        assert (description["backbone"]["name"], len(state)) == ("HuggingFaceTB/SmolLM2-135M", 4 * 30)
    assert sum(path.stat().st_size for path in storage.ASSETS.rglob("*")) < 20e6


@pytest.mark.parametrize("top_k", [2, 7])
def test_the_shipped_gates_on_a_cpu_give_the_losses_of_the_gpus_record(top_k):
    on_gpu = results.losses(results.load("sas-at-scale"), 1024, top_k)
    on_cpu = results.losses(results.load("smollm2-135m"), 1024, top_k)
    for method in studies.GATES:
        assert on_cpu[method].losses == pytest.approx(on_gpu[method].losses[: on_cpu[method].count], abs=0.02)


@pytest.mark.parametrize("text", studies.TEXTS)
@pytest.mark.parametrize("length", [2048, 4096, 6144, 8192])
def test_the_shipped_default_stays_close_to_dense_attention(length, text):
    trial = Trial("tradeoff", length, studies.SHIPPED_TOP_K, text)
    found = results.only(results.load("dense-layers"), trial, results.Tradeoff)
    dense, default = found[results.DENSE], found[results.CHOSEN_DENSE]
    assert dense.needles.share.value > 0.5
    assert default.needles.share.value >= dense.needles.share.value - 0.1
    assert default.loss <= dense.loss + 0.1


@pytest.mark.parametrize(("length", "most"), [(4000, 0.45), (8192, 0.30)])
def test_the_shipped_default_is_sparse(length, most):
    dense = len(studies.SHIPPED_DENSE_LAYERS)
    assert dense * length + (30 - dense) * 16 * (studies.SHIPPED_TOP_K + 1) <= most * 30 * length


def test_the_dense_layers_record_is_its_studys_and_the_chosen_layers_beat_the_control():
    record = results.load("dense-layers")
    lookups = results.lookups(record)
    assert results.trials_of(record) == [each.trial for each in studies.DENSE_LAYERS.plan]
    assert lookups.chosen == studies.SHIPPED_DENSE_LAYERS
    assert [run.dense_layers for run in record.values] == [[], [], lookups.chosen, studies.CONTROL_LAYERS]
    found = results.tradeoffs(record, 8192)
    chosen, control = found[results.CHOSEN_DENSE], found[results.CONTROL_DENSE]
    assert chosen.keys_read == control.keys_read == pytest.approx((6 + 24 * 1024 / 8192) / 30, abs=1e-4)
    assert paired.difference(chosen.needles.by_text, control.needles.by_text).interval[0] > 0


def test_the_default_run_on_data_is_the_one_in_the_laptops_record():
    assert preset("small", precision="bfloat16", validation_size=4, seed=10) == studies.CAPPED.how
    tested = results.losses(results.load("sas-laptop"))
    assert paired.difference(tested[results.QUEST].losses, tested[studies.CAPPED.method].losses).interval[0] > 0


def test_verdicts_follow_the_records():
    def verdict(load):
        return next(each.verdict for each in claims(load) if each.claim.startswith("At a tight budget"))

    def swapped(name):
        stored = copy.deepcopy(records.load(name))
        if name == "sas-at-scale":
            exchange = {results.SAS: results.DISTILLATION, results.DISTILLATION: results.SAS}
            for row in stored["values"]:
                row["method"] = exchange.get(row["method"], row["method"])
        return stored

    assert verdict(records.load) == Verdict.REDUCED_SCALE
    assert verdict(swapped) == Verdict.DIFFERS


def test_a_study_runs_ships_its_gates_and_goes_on_from_its_folders(folder, monkeypatch):
    rows = [{"name": f"{n}.{'py' if n % 2 else 'txt'}", "text": sentence(n, 400)} for n in range(4)]
    (folder / "corpus").mkdir()
    for split in ("train", "valid", "test"):
        (folder / "corpus" / f"{split}.json").write_text(json.dumps(rows))
    base = preset("small", model=str(folder / "model"), length=96, block_size=8, top_k=3, steps=2, validation_size=1)
    plan = [Planned(Trial("loss", 96, 3), 2), Planned(Trial("needles", 1024, 3, "code"), 8, (results.SAS,))]
    entries = [studies.DENSE, studies.UNTRAINED, studies.Entry(results.SAS, "SAS", base, ships_as="gates")]
    monkeypatch.setitem(studies.GATE_STUDIES, "sas-laptop", studies.GateStudy("A test", base, entries, plan))

    path = registry.reproduce("sas-laptop", folder / "results", folder / "corpus")
    first = records.load(path)
    assert len({each.loss for each in results.losses(results.parse(first)).values()}) == 3
    assert "Needles at top_k 3, on 4 test sequences of 1,024 tokens of code" in registry.table(first)
    assert files.read(path.parent / "gates")[1]["settings"]["top_k"] == studies.SHIPPED_TOP_K
    monkeypatch.setattr(measures, "prepare", lambda *_, **__: pytest.fail("it measured again"))
    assert records.load(registry.reproduce("sas-laptop", folder / "results", folder / "corpus")) == first


def test_a_range_of_the_papers_gains_covers_every_budget():
    reported = {each.claim: each.reported for each in untested_claims()}
    assert reported["SAS gains on LongBench"] == "+0.1 to +0.9 points"  # 52.0 - 51.9 at 4,096; 55.8 - 54.9 at 2,048
