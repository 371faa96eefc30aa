import itertools
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.testing import assert_close

from teachkit import sab, storage
from teachkit.data import generator
from teachkit.experiments import folders, loop
from teachkit.experiments.sab import training as train_sab
from teachkit.experiments.sab.evaluation import evaluate
from teachkit.experiments.sab.recipes import PRESETS, preset
from teachkit.experiments.settings import parse_settings
from teachkit.sab import zoo

SMALL = {"hidden_size": 8, "score_size": 4, "batch_size": 4, "steps": 12, "validate_every": 5, "validation_size": 4}
TINY = preset(length=5, **SMALL)


def start(folder=None, **changes):
    return train_sab.start(TINY.but(**changes), sab.Copying(TINY.length), folder)


def tensors(folder):
    return storage.load_tensors(folder / "checkpoint.safetensors", "checkpoint")[0]


def test_training_learns_to_copy(tmp_path):
    values = train_sab.train(preset("copying-live", length=10, stop_at=0.95), tmp_path)["values"]
    assert values["history"][0]["accuracy"] < 0.3
    assert values["test"]["accuracy"] > 0.9
    assert evaluate(tmp_path) == values["test"]


@pytest.mark.parametrize("model", zoo.MODELS)
def test_every_model_trains_and_reloads(model, tmp_path, mnist):
    record = train_sab.train(preset("pmnist", model=model, length=49, k_att=4, **SMALL).unasked(), tmp_path, mnist[0])
    kept = tensors(tmp_path)
    assert len({row["loss"] for row in record["values"]["history"]}) == 4
    assert_close(sab.load(tmp_path).state_dict(), storage.under("best", kept))
    assert evaluate(tmp_path, data=mnist[0]) == record["values"]["test"]


@pytest.mark.parametrize("name", [name for name in PRESETS if "cifar" not in name])
def test_every_preset_runs(name, tmp_path, mnist):
    (tmp_path / "a.txt").write_text("some text to learn from\n" * 300)
    recipe = preset(name, **SMALL | {"steps": 2})
    data = {"copying": None, "adding": None, "pmnist": mnist[0], "pfashion": mnist[0]}.get(
        recipe.task, tmp_path / "a.txt"
    )
    assert train_sab.train(recipe, tmp_path / "run", data)["values"]["step"] == 2


def test_a_seed_decides_the_run_and_leaves_the_global_one_alone():
    before = torch.get_rng_state()
    first, same, other = (start(seed=seed) for seed in (1, 1, 2))
    for training in (first, same, other):
        list(training)
    assert first.progress.history == same.progress.history != other.progress.history
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("changes", [{}, {"model": "lstm"}, {"curriculum": 0.5, "shift_grid": True}])
def test_resuming_equals_an_unbroken_run(tmp_path, changes):
    list(start(tmp_path / "whole", **changes))
    for steps in (3, 4):
        assert len(list(itertools.islice(start(tmp_path / "broken", **changes), steps))) == steps
    resumed = start(tmp_path / "broken", **changes)
    assert resumed.progress.step == 7
    list(resumed)
    assert_close(tensors(tmp_path / "broken"), tensors(tmp_path / "whole"), rtol=0, atol=0)


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
def test_the_command_resumes_after_a_kill_and_after_ctrl_c(tmp_path):
    """The child saves at every step, so the kill is likely to land inside a save."""
    recipe, out = TINY.but(steps=400, validate_every=100), tmp_path / "broken"
    program = "from teachkit.experiments import loop; loop.SAVE_EVERY = 0; from teachkit.cli import main; main()"
    program = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {program}"  # as at a terminal
    settings = [f"--set={name}={getattr(recipe, name)}" for name in ("length", *SMALL)]
    train_sab.train(recipe, tmp_path / "whole")
    path, step = out / "checkpoint.safetensors", 0
    for stop in (signal.SIGKILL, signal.SIGINT):
        child = subprocess.Popen([sys.executable, "-c", program, "train", "sab", "--out", out, *settings])
        while not path.exists() or storage.load_tensors(path, "checkpoint")[1]["progress"]["step"] < step + 10:
            assert child.poll() is None
            time.sleep(0.01)
        child.send_signal(stop)
        assert child.wait() != 0
        step = storage.load_tensors(path, "checkpoint")[1]["progress"]["step"]
    train_sab.train(recipe, out)
    assert_close(tensors(out), tensors(tmp_path / "whole"), rtol=0, atol=0)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_EVERY", -1)
    training = start(tmp_path)
    with pytest.raises(FloatingPointError, match=r"loss is nan after 7 steps.*last good checkpoint"):
        for now in training:
            if now.step == 7:
                training.model.readout.bias.data.fill_(torch.nan)
    assert start(tmp_path).progress.step == 6
    assert all(tensor.isfinite().all() for tensor in tensors(tmp_path).values())


