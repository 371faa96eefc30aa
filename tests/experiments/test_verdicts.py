import pytest
import torch

from teachkit.experiments import paired, verdicts
from teachkit.experiments.verdicts import Verdict, judge

NOISE = torch.randn(50, generator=torch.Generator().manual_seed(0)).double()


def test_intervals_are_paired():
    assert paired.difference((NOISE + 0.01).tolist(), NOISE.tolist()).interval == pytest.approx((0.01, 0.01))


def test_seeds_of_separate_runs_are_not_paired():
    """Two independent means have twice the variance of one, even if the lists happen to rise and fall together."""
    low, high = paired.difference_over_seeds((NOISE + 0.01).tolist(), NOISE.tolist()).interval
    assert high - low == pytest.approx(2 * 1.96 * float(NOISE.std()) * (2 / 50) ** 0.5, rel=0.1)


def test_an_interval_has_the_width_that_the_normal_law_gives():
    low, high = paired.difference(NOISE.tolist(), [0] * 50).interval
    assert high - low == pytest.approx(2 * 1.96 * float(NOISE.std()) / 50**0.5, rel=0.1)


def test_too_few_sequences_give_no_interval():
    assert f"{paired.difference([3.0], [1.0]):.1f}" == "2.0 (too few for an interval)"


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [
        ([82.4], [81.7], Verdict.TOO_FEW),
        ([90, 91, 92], [50, 60, 70], Verdict.REPRODUCED),
        ([50, 60, 70], [90, 91, 92], Verdict.DIFFERS),
        ([40, 95, 100], [70, 80, 85], Verdict.TOO_FEW),
    ],
)
def test_the_rule(ours, theirs, verdict):
    assert judge(paired.difference_over_seeds(ours, theirs), same_task=True) == verdict


@pytest.mark.parametrize(
    ("interval", "verdict"),
    [
        ((-0.9, 0.9), Verdict.NO_DIFFERENCE),
        ((0.1, 0.9), Verdict.NO_DIFFERENCE),
        ((-0.1, 1.1), Verdict.TOO_FEW),
        ((-1.1, 0.1), Verdict.TOO_FEW),
        ((0.1, 1.1), Verdict.REDUCED_SCALE),
        (None, Verdict.TOO_FEW),
    ],
)
def test_no_difference_needs_the_whole_interval_within_the_margin(interval, verdict):
    assert judge(paired.Estimate(0.0, interval), margin=1) == verdict


def test_without_a_margin_a_tie_is_undecided():
    assert judge(paired.Estimate(0.0, (0.0, 0.0))) == Verdict.TOO_FEW


def test_a_row_shows_what_decided_it():
    difference = verdicts.Difference(paired.Estimate(0.2, (-0.5, 0.7)), "points", margin=1)
    row = verdicts.table([verdicts.tested(1, "A beats B", "", "", "", difference)])
    assert "+0.2 points (-0.5 to +0.7), margin ±1" in row
    assert "no difference" in row
