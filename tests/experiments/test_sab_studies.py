import pytest

from teachkit import sab
from teachkit.experiments import records, registry
from teachkit.experiments.sab import studies
from teachkit.experiments.sab.recipes import preset


@pytest.mark.parametrize("jobs", [1, 2])
def test_reproduce_reports_every_seed(teachkit, tmp_path, monkeypatch, jobs):
    tiny = preset(length=3, hidden_size=4, steps=3)
    runs = studies.seeds(2, {"fine": tiny, "wild": tiny.but(learning_rate=float("inf"))})
    monkeypatch.setitem(studies.STUDIES, "tiny", studies.Study("Tiny", runs, test_lengths=(3, 6)))
    monkeypatch.setitem(registry.STUDIES, "tiny", registry.STUDIES["live"])
    printed = teachkit(f"reproduce tiny --jobs {jobs}")
    (path,) = tmp_path.glob("results/*/tiny.json")
    first, second, *_ = records.load(path)["values"]
    assert f"{100 * first['transfer']['6']:.1f}, {100 * second['transfer']['6']:.1f}" in printed
    assert "diverged, diverged" in printed


@pytest.mark.parametrize("name", studies.STUDIES)
def test_each_shipped_record_was_made_by_its_study(teachkit, name):
    runs = records.load(name)["values"]
    for run, (label, recipe) in zip(runs, studies.STUDIES[name].runs, strict=True):
        assert run["label"] == label
        assert recipe.settings().items() <= run["recipe"].items()
    assert runs[0]["label"] in teachkit(f"reproduce {name} --shipped")


def test_the_shipped_model_is_the_one_in_its_record():
    (run,) = records.load("copy-100")["values"]
    assert sab.zoo.read("copy-100")[1]["settings"] == run["recipe"]
    assert sab.snapshots("copy-100") == run["recipe"]["snapshot_at"]
