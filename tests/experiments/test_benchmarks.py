import sys
import time
from dataclasses import replace

import pytest
import torch

from teachkit import sas
from teachkit.experiments import records, registry
from teachkit.experiments.bench import attention, generate, prefill, report, rows, timing
from teachkit.experiments.bench.decode import bench_decode
from teachkit.experiments.bench.sab import bench_sab
from teachkit.experiments.registry import table
from teachkit.sas.traffic import SMOLLM2
from tools import gpu_check

ROW = rows.SpeedRow("SmolLM2-135M", 1, 128, 32, dense=4.0, ours=2.0)


def test_benchmarks_make_records():
    record = bench_sab(cases=((5, 2, 8),), seconds=0)
    assert record["values"][0]["difference"] < 1e-4
    assert "| 5 " in table(record)
    assert "| 8K " in table(bench_decode(8192, [2048], seconds=0))
    assert "| 512 " in table(attention.bench_attention(512, shapes=[SMOLLM2], seconds=0))


@pytest.mark.parametrize(("cache", "dtype"), [("dynamic", torch.float32), ("static", torch.bfloat16)])
def test_the_whole_model_benchmark_refuses_a_wrong_kernel(monkeypatch, cache, dtype):
    shape = replace(SMOLLM2, layers=2)
    monkeypatch.setitem(generate.OTHER_SIZES[shape.name], "vocab_size", 100)
    torch.manual_seed(0)
    model = generate.random_model(shape, "cpu").to(dtype)
    arguments = (model, shape, generate.Case(1000, 2, [128]), generate.Method(cache, 3, 1))
    (row,) = generate.time_case(*arguments)
    assert (row.context, row.batch, row.budget_tokens) == (1000, 2, 128)
    assert 0 < row.difference < 20 * torch.finfo(dtype).eps

    monkeypatch.setattr("teachkit_kernels.cpu.sas_decode.can_fuse", lambda _: False)
    monkeypatch.setattr("teachkit_kernels.cpu.sas_decode.score", lambda _, summaries: summaries[..., 0].float())
    with pytest.raises(ArithmeticError, match="differs from its reference"):
        list(generate.time_case(*arguments))


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention_is_given_the_same_selection_and_may_fail(monkeypatch):
    q, k, scores = torch.randn(1, 4, 128, 16), torch.randn(1, 2, 128, 16), torch.randn(1, 2, 128, 8)
    ours = sas.gated_attention(q, k, k, scores, 16, 2)
    torch.testing.assert_close(attention.flex(scores, 4, 16, 32)(q, k, k, scores), ours)

    def fail(_):
        raise RuntimeError("out of shared memory")

    problem = attention.Problem(replace(SMOLLM2, block_size=16), 256, "cpu", seconds=0)
    monkeypatch.setattr(attention, "flex", lambda *_: problem.gated("reference"))
    problem.timed = fail
    printed = table(rows.collect("bench-attention", {}, [ROW, attention.with_flex(ROW, problem)], "cpu", None))
    assert printed.count("| 2.0× ") == 1
    assert "FlexAttention failed at SmolLM2-135M's shape. RuntimeError: out of shared memory" in printed


def test_a_benchmark_that_is_stopped_has_printed_and_saved_its_rows(tmp_path, capsys):
    def stopped():
        yield ROW
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rows.collect("bench-generate", {}, stopped(), "cpu", tmp_path)
    (path,) = tmp_path.glob("*/bench-generate.unfinished.json")
    assert rows.parse(records.load(path), rows.SpeedRow).values == [ROW]
    assert "dense 4.0, ours 2.0" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["bench-sab", "bench-decode", "bench-attention", "bench-generate"])
def test_reproduce_saves_rows_as_it_goes(monkeypatch, tmp_path, name):
    monkeypatch.setattr(generate, "random_model", lambda *_: None)
    monkeypatch.setattr(generate, "require_room", lambda *_: None)
    collect = rows.collect

    def stopped():
        yield ROW
        raise KeyboardInterrupt

    monkeypatch.setattr(rows, "collect", lambda name, settings, _, *rest: collect(name, settings, stopped(), *rest))
    with pytest.raises(KeyboardInterrupt):
        registry.reproduce(name, tmp_path)
    assert len(list(tmp_path.glob(f"*/{name}.unfinished.json"))) == 1


def test_the_prefill_benchmark(monkeypatch):
    shape = replace(SMOLLM2, layers=2, block_size=4)
    monkeypatch.setitem(generate.OTHER_SIZES[shape.name], "vocab_size", 100)
    monkeypatch.setattr(generate, "shape_for", lambda _: shape)
    record = prefill.bench_prefill(64, seconds=0)
    assert record["values"][0]["budget"] == 8
    assert "| 64 " in report.speed_timings(record)


def test_the_gpu_check_goes_on_after_a_failure_and_keeps_its_deadline(monkeypatch):
    limits = []

    def run(command, timeout, **_):
        limits.append(timeout)
        if len(limits) > 1:
            raise gpu_check.subprocess.TimeoutExpired(command, timeout)
        assert command[0] == sys.executable
        return gpu_check.subprocess.CompletedProcess(command, 1)

    monkeypatch.setattr(gpu_check.subprocess, "run", run)
    monkeypatch.setattr(time, "monotonic", lambda: sum(limits))
    outcomes = gpu_check.run_steps()
    assert sum(limits) == gpu_check.SECONDS < 9 * 60
    assert outcomes[:2] == ["failed", "out of time"]
    assert len(outcomes) == len(gpu_check.STEPS)


@pytest.mark.parametrize(("durations", "calls", "spread"), [([2, 2, 2], 3, 0), ([1, 2, 4], 12, 1.5)])
def test_noisy_calls_are_timed_for_longer(monkeypatch, durations, calls, spread):
    taken = []
    monkeypatch.setattr(time, "perf_counter", lambda: sum(taken))
    found = timing.measure(lambda count: taken.append(durations[count % 3]), seconds=0)
    assert (found, len(taken) - 1) == (timing.Timing(2000, spread), calls)


@pytest.mark.parametrize("name", ["h100-bench-decode", "h100-bench-sab", "h200-bench-decode", "h200-bench-generate"])
def test_the_gpu_records_name_their_card_and_kernels(name):
    record = records.load(name)
    assert name[:4].upper() in record["hardware"]
    assert "commit" in record["settings"]["kernels"]
    assert "×" in table(record)
