"""The SAS lessons' made-up pictures, against numbers that are worked out here without the package."""

import re

import numpy as np
import pytest
import torch

from teachkit import explorers
from teachkit.plots.both_papers import with_sab, with_sas
from teachkit.plots.sas import geometry
from tests.explorers.driver import drive, title


def words(explorer):
    return [re.sub("</?b>", "", each.text) for panel in explorer.drawn.panels for each in panel.words]


def softmax(numbers):
    return np.exp(numbers) / np.exp(numbers).sum()


def closed_form(scores, gate, scope, useful):
    """The paper's Eq. 5, and then the softmax's Jacobian, at top_k 3."""
    values = geometry.values_with(useful).numpy() @ geometry.WANTED.numpy()
    gates = np.append(softmax(scores), 1)
    read = np.ones(5)
    if scope == "sparse":
        read[np.argsort(-np.array(scores), kind="stable")[3]] = 0
    shares = read * np.exp(geometry.LOGITS)
    if gate == "outer":
        by_gate = shares / shares.sum() * values
    else:
        weights = shares * gates / (shares * gates).sum()
        by_gate = weights / gates * (values - weights @ values)
    return gates[:4] * (by_gate[:4] - gates[:4] @ by_gate[:4])


def check_geometry(explorer, gate, scope, top_k, useful, **scores):
    if gate == "hard":
        assert "gradient is zero" in title(explorer)
    elif gate == "distillation":
        pull = softmax(geometry.LOGITS[:4]) - softmax(list(scores.values()))
        assert {geometry.signed(each) for each in pull} <= set(words(explorer))
        assert f"Distillation raises block {pull.argmax() + 1}'s" in title(explorer)
    elif gate == "outer" and top_k == 3:
        inner, outer = (closed_form(list(scores.values()), each, scope, useful) for each in ("softmax", "outer"))
        for block in map(int, re.findall(r"Block (\d) has a poor value", title(explorer))):
            assert inner[block - 1] < 0 < outer[block - 1]
            assert f"its score ▲ rises {outer[block - 1]:+.2f}" in words(explorer)
        assert re.match(r"Block \d has a poor value\. The inner gate lowers|The outer gate pulls", title(explorer))
    elif gate == "softmax" and top_k == 3:
        pull = closed_form(list(scores.values()), gate, scope, useful)
        assert {f"{each:+.2f}".replace("-", "−") for each in pull} <= set(words(explorer))
        assert {f"gate<br>{each:.2f}" for each in softmax(list(scores.values()))} <= set(words(explorer))
        finding = f"block {pull.argmax() + 1}'s" if useful else f" {pull[3]:+.2f}"
        assert finding.replace("-", "−") in title(explorer)
        assert ("unchanged" in title(explorer)) == (not useful and scope == "sparse")
    else:
        openings = r"Training raises|Every score's|The outer|Block \d has a poor value|Block 4's value"
        assert re.match(openings, title(explorer))


def check_summaries(explorer, angle):
    expected = {0: "block B. The mean says A, and the box says B", 350: "block B. The mean says A, and the box says B"}
    assert title(explorer).endswith(expected[angle])


def check_signal(explorer):
    pull = closed_form(geometry.SCORES, "softmax", "sparse", useful=True)
    assert {f"{each:+.2f}".replace("-", "−") for each in pull} <= set(words(explorer))


def check_both(explorer, score_3, k):
    assert f"{k + 1 if k > 1 else 0} get a gradient under SAB, and 5 under SAS" in title(explorer)


@pytest.mark.parametrize(("method", "k", "jumps"), [(with_sab, 2, False), (with_sab, 1, True), (with_sas, 2, True)])
def test_whether_the_output_jumps_when_two_pieces_change_places(method, k, jumps):
    rival = [3, 2.5][k - 1]
    below, above = (float(method([3, 2.5, rival + step, 1.5, 1], k).output) for step in (-1e-6, 1e-6))
    assert (abs(above - below) > 1e-3) == jumps


CHECKS = {
    "gate_gradients": check_geometry,
    "block_summaries": check_summaries,
    "training_signal": check_signal,
    "both_papers": check_both,
}


@pytest.mark.parametrize("name", CHECKS)
def test_every_extreme_corner_and_preset(name):
    drive(name, CHECKS[name])


def test_the_box_is_fooled_where_the_lesson_says():
    assert title(explorers.block_summaries().at(angle=60)).endswith("block A. The mean says A, and the box says B")


def test_attn_gate_gives_the_score_worked_by_hand():
    assert title(explorers.attn_gate()).endswith(f"{(3 + 2) / 2**0.5:.1f}")


def test_the_outer_and_inner_gates_disagree_about_block_2():
    outer, inner = (geometry.example(geometry.SCORES, gate, "full").pull for gate in ("outer", "softmax"))
    assert outer.argmax() == 1
    assert inner[1] < 0
    assert "Block 2 has a poor value" in title(explorers.gate_gradients().at(gate="outer", scope="full"))


def test_a_dropped_blocks_gradient_ignores_its_value_unless_the_scope_is_full():
    def pulls(scope):
        return [geometry.example(geometry.SCORES, "softmax", scope, useful=useful).pull[3] for useful in (True, False)]

    assert pulls("sparse")[0] == pulls("sparse")[1] != 0
    assert pulls("full")[0] > 0 > pulls("full")[1]


def test_dragging_a_score_moves_the_output_only_with_gates():
    def output(gate, third):
        return geometry.example([2, 1.5, third, 0], gate).output

    assert torch.equal(output("hard", 1), output("hard", 1.25))
    assert output("softmax", 1.25)[0] > output("softmax", 1)[0]


def test_a_readers_gate_is_the_one_that_is_drawn():
    own = explorers.gate_gradients(gate=lambda scores, top_k: scores.sigmoid())
    assert words(own) == words(explorers.gate_gradients().at(gate="sigmoid")) != words(explorers.gate_gradients())


def test_a_gradient_that_is_not_a_number_is_named():
    assert "not a number" in geometry.what_training_does(torch.tensor([0.1, torch.nan, 0, 0]))


def test_the_title_for_a_readers_gate_names_the_score_that_falls_most():
    pull = torch.tensor([-0.1, 0.4, 0, -0.3])
    assert geometry.what_training_does(pull) == "Training raises block 2's score the most"
    assert geometry.what_training_does(pull, with_lowest=True).endswith(", and lowers block 4's the most")
    assert "lowers" not in geometry.what_training_does(pull.abs(), with_lowest=True)
