import subprocess
import sys

import pytest

from teachkit import cli, lab, sab
from teachkit.experiments import records, studies
from teachkit.experiments.bench_decode import bench_decode
from teachkit.experiments.bench_sab import bench_sab
from teachkit.experiments.recipes import preset
from teachkit.experiments.report import table


@pytest.fixture
def teachkit(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder. Returns what it printed, or its error."""
    monkeypatch.chdir(tmp_path)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["teachkit", *command.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code or capsys.readouterr().out

    return run


def test_train_then_eval(teachkit):
    trained = teachkit("train sab adding --set steps=3 --set length=10 --set model=lstm")
    assert "Saved in runs/adding-length=10-model=lstm-steps=3" in trained
    assert teachkit(f"eval {trained.split()[-1]}").strip() in trained


def test_eval_of_the_shipped_model_at_other_lengths(teachkit):
    lines = teachkit("eval copy-100 --length 50 --length 400 --size 16").splitlines()
    assert [line.split(":")[0] for line in lines] == ["length 50", "length 400"]
    assert all(float(line.split()[-1]) > 95 for line in lines)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train sab copyng", "preset must be one of copying"),
        ("train sab --set k_top=0", "k_top must be an integer of at least 1 or None, got 0"),
        ("train sab --set k_top", "name=value"),
        ("train sab text", "needs data"),
        ("train sab text --data missing.txt", "missing.txt does not exist"),
        ("train sab --device tpu", "got 'tpu'"),
        ("eval nothing", "nothing does not exist"),
        ("reproduce everything", "name must be one of"),
        ("bench decode --longest 100000000000", "GB is free"),
    ],
)
def test_errors_are_one_line_and_leave_nothing_behind(teachkit, tmp_path, command, message):
    error = teachkit(command)
    assert message in error
    assert "\n" not in error
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("jobs", [1, 2])
def test_reproduce_reports_every_seed(teachkit, tmp_path, monkeypatch, jobs):
    tiny = preset(length=3, hidden_size=4, steps=3)
    runs = studies.seeds(2, {"fine": tiny, "wild": tiny.but(learning_rate=float("inf"))})
    monkeypatch.setitem(studies.STUDIES, "tiny", studies.Study("Tiny", runs, test_lengths=(3, 6)))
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


def test_benchmarks_make_records():
    record = bench_sab(cases=((5, 2, 8),), seconds=0)
    assert record["values"][0]["difference"] < 1e-4
    assert "| 5 " in table(record)
    assert "| 8K " in table(bench_decode(8192, seconds=0))


def test_lab_copies_what_is_missing_and_keeps_what_was_edited(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lab, "PACKAGED", lab.CLONED)  # as if installed from a wheel
    folder = lab.prepare(None)
    start, second, *_ = sorted(folder.iterdir())
    start.write_text("mine")
    second.unlink()
    lab.prepare(None)
    assert (folder.name, start.name, start.read_text()) == ("teachkit-lessons", lab.START, "mine")
    assert second.read_bytes() == (lab.CLONED / second.name).read_bytes()


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("teachkit.cli", {"torch"}),
        (
            "teachkit.sab, teachkit.sas, teachkit.experiments.reproduce, teachkit.experiments.bench_sab",
            {"plotly", "ipywidgets", "IPython", "numba", "triton", "transformers", "datasets"},
        ),
    ],
)
def test_imports_are_lazy(modules, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"], text=True)
    assert not unwanted & set(loaded.split())
