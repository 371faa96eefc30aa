from importlib.metadata import version
from pathlib import Path

import pytest
import torch

from teachkit import cli, doctor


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
        ("figures explorer/threshold --set k_top=99", "k_top must be a value that its control offers"),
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


def test_train_then_eval_of_gates_in_the_home_folder(teachkit, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert f"Saved in {tmp_path / 'home' / 'run'}" in teachkit("train sas --set steps=3 --out=~/run")
    heading, table = teachkit("eval ~/run --top-k 1 --top-k 4 --beside quest --size 8").strip().split("\n\n")
    assert heading == "Loss on 8 test sequences of 128 tokens, with blocks of 8 tokens and top_k 1, 4."
    labels = [line.split("|")[1].strip() for line in table.splitlines()[2:]]
    assert labels == ["run, top_k 1", "run, top_k 4", "quest, top_k 1", "quest, top_k 4", "dense"]
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


@pytest.mark.parametrize(
    ("command", "function"),
    [
        ("site --out=~/x", "site.write"),
        ("lab --folder=~/x", "lab.prepare"),
        ("figures sab --out=~/x", "figures.build.build"),
        ("figures --deck=~/x", "figures.build.build"),
        ("reproduce copying --results=~/x", "experiments.registry.reproduce"),
    ],
)
def test_path_options_expand_the_home_folder(teachkit, monkeypatch, command, function):
    def report(*arguments):
        raise ValueError(Path.home() / "x" in arguments)

    monkeypatch.setattr(f"teachkit.{function}", report)
    assert teachkit(command) == "teachkit: True"


def test_sab_learns_the_named_column_and_says_what_it_read(teachkit, tmp_path, monkeypatch, capsys):
    (tmp_path / "a.csv").write_text("title,body\n" + "XYZ,abc cab\n" * 100)
    options = "--data a.csv --column body --out run --set steps=1 --set length=8 --set model=lstm"
    monkeypatch.setattr("sys.argv", ["teachkit", "train", "sab", "text", *options.split()])
    with pytest.raises(SystemExit):
        cli.main()
    read = "Read a.csv: 1 file (a.csv), 100 documents, column 'body'. Characters: train 720, validation 40, test 40."
    assert read in capsys.readouterr().err
    assert '"alphabet":"\\n abc"' in (tmp_path / "run" / "result.json").read_text()


def test_doctor_names_a_kernel_that_is_wrong(teachkit, monkeypatch, capsys):
    assert "SAS decode, backend 'cpu'" in teachkit("doctor")
    monkeypatch.setattr(doctor, "KERNELS", {"Broken": lambda backend, _: [torch.tensor([float(len(backend))])]})
    assert teachkit("doctor") == 1
    assert "FAILED   Broken" in capsys.readouterr().out


def test_without_transformers_the_message_says_what_to_install(teachkit, monkeypatch):
    monkeypatch.setattr("teachkit.optional.find_spec", lambda name: None)
    assert teachkit("train sas").endswith("pip install transformers accelerate")
