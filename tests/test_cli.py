from dataclasses import replace
from importlib.metadata import version

import pytest
import torch

from teachkit import doctor, lab, sab, storage
from teachkit.experiments import bench_attention, bench_generate, records, studies, studies_sas
from teachkit.experiments.bench_decode import bench_decode
from teachkit.experiments.bench_sab import bench_sab
from teachkit.experiments.recipes import preset
from teachkit.experiments.report import table
from teachkit.experiments.reproduce import TITLES
from teachkit.sas import files
from teachkit.sas.traffic import SMOLLM2


def test_train_then_eval(teachkit):
    trained = teachkit("train sab adding --set steps=3 --set length=10 --set model=lstm")
    assert "Saved in runs/adding-length=10-model=lstm-steps=3" in trained
    assert teachkit(f"eval {trained.split()[-1]}").strip() in trained


def test_version(teachkit):
    assert teachkit("--version") == f"teachkit {version('teachkit')}\n"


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
        ("train sas --model nowhere/at/all --data x", "could not load the model"),
        ("train sas recall --data x.txt", "has its own task"),
        ("train sas --set gate=soft", "gate must be one of softmax"),
        ("train sas --set top_k=99", "length must be an integer of at least 801"),
        ("eval copy-100 --top-k 3", "--top-k is for SAS"),
        ("eval quest --model recall-tiny --measure needles", "needs a model with a tokenizer"),
        ("figures fig9", "no slide figure 'fig9'"),
        ("figures sab --format gif", "got 'gif'"),
        ("figures fig-01-forward --format html --set k_top=0", "k_top must be"),
        ("figures fig-01-forward --set colour=red", "got 'colour'"),
        ("figures explorer/gates --set top_k=99", "top_k must be a value that its control offers"),
        ("train sab --set length=1000000000", "at length 1,000,000,000 with 64 units needs"),
        ("train sab --set hidden_size=10000000", "with 10,000,000 units needs"),
        ("train sab --set model=released --set length=1000000", "GB: ask for less"),
        ("eval copy-100 --length 1000000000", "GB: ask for less"),
        ("train sas --set length=10000000", "at length 10,000,000 needs"),
        ("train sas --set batch_size=100000000000", "batches of 100,000,000,000"),
        ("train sas --set model=3 --data x", "model must be a Hub name or a folder"),
        ("eval quest --model recall-tiny --size 100000000000", "GB: ask for less"),
        ("eval quest --model recall-tiny --block-size 0", "block_size must be"),
        ("bench attention --context 100000000", "GB is free"),
        ("bench generate --context 100000000", "GB is free"),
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
    monkeypatch.setitem(TITLES, "tiny", "Tiny")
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
    assert "| 512 " in table(bench_attention.bench_attention(512, shapes=[SMOLLM2], seconds=0))


def test_the_whole_model_benchmarks_run():
    shape = replace(SMOLLM2, layers=1)
    model = bench_generate.random_model(shape, "cpu")
    for measure in (bench_generate.through_generate, bench_generate.under_a_graph):
        times = measure(model, shape, 300, 2, [128])
        assert set(times) == {None, 128} and min(times.values()) > 0


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention_is_given_the_same_selection():
    q, k, scores = torch.randn(1, 4, 128, 16), torch.randn(1, 2, 128, 16), torch.randn(1, 2, 128, 8)
    ours = bench_attention.sas.gated_attention(q, k, k, scores, 16, 2)
    torch.testing.assert_close(bench_attention.flex(scores, 16, 2)(q, k, k, scores), ours)


def test_train_then_eval_of_gates(teachkit):
    trained = teachkit("train sas --set steps=3")
    assert "Saved in runs/sas-recall-steps=3" in trained
    assert [
        line.split("|")[1].strip()
        for line in teachkit("eval runs/sas-recall-steps=3 --top-k 1 --top-k 4").splitlines()[2:]
    ] == ["top_k 1", "top_k 4", "dense"]


@pytest.mark.parametrize("name", studies_sas.STUDIES)
def test_each_shipped_gate_record_was_made_by_its_study(name):
    runs = [run for run in records.load(name)["values"] if "recipe" in run]
    for run, (label, recipe) in zip(runs, studies_sas.STUDIES[name].runs, strict=True):
        assert run["label"] == label
        assert recipe.settings().items() <= run["recipe"].items()


def test_the_shipped_gates_open_and_all_assets_are_small():
    for name in files.SHIPPED:
        state, description = files.read(name)
        assert description["settings"] == {"method": "attngate", "block_size": 16, "top_k": 7, "pinned": True}
        assert (description["backbone"]["name"], len(state)) == ("HuggingFaceTB/SmolLM2-135M", 4 * 30)
    assert sum(path.stat().st_size for path in storage.ASSETS.rglob("*")) < 20e6


def test_doctor_names_a_kernel_that_is_wrong(teachkit, monkeypatch, capsys):
    assert "SAS decode, backend 'cpu'" in teachkit("doctor")
    monkeypatch.setattr(doctor, "KERNELS", {"Broken": lambda backend, _: [torch.tensor([float(len(backend))])]})
    assert teachkit("doctor") == 1
    assert "FAILED   Broken" in capsys.readouterr().out


def test_without_transformers_the_message_says_what_to_install(teachkit, monkeypatch):
    monkeypatch.setattr("teachkit.optional.find_spec", lambda name: None)
    assert teachkit("train sas").endswith("pip install transformers accelerate")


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
