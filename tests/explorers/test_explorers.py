"""Drives each explorer from code. Jupyter swallows a callback's exception, so these look at the figure itself."""

import itertools
import json
import time

import ipywidgets as widgets
import numpy as np
import plotly.graph_objects as go
import pytest

from teachkit import explorers
from teachkit.experiments import records
from teachkit.experiments.bench_decode import bench_decode
from teachkit.experiments.recipes import preset
from teachkit.explorers.explorer import slider
from teachkit.explorers.live import locked_on


def trace(explorer, name):
    assert explorer.picture.figure is not None, explorer.picture.problem.value
    return next(each for each in explorer.picture.figure.data if each.name == name)


def scores_of(values):
    return [values[f"score_{i + 1}"] for i in range(values["count"])]


def check_threshold(explorer, k_top, **values):
    scores = scores_of(values)
    excess = np.maximum(np.array(scores) - sorted(scores)[::-1][min(k_top, len(scores) - 1)], 0)
    assert trace(explorer, "SAB's threshold").y == pytest.approx(excess / (excess.sum() or 1))
    assert np.sum(trace(explorer, "Jacobian of SAB's threshold").z, 0) == pytest.approx(0, abs=1e-7)


def check_gates(explorer, top_k, **values):
    gates = np.exp(scores_of(values)) / np.exp(scores_of(values)).sum()
    assert trace(explorer, "gates").y == pytest.approx(gates)
    own = trace(explorer, "softmax gates (SAS in training)").y[-1]
    assert own == pytest.approx(1 / (1 + np.sort(gates)[-top_k:].sum()))


def check_paths(explorer, output_step, k_trunc, **_):
    window = list(range(output_step - (output_step - 1) % (k_trunc or 99), output_step + 1))
    assert list(trace(explorer, "Full BPTT").x) == list(range(1, output_step + 1))
    assert list(trace(explorer, "Truncated BPTT").x) == window
    assert set(window) <= set(trace(explorer, "SAB").x) <= set(range(1, output_step + 1))


