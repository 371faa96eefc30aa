"""Each explorer's picture against values that are worked out here, and the words on it against the picture."""

import numpy as np
import pytest

from teachkit import explorers
from tests.explorers.driver import drive, title, trace


def scores_of(values):
    return np.array([values[f"score_{i + 1}"] for i in range(values["count"])], float)


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum()


def threshold_by_hand(scores, k_top):
    excess = np.maximum(scores - sorted(scores)[::-1][min(k_top, len(scores) - 1)], 0)
    return excess / (excess.sum() or 1)


def check_gates(explorer, top_k, **values):
    gates = softmax(scores_of(values))
    assert trace(explorer, "gates").y == pytest.approx(gates)
    own = trace(explorer, "softmax gates (SAS in training)").y[-1]
    assert own == pytest.approx(1 / (1 + np.sort(gates)[-top_k:].sum()))
    assert "SAB" not in explorer.picture.canvas.json + "".join(explorer.buttons)


def check_gate_gradients(explorer, gate, scope, top_k, value, logit):
    weights = np.array(trace(explorer, "weight").y)
    gradient = trace(explorer, "gradient").y
    everything = scope == "full" and gate in ("softmax", "sigmoid", "raw", "capped", "outer")
    assert np.count_nonzero(weights) == 1 + (4 if everything else top_k)
    assert any(gradient) != gate.startswith("none")
    if gate == "softmax":
        gates = softmax(np.array([1.5, 1, 0.5, 0]))
        values = np.array([1, 0.25, -1, value])
        pulls = weights[:4] * (values - weights[:4] @ values)
        assert gradient == pytest.approx(pulls - gates * pulls.sum(), abs=1e-9)


def check_both(explorer, k, **values):
    scores = scores_of(values)
    sab_weights, sas_weights, d_sab, d_sas = (np.array(each.y) for each in explorer.figure.data)
    worth = np.array([1, 0.25, -1, 2, 0.5, -0.5])[: len(scores)]
    chosen = np.isin(np.arange(len(scores)), np.argsort(-scores, kind="stable")[:k])
    mass = softmax(scores) * chosen
    pulls = sas_weights[:-1] * (worth - sas_weights[:-1] @ worth)
    assert sab_weights == pytest.approx(threshold_by_hand(scores, k))
    assert sas_weights == pytest.approx(np.append(mass, 1) / (1 + mass.sum()))
    assert d_sas == pytest.approx(pulls - softmax(scores) * pulls.sum(), abs=1e-9)
    if sab_weights.any():
        total = (scores[sab_weights > 0] - scores[sab_weights == 0].max()).sum()
        assert d_sab[sab_weights > 0] == pytest.approx(((worth - sab_weights @ worth) / total)[sab_weights > 0])


CHECKS = {"gates": check_gates, "gate_gradients": check_gate_gradients, "both_papers": check_both}


@pytest.mark.parametrize("name", CHECKS)
def test_every_extreme_corner_and_preset(name):
    drive(name, CHECKS[name])


def test_the_gates_open_on_the_slides_example():
    explorer = explorers.gates()
    assert trace(explorer, "softmax gates (SAS in training)").y == pytest.approx([1 / 4, 1 / 4, 1 / 2])
    assert trace(explorer, "raw scores added to the logits").y == pytest.approx([1 / 3] * 3)


def test_the_outer_and_inner_gates_disagree_about_a_block():
    explorer = explorers.gate_gradients()
    explorer.choose_preset("Outer gate")
    assert trace(explorer, "gradient").y[1] > 0.02
    assert trace(explorer, "gradient with SAS's gate").y[1] < -0.02
    assert "would raise block 2's score" in title(explorer)


def test_a_readers_gate_is_the_one_that_is_drawn():
    explorer = explorers.gate_gradients(gate=lambda scores, top_k: 2 * scores.exp())
    mass = np.array([2 * np.exp(1.5), 2 * np.exp(1 + 2), 0, 0, 1])
    assert trace(explorer, "weight").y == pytest.approx(mass / mass.sum())
    assert "shape" in explorers.gate_gradients(gate=lambda scores, top_k: scores.sum()).picture.problem.value
