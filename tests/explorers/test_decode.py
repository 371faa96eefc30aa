import numpy as np
import pytest

from tests.explorers.driver import drive, trace


def check_breakdown(explorer, run, **_):
    assert trace(explorer, "dense").x[-1] == (64 * 1024 if run == "This machine" else 512 * 1024)
    stages = [trace(explorer, name) for name in ("attention", "scoring", "Top-K")]
    assert np.sum([stage.y for stage in stages], 0) == pytest.approx(1)
    assert np.sum([stage.customdata for stage in stages], 0) == pytest.approx(trace(explorer, "sparse").y)
    assert trace(explorer, "reported Top-K").y == (0.21, 0.9)


def check_bytes(explorer, context, batch, bandwidth, **_):
    assert trace(explorer, "K and V").y[0] == pytest.approx(36 * 8 * 128 * 4 * context * batch / bandwidth / 1e6)


CHECKS = {"decode_breakdown": check_breakdown, "bytes_moved": check_bytes}


@pytest.mark.parametrize("name", CHECKS)
def test_every_extreme_corner_and_preset(name):
    drive(name, CHECKS[name])
