"""A stopped run goes on from its own settings, whatever stopped it and whatever has changed since."""

import itertools
import json
import os
import signal
import sys

import pytest
from torch.testing import assert_close

from teachkit import migrations, sab, storage
from teachkit.experiments import folders
from teachkit.experiments.sab import preset, recipes, train
from teachkit.experiments.sab.training import start

SMALL = {"length": 5, "hidden_size": 8, "batch_size": 4, "steps": 12, "validate_every": 5, "validation_size": 4}


def checkpoint(folder):
    return storage.load_tensors(folder / "checkpoint.safetensors", "checkpoint")


def test_a_run_keeps_its_settings_after_its_preset_has_changed(tmp_path, monkeypatch):
    train(preset("copying", **SMALL), tmp_path / "whole")
    list(itertools.islice(start(preset("copying", **SMALL), sab.Copying(5), tmp_path / "stopped"), 4))
    monkeypatch.setitem(recipes.PRESETS, "copying", recipes.PRESETS["copying"].but(learning_rate=0.5, k_top=2))
    record = train(preset("copying", **SMALL), tmp_path / "stopped")
    assert record["settings"]["k_top"] == 5
    assert_close(checkpoint(tmp_path / "stopped")[0], checkpoint(tmp_path / "whole")[0], rtol=0, atol=0)


def test_another_request_is_still_refused(tmp_path):
    train(preset("copying", **SMALL, k_top=3), tmp_path)
    with pytest.raises(ValueError, match=r"holds another run \(k_top 3, not 5\)"):
        train(preset("copying", **SMALL), tmp_path)


def test_a_run_of_the_first_release_is_known_by_that_releases_preset(tmp_path, monkeypatch):
    stored = json.loads(migrations.FIRST_PRESETS.read_bytes())["sab/copying"] | {"steps": 7}
    storage.save_tensors(tmp_path / "checkpoint.safetensors", "checkpoint", {}, {"settings": stored})
    monkeypatch.setitem(recipes.PRESETS, "copying", recipes.PRESETS["copying"].but(k_top=2))
    assert folders.recipe_to_run(preset("copying", steps=7), tmp_path).k_top == 5
    assert folders.recipe_to_run(preset("copying", steps=8), tmp_path).k_top == 2


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
@pytest.mark.parametrize(("number", "raised"), [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)])
@pytest.mark.parametrize(("during", "saved_step"), [("backward", 4), ("rates", 5), ("validate", 5)])
def test_a_signal_saves_the_run_wherever_it_lands(tmp_path, number, raised, during, saved_step):
    recipe = preset("copying", **SMALL)
    train(recipe, tmp_path / "whole")
    training = start(recipe, sab.Copying(5), tmp_path / "stopped")
    usual = getattr(training, during)

    def signalling(*arguments):
        if training.progress.step >= 4:
            os.kill(os.getpid(), number)
        return usual(*arguments)

    setattr(training, during, signalling)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    with pytest.raises(raised):
        training.run("loss", progress=False)
    signal.signal(signal.SIGINT, before)
    assert checkpoint(tmp_path / "stopped")[1]["progress"]["step"] == saved_step
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    history = train(recipe, tmp_path / "stopped")["values"]["history"]
    assert history == checkpoint(tmp_path / "whole")[1]["progress"]["history"]
    assert_close(checkpoint(tmp_path / "stopped")[0], checkpoint(tmp_path / "whole")[0], rtol=0, atol=0)
