"""tests/fixtures holds a run in version 1 of each format. Every later release must open it."""

import shutil
from pathlib import Path

import pytest
import torch

from teachkit import sab, sas, storage
from teachkit.experiments import records, registry
from teachkit.experiments.sas import backbones, train
from teachkit.experiments.sas.corpus import Recall
from teachkit.experiments.sas.losses import validate
from teachkit.experiments.sas.recipes import GateRecipe
from teachkit.plots import export

STORED = Path(__file__).parent / "fixtures" / "v1"


def test_damaged_foreign_and_newer_files_are_named(tmp_path, monkeypatch):
    path = tmp_path / "model.safetensors"
    path.write_bytes((STORED / path.name).read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"model\.safetensors is cut short"):
        sab.load(path)
    torch.save({}, path)
    with pytest.raises(ValueError, match="not a safetensors file"):
        sab.load(path)
    with pytest.raises(ValueError, match=r"not a teachkit model: its format is 'teachkit\.checkpoint'"):
        sab.load(STORED / "checkpoint.safetensors")
    monkeypatch.setitem(storage.VERSIONS, "record", 99)
    records.save({}, tmp_path / "new.json")
    monkeypatch.undo()
    with pytest.raises(ValueError, match=r"format 99 .* upgrade teachkit"):
        records.load(tmp_path / "new.json")


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError("no space left")

    storage.write_atomically(tmp_path / "a", b"old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=r"could not write .*/a: no space"):
        storage.write_atomically(tmp_path / "a", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_stored_gates_score_what_their_record_says():
    pytest.importorskip("transformers")
    record = records.load(STORED / "sas" / "result.json")
    handle = sas.sparsify(backbones.load_model("recall-tiny"), gates=STORED / "sas")
    last = record["values"]["history"][-1]
    assert validate(handle.model, Recall(128).held_out("validation", 32))["loss"] == pytest.approx(last["loss"], 1e-2)


def test_a_stored_checkpoint_of_gates_resumes(tmp_path):
    pytest.importorskip("accelerate")
    shutil.copy(STORED / "sas" / "checkpoint.safetensors", tmp_path)
    record = records.load(STORED / "sas" / "result.json")
    recipe = GateRecipe.from_settings(record["settings"])
    curve = train(recipe, tmp_path, progress=False)["values"]["curve"]
    assert curve[:2] == record["values"]["curve"][:2]
    assert curve[-1] == pytest.approx(record["values"]["curve"][-1], 1e-2)


def test_a_stored_study_of_gates_prints_though_its_trials_and_labels_have_changed():
    table = registry.table(records.load(STORED / "sas" / "study.json"))
    assert "| SAS, our recipe | 2.487 " in table
    assert "Loss at top_k 31, on 6 test sequences" in table
    assert "100% at depth 0.9" in table


def test_a_stored_ledger_of_figures_opens():
    assert export.ledger(STORED) == {"a.svg": [export.digest(b"a")]}