def test_gradients_that_overflow_are_skipped_and_a_stall_rewinds():
    training = start(steps=100, validate_every=100)
    for now in itertools.islice(training, 3 + loop.STALL):
        if now.step == 3:
            training.model.readout.bias.register_hook(lambda gradient: gradient * torch.inf)
    assert (training.progress.skipped, training.progress.rewinds) == (loop.STALL, 1)
    assert_close(training.model.state_dict(), start().model.state_dict())


@pytest.mark.parametrize("finished", [True, False])
def test_a_folder_with_another_run_is_left_alone(tmp_path, finished):
    train_sab.train(TINY, tmp_path) if finished else start(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ValueError, match=r"holds another run \(k_top 5, not 3\)"):
        train_sab.train(TINY.but(k_top=3), tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_second_command_waits_for_the_folder_and_is_then_refused(tmp_path, capsys):
    with ThreadPoolExecutor() as pool:
        with folders.claim(tmp_path, {}, "model.safetensors"):
            second = pool.submit(train_sab.train, TINY.but(k_top=3), tmp_path)
            while "Waiting" not in capsys.readouterr().err:
                assert not second.done()
                time.sleep(0.01)
            start(tmp_path)
        with pytest.raises(ValueError, match="holds another run"):
            second.result()


def test_weights_without_a_run_are_left_alone_and_lost_ones_are_written_again(tmp_path):
    train_sab.train(TINY, tmp_path)
    weights = (tmp_path / "model.safetensors").read_bytes()
    (tmp_path / "model.safetensors").unlink()
    train_sab.train(TINY, tmp_path)
    for name in ("result.json", "checkpoint.safetensors"):
        (tmp_path / name).unlink()
    with pytest.raises(ValueError, match=r"holds another run's model\.safetensors"):
        train_sab.train(TINY.but(seed=1), tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() == weights


def test_a_changed_text_is_another_run(tmp_path):
    text, recipe = tmp_path / "a.txt", preset("text", length=5, **SMALL)
    text.write_text("abc" * 100)
    train_sab.train(recipe, tmp_path / "run", text)
    text.write_text("acb" * 100)
    with pytest.raises(ValueError, match="holds another run"):
        train_sab.train(recipe, tmp_path / "run", text)


def test_the_curriculum_never_passes_the_length():
    recipe = preset("copying-curriculum")
    delays = [train_sab.curriculum_delay(recipe, step, generator(0, "train", step)) for step in range(recipe.steps)]
    assert (min(delays), max(delays[:100]), max(delays)) == (1, 1, 100)


def test_the_rate_rises_sinks_to_a_quarter_and_falls_to_zero():
    recipe = preset(warmup=10, peak_until=100, steps=1000, decay=0.2)
    rates = [recipe.rate(step) for step in (4, 100, 200, 400, 800, 900)]
    assert rates == pytest.approx([0.5, 1, 0.5, 0.25, 0.25, 0.125])


def test_a_shifted_grid_changes_the_gradient_and_not_the_loss():
    fixed, shifted = start(), start(shift_grid=True)
    losses = fixed.backward(1), shifted.backward(1)
    assert losses[0] == losses[1]
    assert not torch.allclose(fixed.model.cell.weight_hh.grad, shifted.model.cell.weight_hh.grad)


def test_settings_from_the_command_line():
    pairs = ["k_top=None", "learning_rate=1e-3", "model=lstm", "shift_grid=True", "snapshot_at=[1,2]"]
    assert list(parse_settings(pairs).values()) == [None, 0.001, "lstm", True, [1, 2]]


@pytest.mark.parametrize(
    "change",
    [{"k_tops": 3}, {"steps": 0}, {"learning_rate": "fast"}, {"model": "gru"}, {"model": "transformer"}, {"beta2": 2}],
)
def test_bad_settings_are_named(change):
    ((name, value),) = change.items()
    with pytest.raises(ValueError, match=f"{name}|{value}"):
        preset(**change)


@pytest.mark.parametrize(
    "settings",
    [
        "model=lstm k_trunc=5",
        "model=attention k_trunc=5",
        "model=attention-truncated k_top=3",
        "model=lstm-truncated k_att=3",
        "model=lstm scorer_rate=0.5",
        "model=lstm init=reversed",
        "model=released score_size=8",
        "model=released gradient_floor=0.2",
        "k_top=none gradient_floor=0.2",
        "init=wide query_scale=2",
        "task=adding stop_at=0.9",
        "steps=10 snapshot_at=[5,20]",
        "steps=10 peak_until=10",
    ],
)
def test_a_setting_with_no_effect_is_refused(settings, tmp_path):
    changes = parse_settings(settings.split())
    with pytest.raises(ValueError, match=f"^{list(changes)[-1]}=.* would have no effect"):
        train_sab.train(preset(**changes), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_record_gives_the_budgets_that_the_model_had(tmp_path):
    record = train_sab.train(TINY.but(model="attention", k_top=None), tmp_path)
    assert (record["settings"]["k_top"], record["settings"]["k_trunc"]) == (None, None)
