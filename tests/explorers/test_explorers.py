"""Each explorer's picture against values that are worked out here, and the words on it against the picture."""

import numpy as np
import pytest
import torch

from teachkit import explorers, sab
from teachkit.plots import theme
from teachkit.sab import credit
from tests.explorers.driver import click, drive, title, trace


def scores_of(values):
    return np.array([values[f"score_{i + 1}"] for i in range(values["count"])], float)


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum()


def threshold_by_hand(scores, k_top):
    excess = np.maximum(scores - sorted(scores)[::-1][min(k_top, len(scores) - 1)], 0)
    return excess / (excess.sum() or 1)


def check_threshold(explorer, k_top, rule, **values):
    scores = scores_of(values)
    weights = threshold_by_hand(scores, k_top)
    slopes = np.array(trace(explorer, f"Jacobian of {rule}").z)
    assert trace(explorer, "SAB's threshold").y == pytest.approx(weights)
    if rule == "softmax":
        assert slopes == pytest.approx(np.diag(softmax(scores)) - np.outer(*[softmax(scores)] * 2), abs=1e-8)
    elif rule == "SAB's threshold" and len(set(scores)) == len(scores):
        nudged = [threshold_by_hand(scores + 1e-7 * unit, k_top) for unit in np.eye(len(scores))]
        assert slopes == pytest.approx((np.array(nudged) - weights).T / 1e-7, abs=1e-4)
    if "scores get gradient" in title(explorer):
        assert f"{slopes.any(0).sum()} scores get gradient" in title(explorer)
    if "the one that sets the threshold" in title(explorer):
        assert slopes[:, weights == 0].any()


def check_gates(explorer, top_k, **values):
    gates = softmax(scores_of(values))
    assert trace(explorer, "gates").y == pytest.approx(gates)
    own = trace(explorer, "softmax gates (SAS in training)").y[-1]
    assert own == pytest.approx(1 / (1 + np.sort(gates)[-top_k:].sum()))
    assert "SAB" not in explorer.picture.canvas.json + "".join(explorer.buttons)


def check_paths(explorer, output_step, k_trunc, hops, **_):
    window = list(range(output_step - (output_step - 1) % (k_trunc or 99), output_step + 1))
    assert list(trace(explorer, "Full BPTT").x) == list(range(1, output_step + 1))
    assert list(trace(explorer, "Truncated BPTT").x) == window
    assert set(window if hops >= 3 else [output_step]) <= set(trace(explorer, "SAB").x)
    assert max(trace(explorer, "SAB").x) == output_step


