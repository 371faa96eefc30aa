"""Drives each explorer from code. Jupyter swallows a callback's exception, so these look at the figure itself."""

import json
import re
import shlex
import time

import numpy as np
import plotly.graph_objects as go
import pytest

from teachkit import explorers
from teachkit.experiments import records
from teachkit.experiments.sab.recipes import preset
from teachkit.experiments.sas.recipes import RECALL
from teachkit.explorers.explorer import slider
from teachkit.explorers.live import locked_on
from teachkit.plots import export
from tests.explorers.driver import drive, trace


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


def check_gate_gradients(explorer, gate, scope, top_k, **_):
    weights, gradient = trace(explorer, "weight").y, trace(explorer, "gradient").y
    everything = scope == "full" and gate in ("softmax", "sigmoid", "raw", "outer")
    assert np.count_nonzero(weights) == 1 + (4 if everything else top_k)
    assert any(gradient) != gate.startswith("none")


def check_both(explorer, k, **values):
    scores, (sab_weights, _, d_sab, d_sas) = scores_of(values), (each.y for each in explorer.figure.data)
    assert np.count_nonzero(sab_weights) <= k and np.count_nonzero(d_sab) <= k + 1
    assert (sum(d_sab), sum(d_sas), len(d_sas)) == pytest.approx((0, 0, len(scores)), abs=1e-9)


def check_text(explorer, before_end, layer, group, **_):
    recorded = records.load("sas-example")["values"]["methods"]
    assert list(trace(explorer, "SAS").y[:-1]) == recorded["SAS"]["blocks"][layer][group][-before_end]
    assert trace(explorer, "odds").y[0] == recorded["dense"]["odds"][-before_end]


def check_online(explorer, tiles, **_):
    so_far, whole = trace(explorer, "so far").y, np.array(trace(explorer, "softmax of all").y[: 3 * tiles])
    assert so_far == pytest.approx(whole / whole.sum(), rel=1e-4)


def check_tiles(explorer, tile, **_):
    _, skipping, lists = trace(explorer, "work").y
    assert lists <= skipping and (lists == skipping or tile > 1)


def check_ranks(explorer, top_k, **_):
    ranks = trace(explorer, "rank")
    assert [int(name[-1]) for _, name in sorted(zip(ranks.x, ranks.y, strict=True))] == sorted(
        (int(name[-1]) for name in ranks.y), reverse=True
    )
    assert sum("kept" in text for text in ranks.text) == top_k


CHECKS = {
    "threshold": check_threshold,
    "gates": check_gates,
    "gradient_paths": check_paths,
    "attention_maps": check_attention,
    "gate_gradients": check_gate_gradients,
    "both_papers": check_both,
    "real_text": check_text,
    "online_softmax": check_online,
    "tile_skipping": check_tiles,
    "top_k_by_rank": check_ranks,
}


@pytest.mark.parametrize("name", CHECKS)
def test_every_extreme_corner_and_preset(name):
    drive(name, CHECKS[name])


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
    live = explorers.LiveTraining(preset("copying-live", validate_every=2, steps=40, learning_rate=1e-5))
    live.init.value = "reversed"
    live.buttons["Another seed"].click()
    assert "locked onto recent memories" in finish(live)
    assert live.seed.value == 1
    live.buttons["Recorded run"].click()
    assert "recorded training" in live.picture.canvas.json


def test_no_recorded_run_that_went_on_to_learn_would_have_been_called_locked():
    for run in records.load("live")["values"] + records.load("lock-in")["values"]:
        history = run["history"]
        assert run["test"]["accuracy"] < 0.99 or not any(locked_on(history[:n]) for n in range(len(history)))


def test_a_failure_in_training_shows():
    live = explorers.LiveTraining(preset("copying-live", learning_rate=float("inf")))
    live.buttons["Train"].click()
    assert finish(live) == "Training failed."
    assert "the loss is nan" in live.picture.problem.value


def test_gates_train_live():
    pytest.importorskip("accelerate")
    live = explorers.LiveGates(RECALL.but(steps=30))
    live.variant.value = "distillation"
    live.buttons["Train"].click()
    assert finish(live).startswith("Done")
    hard = live.picture.figure.data[-1]
    assert (hard.name, hard.x[-1]) == ("distillation", 30) and hard.y[-1] < hard.y[0] / 2


def test_pasted_text_stays_text_and_a_book_is_refused(monkeypatch):
    explorer = explorers.real_text()
    draft, read = explorer.children[0].children
    draft.value = "word " * 100_000
    monkeypatch.setattr("teachkit.experiments.sas.example.language_model", lambda: pytest.fail("the model was loaded"))
    read.click()
    assert "640 tokens at most" in explorer.picture.problem.value

    pasted = records.load("sas-example")["values"]
    pasted["pieces"][0], pasted["pieces"][-1] = "<a href='x'>$y$", "<b>"
    monkeypatch.setattr("teachkit.experiments.sas.example.what_is_read", lambda *_, **__: pasted)
    draft.value = "short"
    read.click()
    assert trace(explorer, "text").text[0].startswith("&lt;a href='x'&gt;&#36;y&#36;")
    assert "“&lt;b&gt;”" in explorer.figure.layout.title.text


def test_save_figure_shows_a_command_that_makes_the_same_view(teachkit, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "browser", lambda: None)
    explorer = explorers.gate_gradients()
    explorer.set(gate="straight-through", top_k=3)
    explorer.save_button.click()
    (path,) = tmp_path.glob("figures/explorer/*.html")
    path.unlink()
    command = re.search("<code>teachkit (.*)</code>", explorer.saved.value)[1]
    assert shlex.split(command)[:2] == ["figures", "explorer/gate_gradients"]
    teachkit(command)
    assert explorer.figure.layout.title.text[3:-4] in path.read_text(encoding="utf-8")
