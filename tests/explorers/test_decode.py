import pytest

from teachkit import explorers
from teachkit.experiments import records
from teachkit.experiments.bench import rows
from teachkit.explorers.sas import decode
from teachkit.plots.sas.decode import speed_ups_picture
from tests.explorers.driver import drive, title


@pytest.mark.parametrize(("run", "batch", "budget"), [("H100", 1, 2048), ("H200", 8, 512), ("recorded CPU", 1, 4096)])
def test_the_breakdown_draws_its_record_and_names_its_settings(run, batch, budget):
    explorer = explorers.decode_breakdown().at(run=run, batch=batch, budget=budget)
    stored = rows.parse(records.load(decode.RECORDS[run]), rows.DecodeRow).values
    row = next(r for r in stored if (r.context, r.batch, r.budget_tokens) == (512 * 1024 // batch, batch, budget))
    total = row.score + row.select + row.attend
    assert explorer.drawn.panels[0].traces[-1]["x"] == pytest.approx(
        [row.select / total, row.score / total, row.attend / total]
    )
    assert f"{row.select / total:.0%}" in title(explorer)
    assert f"at batch {batch} in Qwen3-4B's shape, budget {budget:,}" in explorer.drawn.stamp


def test_a_budget_that_was_not_timed_shows_no_other_budgets_times():
    explorer = explorers.decode_breakdown().at(budget=512, run="H200, plain PyTorch")
    assert explorer.drawn is None
    assert "2048" in explorer.problem.value
    assert not explorer.controls["budget"].disabled
    assert "2,048" in explorer.at(budget=2048).drawn.stamp


def test_the_bytes_are_the_weights_and_a_cache_for_each_answer():
    def check(explorer, context, batch, **_):
        dense = explorer.drawn.panels[0].traces[0]["x"]
        assert dense == pytest.approx([8.04] + [36 * 8 * 128 * 4 * context / 1e9] * batch)

    drive("bytes_moved", check)


def test_the_count_with_top_k_is_worked_by_hand():
    dense = 8.04 + 77.31  # gigabytes
    attention = 0.311 + 0.604  # the chosen blocks, and the summaries
    assert (
        f"is {dense / (8.04 + 10 * attention):.1f} times as fast. The paper measured 5.6" in speed_ups_picture().title
    )