def check_attention(explorer, delay, k_top, k_att, **_):
    attention = np.array(trace(explorer, "attention").z)
    assert attention.shape == (delay + 20, (delay + 20) // k_att)
    assert (attention > 0).sum(1).max() <= k_top
    assert set(attention.sum(1).round(3)) == {0, 1}


def check_sweep(explorer, **budgets):
    (run,) = [
        run for run in records.load("sweep")["values"] if (budgets | {"seed": 0}).items() <= run["recipe"].items()
    ]
    assert list(trace(explorer, "seed 0").y) == [row["accuracy"] for row in run["history"]]


def check_breakdown(explorer, run, **_):
    assert trace(explorer, "dense").x[-1] == (16384 if run == "This machine" else 512 * 1024)
    stages = [trace(explorer, name) for name in ("attention", "scoring", "Top-K")]
    assert np.sum([stage.y for stage in stages], 0) == pytest.approx(1)
    assert np.sum([stage.customdata for stage in stages], 0) == pytest.approx(trace(explorer, "sparse").y)
    assert trace(explorer, "reported Top-K").y == (0.21, 0.9)


def check_bytes(explorer, context, batch, bandwidth, **_):
    assert trace(explorer, "K and V").y[0] == pytest.approx(36 * 8 * 128 * 4 * context * batch / bandwidth / 1e6)


CASES = {
    "threshold": (explorers.threshold, check_threshold),
    "gates": (explorers.gates, check_gates),
    "gradient_paths": (explorers.gradient_paths, check_paths),
    "attention_maps": (explorers.attention_maps, check_attention),
    "budget_sweep": (explorers.budget_sweep, check_sweep),
    "decode_breakdown": (lambda: explorers.decode_breakdown(bench_decode(16384, seconds=0)), check_breakdown),
    "bytes_moved": (explorers.bytes_moved, check_bytes),
}


def extremes(control):
    if isinstance(control, widgets.Checkbox):
        return [False, True]
    return [option[1] if isinstance(option, tuple) else option for option in (control.options[0], control.options[-1])]


@pytest.mark.parametrize("name", CASES)
def test_every_extreme_corner_and_preset(name):
    make, check = CASES[name]
    explorer = make()
    opening, ends = explorer.picture.canvas.json, {key: extremes(control) for key, control in explorer.controls.items()}
    for key, control in explorer.controls.items():
        for control.value in ends[key]:
            check(explorer, **explorer.values)
        explorer.buttons["Reset"].click()
        assert explorer.picture.canvas.json == opening
    corners = list(itertools.product(*ends.values()))
    for corner in corners[:: 1 if len(corners) <= 32 else 7]:
        explorer.set(**dict(zip(ends, corner, strict=True)))
        check(explorer, **explorer.values)
    for preset_name, button in explorer.buttons.items():
        button.click()
        check(explorer, **explorer.values)
        assert (explorer.picture.canvas.json == opening) == (preset_name == "Reset")
    assert any(stamp in opening for stamp in ("Measured here:", "Reported by the paper:", "Schematic:"))


def test_the_gates_open_on_the_slides_example():
    explorer = explorers.gates()
    assert trace(explorer, "softmax gates (SAS in training)").y == pytest.approx([1 / 4, 1 / 4, 1 / 2])
    assert trace(explorer, "raw scores as the bias").y == pytest.approx([1 / 3] * 3)


def test_mental_updates_extend_the_credit_and_leave_the_reads():
    explorer = explorers.gradient_paths()
    reached, read = set(trace(explorer, "SAB").x), trace(explorer, "the output's read").x
    explorer.set(mental_updates=False)
    assert set(trace(explorer, "SAB").x) < reached
    np.testing.assert_array_equal(trace(explorer, "the output's read").x, read)


def test_training_turns_wrong_answers_into_right_ones():
    explorer = explorers.attention_maps()
    assert trace(explorer, "prediction").text == tuple(f"{symbol} ✓" for symbol in trace(explorer, "target").text)
    explorer.set(step=0)
    assert sum("✗" in text for text in trace(explorer, "prediction").text) > 5


def test_a_failure_replaces_the_picture_and_stays_text():
    def plot(n):
        if n == 2:
            raise ValueError("<b>two</b>")
        return go.Figure(go.Bar(y=[n]))

    explorer = explorers.Explorer(plot, {"n": slider("n", [1, 2, 3], 1)})
    explorer.controls["n"].value = 2
    assert (explorer.figure, explorer.picture.canvas.layout.display) == (None, "none")
    assert "ValueError: &lt;b&gt;two&lt;/b&gt;" in explorer.picture.problem.value
    explorer.controls["n"].value = 3
    assert json.loads(explorer.picture.canvas.json)["data"][0]["y"] == [3]
    assert (explorer.picture.problem.value, explorer.picture.canvas.layout.display) == ("", None)


def finish(live):
    live.thread.join()
    assert [name for name, button in live.buttons.items() if button.disabled] == ["Stop"]
    return live.status.value


def test_the_train_button_learns_and_draws_its_curve():
    live = explorers.LiveTraining(preset("copying-live", length=10, stop_at=0.9))
    live.buttons["Train"].click()
    assert finish(live).startswith("Learned it")
    curve = trace(live, "validation accuracy").y
    assert curve[0] < 0.3 < 0.9 <= curve[-1]


def test_stop():
    live = explorers.LiveTraining(preset("copying-live", steps=10**6, stop_at=None))
    live.buttons["Train"].click()
    while live.status.value.startswith("Starting"):
        time.sleep(0.01)
    live.buttons["Stop"].click()
    assert finish(live).startswith("Stopped after")


def test_a_run_that_locks_on_says_so_and_offers_a_way_out():
    live = explorers.LiveTraining(preset("copying-live", validate_every=2, learning_rate=1e-5))
    live.init.value = "reversed"
    live.buttons["Another seed"].click()
    assert "locked onto the newest memories" in finish(live)
    assert live.seed.value == 1
    live.buttons["Recorded run"].click()
    assert "recorded training" in live.picture.canvas.json


def test_no_recorded_run_that_went_on_to_learn_would_have_been_called_locked():
    for run in records.load("live")["values"]:
        history = run["history"]
        assert run["test"]["accuracy"] < 0.99 or not any(locked_on(history[:n]) for n in range(len(history)))


def test_a_failure_in_training_shows():
    live = explorers.LiveTraining(preset("copying-live", learning_rate=float("inf")))
    live.buttons["Train"].click()
    assert finish(live) == "Training failed."
    assert "the loss is nan" in live.picture.problem.value
