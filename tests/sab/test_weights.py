import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd.functional import jacobian
from torch.testing import assert_close

from teachkit import sab
from teachkit.sab.weights import floored_weights


def t(values):
    return torch.tensor(values, dtype=torch.float64)


def slopes(scores, k_top):
    return jacobian(lambda a: sab.threshold_weights(a, k_top), t(scores))


@pytest.mark.parametrize(
    ("scores", "k_top", "weights"),
    [
        ([4, 3, 1, 0], 2, [0.6, 0.4, 0, 0]),
        ([0, 3, 1, 4], 2, [0, 0.4, 0, 0.6]),
        ([4, 3, 1, 0], 1, [1, 0, 0, 0]),
        ([4, 3, 1], 3, [0.6, 0.4, 0]),
        ([4, 3, 1], 9, [0.6, 0.4, 0]),
        ([4, 1, 1, 0], 2, [1, 0, 0, 0]),
        ([2, 2, 2, 1], 2, [0, 0, 0, 0]),
        ([4e-30, 3e-30, 1e-30, 0], 2, [0.6, 0.4, 0, 0]),
        ([7], 2, [0]),
        ([], 2, []),
        ([0, 0, 0, 0], None, [0.25] * 4),
    ],
)
def test_worked_by_hand(scores, k_top, weights):
    assert_close(sab.threshold_weights(t(scores), k_top), t(weights))


def test_gradient_flows_through_the_threshold():
    # α₁ = (a₁ - τ) / (a₁ + a₂ - 2τ), with a₁ - τ = 3 and a₂ - τ = 2
    row = t([2, -3, 1, 0]) / 25
    assert_close(slopes([4, 3, 1, 0], 2), torch.stack([row, -row, 0 * row, 0 * row]))


@pytest.mark.parametrize("scale", [1, 1e-9])
def test_the_floor_keeps_the_weights_and_bounds_their_gradient(scale):
    scores = scale * t([4, 3, 1, 0])
    assert torch.equal(floored_weights(scores, 2, 0.1), sab.threshold_weights(scores, 2))
    row = t([0.4, -0.6, 0.2, 0]) / (5 * scale + 0.1)
    assert_close(jacobian(lambda a: floored_weights(a, 2, 0.1), scores), torch.stack([row, -row, 0 * row, 0 * row]))


def test_the_released_code_has_two_epsilons():
    weigh = sab.ReleasedSAB(1, 1, 1, k_top=2).weigh
    assert_close(weigh(t([2e-7, 0, -1])), t([0.5, 0, 0]))
    assert_close(jacobian(weigh, t([2e-7, 0, -1]))[0], t([2.5e6, -2.5e6, 0]))  # 1e-7 / (2e-7)²


@pytest.mark.parametrize(("scores", "k_top"), [([4.3, 3, 1, 0], 1), ([2, 2, 2], 1), ([7], 3)])
def test_a_lone_weight_or_none_is_constant(scores, k_top):
    assert_close(slopes(scores, k_top), torch.zeros(len(scores), len(scores), dtype=torch.float64))


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=9), st.integers(1, 10))
def test_sparse_normalised_and_blind_to_shift_and_scale(scores, k_top):
    weights, tau = sab.threshold_weights(t(scores), k_top), sorted(scores)[::-1][min(k_top, len(scores) - 1)]
    assert (weights > 0).tolist() == [score > tau for score in scores]
    assert weights.sum().item() == pytest.approx(float(max(scores) > tau))
    assert_close(sab.threshold_weights(3 * t(scores) + 7, k_top), weights)


def test_leading_axes_are_independent():
    weights = sab.threshold_weights(t([[[4, 3, 1, 0], [2, 2, 2, 2]]]), 2)
    assert_close(weights, t([[[0.6, 0.4, 0, 0], [0, 0, 0, 0]]]))


def test_top_k_softmax():
    assert_close(sab.top_k_softmax(t([1, 3, 0.5, 2]).log(), 2), t([0, 0.6, 0, 0.4]))


@pytest.mark.parametrize("k_top", [0, -1, 2.5, True, "2"])
def test_bad_k_top(k_top):
    with pytest.raises(ValueError, match=f"k_top .* got {k_top!r}"):
        sab.threshold_weights(t([1, 2]), k_top)


@pytest.mark.parametrize("scores", [[1.0, 2.0], torch.tensor(1.0), torch.tensor([1, 2])])
def test_bad_scores(scores):
    with pytest.raises(ValueError, match="scores must be"):
        sab.threshold_weights(scores, 1)
