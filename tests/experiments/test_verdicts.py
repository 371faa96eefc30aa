import pytest
import torch

from teachkit.experiments import paired
from teachkit.experiments.verdicts import Verdict, judge

NOISE = torch.randn(50, generator=torch.Generator().manual_seed(0)).double()


def test_intervals_are_paired():
    assert paired.difference((NOISE + 0.01).tolist(), NOISE.tolist()).interval == pytest.approx((0.01, 0.01))
    closed = paired.gap_closed(*((NOISE + shift).tolist() for shift in (1, 4, 0)))
    assert closed.interval == pytest.approx((0.75, 0.75))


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
