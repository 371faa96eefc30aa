from dataclasses import replace

import numpy as np
import pytest

from teachkit.experiments import records
from teachkit.experiments.bench import rows
from teachkit.experiments.bench.decode import bench_decode
from teachkit.explorers.sas import decode
from teachkit.plots.sas.decode import breakdown_figure
from teachkit.sas.traffic import Shape
from tests.explorers.driver import drive, trace


def check_breakdown(explorer, run, batch, budget):
    longest = (64 if run == "this machine" else 512) * 1024 // batch
    assert trace(explorer, "dense").x[-1] == longest
    assert np.sum([trace(explorer, name).y for name in ("attend", "score", "Top-K")], 0) == pytest.approx(1)
    assert trace(explorer, "reported Top-K").y == (0.21, 0.9)
    assert explorer.controls["budget"].disabled == (run == "H200, plain PyTorch")
    if run in ("H100", "H200", "recorded CPU"):
        stored = records.load(decode.RECORDS[run])["values"]
        row = next(row for row in stored if (row["context"], row["batch"], row["budget"]) == (longest, batch, budget))
        assert trace(explorer, "sparse").y[-1] == row["step"]
        assert trace(explorer, "Top-K").customdata[-1] == row["top_k"]
        assert f"{row['dense'] / row['step']:.1f}×" in explorer.figure.layout.title.text


def check_bytes(explorer, context, batch, bandwidth, **_):
    assert trace(explorer, "K and V").y[0] == pytest.approx(36 * 8 * 128 * 4 * context * batch / bandwidth / 1e6)


QUICK = {"shapes": [Shape(heads=1, kv_heads=1, dim=16)], "seconds": 0}
CHECKS = {"decode_breakdown": check_breakdown, "bytes_moved": check_bytes}


@pytest.mark.parametrize("name", CHECKS)
def test_every_extreme_corner_and_preset(name, monkeypatch):
    monkeypatch.setattr(decode, "bench_decode", lambda **options: bench_decode(**options | QUICK))
    drive(name, CHECKS[name])


def test_noisy_times_give_no_finding():
    record = rows.parse(records.load("bench-decode"), rows.DecodeRow)
    noisy = replace(record, values=[replace(row, noise=0.6) for row in record.values])
    title = breakdown_figure(noisy, 2048).layout.title.text
    assert "too noisy" in title
    assert "×" not in title