def check_attention(explorer, delay, k_top, k_att, **_):
    attention = np.array(trace(explorer, "attention").z)
    assert attention.shape == (delay + 20, (delay + 20) // k_att)
    assert (attention > 0).sum(1).max() <= k_top
    assert set(attention.sum(1).round(3)) == {0, 1}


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


def check_online(explorer, tiles, **_):
    whole = np.array(trace(explorer, "softmax of all").y[: 3 * tiles])
    assert trace(explorer, "so far").y == pytest.approx(whole / whole.sum(), rel=1e-4)


def check_tiles(explorer, tile, **_):
    dense, skipping, lists = trace(explorer, "work").y
    assert 0 < lists <= skipping <= dense == 1
    assert tile > 1 or lists == skipping


def check_bisection(explorer, round_number, top_k, **_):
    bars = trace(explorer, "scores")
    green = [block for block, colour in enumerate(bars.marker.color) if colour == theme.TEAL]
    guess = trace(explorer, "guess").y[-1]
    reaching = [block for block, score in enumerate(bars.y) if score >= guess]
    widths = list(trace(explorer, "range").y)
    assert widths == [64, 32, 16, 8, 4, 2][: len(widths)]
    assert f"Round {len(widths)}: {len(reaching)} score" in title(explorer)
    if round_number == 6 or len(reaching) == top_k:
        assert green == sorted(sorted(range(16), key=lambda block: -bars.y[block])[:top_k])
    else:
        assert green == reaching
        assert ("higher" if len(reaching) > top_k else "lower") in title(explorer)


CHECKS = {
    "threshold": check_threshold,
    "gates": check_gates,
    "gradient_paths": check_paths,
    "attention_maps": check_attention,
    "gate_gradients": check_gate_gradients,
    "both_papers": check_both,
    "online_softmax": check_online,
    "tile_skipping": check_tiles,
    "top_k_by_bisection": check_bisection,
}


@pytest.mark.parametrize("name", CHECKS)
def test_every_extreme_corner_and_preset(name):
    drive(name, CHECKS[name])


def test_nearly_tied_scores_keep_the_weights_and_make_the_gradients_ten_times_as_large():
    explorer = explorers.threshold()
    before = np.array(trace(explorer, "Jacobian of SAB's threshold").z)
    explorer.choose_preset("Nearly tied")
    assert trace(explorer, "SAB's threshold").y == pytest.approx([0.6, 0.4, 0, 0])
    assert np.array(trace(explorer, "Jacobian of SAB's threshold").z) == pytest.approx(10 * before)
    assert before[0] == pytest.approx([0.08, -0.12, 0.04, 0])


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


def test_credit_vanishes_under_bptt_is_cut_by_truncation_and_stays_under_sab():
    explorer = explorers.credit_by_delay()
    assert "SAB" not in explorer.picture.canvas.json
    explorer.set(shown="both, and SAB", delay=300, trained=True)
    full, truncated, with_sab = (np.array(each.customdata) for each in explorer.figure.data if each.xaxis == "x2")
    assert full[-1] < full[0] / 1000
    assert truncated[0] == pytest.approx(full[0])
    assert not truncated[1:].any()
    assert with_sab[-1] > with_sab[0] / 2

    model = sab.pretrained("copy-100").double()
    x, target = sab.Copying(300).example()
    x = x.double().requires_grad_()
    state = None
    for x_t in x[:, :311].unbind(1):
        state = model.cell(x_t, state)
    model.readout(torch.cat([state[0], 0 * state[0]], -1))[0, target[0, 310]].backward()
    assert full[-1] == pytest.approx(float(x.grad[0, :10].norm(dim=-1).sum()))


def test_each_hop_adds_its_steps():
    explorer = explorers.gradient_paths()
    x, target = sab.Copying(16).example()
    whole = credit.trace(sab.pretrained("copy-100"), x[0], 33, int(target[0, 32]), k_top=3, k_trunc=3)
    sources = {edge.source for edge in whole.reads + whole.thresholds if edge.step == 33}
    local = {step for start in sources | {33} for step in range(start - (start - 1) % 3, start + 1)}
    assert len(sources) == 4
    assert local < set(whole.reached)
    for hops, steps in enumerate([{33}, sources | {33}, local, set(whole.reached)], 1):
        explorer.set(hops=hops)
        assert set(trace(explorer, "SAB").x) == steps


def test_mental_updates_extend_the_credit_and_leave_the_reads():
    explorer = explorers.gradient_paths()
    reached = set(trace(explorer, "SAB").x)
    read = trace(explorer, "the output's read").x
    explorer.set(mental_updates=False)
    assert set(trace(explorer, "SAB").x) < reached
    np.testing.assert_array_equal(trace(explorer, "the output's read").x, read)


def test_training_turns_wrong_answers_into_right_ones():
    explorer = explorers.attention_maps()
    assert trace(explorer, "prediction").text == tuple(f"{symbol} ✓" for symbol in trace(explorer, "target").text)
    explorer.set(step=0)
    assert sum("✗" in text for text in trace(explorer, "prediction").text) > 5


class Sigmoid(sab.SAB):
    def weigh(self, scores):
        return scores.sigmoid()


class Newest(sab.SAB):
    def score(self, provisional, keys):
        return torch.arange(keys.shape[1], dtype=keys.dtype).expand(len(keys), -1)


@pytest.mark.parametrize("kind", [sab.SAB, sab.ReleasedSAB, Sigmoid, Newest])
def test_a_readers_model_and_sequence_are_the_ones_that_are_drawn(kind):
    torch.manual_seed(0)
    model = kind(3, 8, 1, k_top=3, k_att=3, k_trunc=12, backend="reference").double()
    x = torch.randn(1, 25, 3, dtype=torch.float64, requires_grad=True)
    run = model(x)
    run.outputs[0, 19, 0].backward()

    paths = explorers.gradient_paths(model, x[0])
    click(paths, "SAB", x=20)
    credits = x.grad[0].norm(dim=-1)
    assert trace(paths, "SAB").customdata == pytest.approx(credits[credits > 1e-14].tolist())

    maps = explorers.attention_maps(model, x)
    click(maps, "attention", y=20)
    assert trace(maps, "weights").y == pytest.approx(run.attention[0, 19].tolist())
    assert trace(maps, "weights").x[0] == (0 if kind is sab.ReleasedSAB else 3)
    for explorer in (paths, maps):
        for preset in explorer.presets:
            explorer.choose_preset(preset)
            assert explorer.figure, explorer.picture.problem.value
    assert (model.k_top, model.k_att, model.training) == (3, 3, True)


@pytest.mark.parametrize("make", [explorers.gradient_paths, explorers.attention_maps])
def test_what_cannot_be_looked_inside_is_refused_and_one_step_is_enough(make):
    with pytest.raises(ValueError, match="model must be a sab"):
        make(sab.LSTM(3, 8, 1))
    with pytest.raises(ValueError, match="x is needed"):
        make(sab.SAB(3, 8, 1))
    with pytest.raises(ValueError, match="input_size=10"):
        make(x=torch.zeros(5, 3))
    explorer = make(x=torch.ones(1, 10))
    assert "Step 1 reads" in title(explorer)
