"""tests/fixtures holds a run in version 1 of each format. Every later release must open it."""

import shutil
from pathlib import Path

import pytest

from teachkit.experiments import records
from teachkit.experiments.sab.evaluation import evaluate
from teachkit.experiments.sab.recipes import preset
from teachkit.experiments.sab.training import train

STORED = Path(__file__).parents[1] / "fixtures" / "v1"


def test_a_stored_model_scores_what_its_record_says():
    assert evaluate(STORED)["loss"] == pytest.approx(
        records.load(STORED / "result.json")["values"]["test"]["loss"], 1e-3
    )


def test_a_stored_checkpoint_resumes(tmp_path):
    shutil.copy(STORED / "checkpoint.safetensors", tmp_path)
    record = records.load(STORED / "result.json")
    recipe = {
        name: value for name, value in record["settings"].items() if name not in ("input_size", "output_size", "data")
    }
    values = train(preset(**recipe), tmp_path)["values"]
    assert values["history"][:2] == record["values"]["history"][:2]
    assert values["test"]["loss"] == pytest.approx(record["values"]["test"]["loss"], 1e-3)
