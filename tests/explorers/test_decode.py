from dataclasses import replace

import pytest

from teachkit import explorers
from teachkit.experiments import records
from teachkit.experiments.bench import rows
from teachkit.experiments.bench.decode import bench_decode
from teachkit.explorers.sas import decode
from teachkit.plots.sas.decode import breakdown_picture, speed_ups_picture
from teachkit.sas.traffic import Shape
from tests.explorers.driver import drive, title

QUICK = {"shapes": [Shape(heads=1, kv_heads=1, dim=16)], "seconds": 0}


@pytest.mark.parametrize(("run", "batch", "budget"), [("H100", 1, 2048), ("H200", 8, 512), ("recorded CPU", 1, 4096)])
def test_the_breakdown_draws_its_record_and_names_its_settings(run, batch, budget):
    explorer = explorers.decode_breakdown().at(run=run, batch=batch, budget=budget)
    stored = rows.parse(records.load(decode.RECORDS[run]), rows.DecodeRow).values
    row = next(r for r in stored if (r.context, r.batch, r.budget_tokens) == (512 * 1024 // batch, batch, budget))
    *stages, other = explorer.drawn.panels[0].traces[-1]["x"]
    assert stages == [1000 * row.attend, 1000 * row.score, 1000 * row.select]
    assert sum(stages) + other == pytest.approx(max(sum(stages), 1000 * row.step))
    assert f"{(row.score + row.select) / (row.score + row.select + row.attend):.0%}" in title(explorer)
    assert f"({run}), at batch {batch} and a budget of {budget:,}" in explorer.drawn.subtitle


def test_a_budget_that_was_not_timed_shows_no_other_budgets_times():
    explorer = explorers.decode_breakdown().at(budget=512, run="H200, plain PyTorch")
    assert explorer.drawn is None
    assert "2048" in explorer.problem.value
    assert not explorer.controls["budget"].disabled
    assert "2,048" in explorer.at(budget=2048).drawn.subtitle


def test_this_machine_takes_the_gpus_chart_down_and_is_timed_at_each_press(monkeypatch):
    explorer = explorers.decode_breakdown()
    on_screen = []

    def bench(**options):
        on_screen.append(title(explorer))
        return bench_decode(**options | QUICK)

    monkeypatch.setattr(decode, "bench_decode", bench)
    explorer.buttons["This machine"].click()
    explorer.set(batch=8)
    assert "this machine" in explorer.drawn.subtitle
    explorer.buttons["This machine"].click()
    assert [each.split(",")[0] for each in on_screen] == ["Timing this machine"] * 2


def test_noisy_times_give_no_finding():
    record = rows.parse(records.load("bench-decode"), rows.DecodeRow)
    noisy = replace(record, values=[replace(row, noise=0.6) for row in record.values])
    assert "too noisy" in breakdown_picture(noisy, "a CPU", 2048).title


def test_the_bytes_are_the_weights_and_a_cache_for_each_answer():
    def check(explorer, context, batch, **_):
        dense = explorer.drawn.panels[0].traces[0]["x"]
        assert dense == pytest.approx([8.04] + [36 * 8 * 128 * 4 * context / 1e9] * batch)

    drive("bytes_moved", check)


def test_the_largest_miss_in_each_direction_is_named():
    assert speed_ups_picture().title == "The bytes predict too much at 512K, and too little at batch 8"
