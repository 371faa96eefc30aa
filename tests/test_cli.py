from importlib.metadata import version

import pytest
import torch

from teachkit import doctor, storage
from teachkit.experiments import records
from teachkit.experiments.sas import studies as studies_sas
from teachkit.sas.hf import files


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
