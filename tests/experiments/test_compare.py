import shutil
from pathlib import Path

import pytest

from teachkit.experiments import records
from teachkit.experiments.compare import compare

STORED = Path(__file__).parents[1] / "fixtures" / "v1"


def saved(folder, score, like=STORED, **settings):
    record = records.load(like / "result.json")
    record["settings"] |= settings
    record["values"]["test"] = {"loss": 1 - score, "accuracy": score}
    record["values"]["history"][-1]["loss"] = score
    records.save(record, folder / "result.json")
    return folder


def test_runs_are_grouped_by_the_settings_that_differ_and_have_an_effect(tmp_path):
    runs = [saved(tmp_path / f"a{seed}", 0.2 * seed, k_top=2, seed=seed) for seed in (1, 2, 3)]
    runs.append(saved(tmp_path / "b", 0.9, k_top=4, seed=1))
    runs += [saved(tmp_path / f"c{seed}", 0.1, model="lstm", k_top=seed, seed=seed) for seed in (1, 2)]
    comparison = compare([*runs, runs[0]])
    assert [(*group.settings.values(), len(group.scores)) for group in comparison.groups] == [
        ("sab", "2", 3),
        ("sab", "4", 1),
        ("lstm", "", 2),
    ]
    assert "40.0% (20.0% to 60.0%)" in repr(comparison)
    assert compare(runs, "loss").groups[0].mean.value == pytest.approx(0.6)


def test_a_repeated_seed_and_earlier_code_are_not_taken_for_more_seeds(tmp_path):
    twice = [saved(tmp_path / name, 0.5) for name in "ab"]
    assert [len(group.scores) for group in compare(twice).groups] == [1, 1]
    edited = [saved(tmp_path / name, 0.5, model_class="Mine", seed=seed) for seed, name in enumerate(["c", "c.1"])]
    assert [group.settings for group in compare(edited).groups] == [{"earlier code": ""}, {"earlier code": "c.1"}]


def test_two_selector_classes_share_a_table(tmp_path):
    runs = [saved(tmp_path / name, loss, STORED / "sas", own_code=[name]) for name, loss in [("A", 1.5), ("B", 2.5)]]
    comparison = compare(runs)
    assert (comparison.split, comparison.metric) == ("validation", "loss")
    assert [(group.settings["own_code"], group.mean.value) for group in comparison.groups] == [("A", 1.5), ("B", 2.5)]


def test_what_cannot_be_compared_is_named(tmp_path):
    with pytest.raises(ValueError, match="must be of one paper"):
        compare([STORED, STORED / "sas"])
    with pytest.raises(ValueError, match="is not the folder of a training run"):
        compare([STORED, tmp_path])
    shutil.copy(STORED / "checkpoint.safetensors", tmp_path)
    assert f"has not finished: {tmp_path}" in repr(compare([STORED, tmp_path]))


def test_the_command_plots_every_seed_and_keeps_a_users_file(teachkit, tmp_path):
    plots = pytest.importorskip("teachkit.plots.compare")
    runs = [saved(tmp_path / f"r{seed}", seed / 10, seed=seed, model_class=f"<b>{seed % 2}") for seed in range(6)]
    (chart,) = plots.comparison_picture(compare(runs)).panels
    assert [trace["x"] for trace in chart.traces if "text" in trace] == [[0, 0.2, 0.4], [0.1, 0.3, 0.5]]
    assert "<b>" not in chart.y["ticktext"][0]
    for _ in range(2):
        assert "Saved the plot in comparison.html" in teachkit("compare r0 r1 r2")
    (tmp_path / "comparison.html").write_text("mine")
    assert "teachkit did not write" in teachkit("compare r0 r1")
