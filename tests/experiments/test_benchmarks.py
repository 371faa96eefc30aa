import sys
import time
from dataclasses import replace

import pytest
import torch

from teachkit.experiments import records, registry
from teachkit.experiments.bench import attention, generate, rows, studies, timing
from teachkit.experiments.bench.decode import bench_decode
from teachkit.experiments.bench.sab import bench_sab
from teachkit.experiments.registry import table
from teachkit.sas.traffic import SMOLLM2
from teachkit_kernels.cpu import sas_decode
from tools import gpu_check

ROW = rows.SpeedRow("SmolLM2-135M", 1, 128, 32, dense=4.0, ours=2.0)


def test_benchmarks_make_records():
    record = bench_sab(cases=((5, 2, 8),), seconds=0)
    assert record["values"][0]["difference"] < 1e-4
    assert "| 5 " in table(record)
    assert "| 8K " in table(bench_decode(8192, [2048], seconds=0))
    assert "| 512 " in table(attention.bench_attention(512, shapes=[SMOLLM2], seconds=0))


@pytest.fixture
def small_model(monkeypatch):
    monkeypatch.setitem(generate.OTHER_SIZES[SMOLLM2.name], "vocab_size", 100)
    sparsity = {"block_size": 8, "top_k": 2, "dense_layers": [1]}
    for name, value in {"SMOLLM2": replace(SMOLLM2, layers=2), "AS_SHIPPED": sparsity, "ROUNDS": 1}.items():
        monkeypatch.setattr(generate, name, value)
    torch.manual_seed(0)


@pytest.mark.usefixtures("small_model")
def test_the_whole_model_benchmark_refuses_a_wrong_kernel(monkeypatch):
    (row,) = rows.parse(generate.bench_generate([500]), rows.SpeedRow).values
    assert (row.context, row.batch, row.budget_tokens) == (500, 1, 16)
    assert 0 < row.difference < 1e-5

    score = sas_decode.score
    monkeypatch.setattr(sas_decode, "score", lambda gate_query, summaries: score(-gate_query, summaries))
    with pytest.raises(ArithmeticError, match="differs from its reference"):
        generate.bench_generate([500])


@pytest.mark.usefixtures("small_model")
def test_the_whole_model_benchmark_takes_the_users_model(language_model, tmp_path):
    language_model("qwen3").save_pretrained(tmp_path)
    assert f"| {tmp_path} | 1 " in table(generate.bench_generate([100], model=str(tmp_path)))


def test_each_model_is_timed_in_the_way_that_suits_it():
    stopwatch = generate.Stopwatch(100)
    dynamic, static = stopwatch.ways
    stopwatch.gaps |= {("a", dynamic): [1, 2, 9], ("a", static): [3], ("b", dynamic): [5], ("b", static): [4]}
    assert (stopwatch.fastest("a"), stopwatch.fastest("b")) == (2000, 4000)


def test_an_older_records_other_peers_are_still_printed(tmp_path):
    row = {"shape": "S", "batch": 1, "context": 128, "budget": 32, "dense": 4.0, "ours": 2.0, "flex": 3.5}
    records.save(records.make("bench-attention", {}, [row]), tmp_path / "old.json")
    assert "S, flex: 3.5" in table(records.load(tmp_path / "old.json"))


def test_a_benchmark_that_is_stopped_has_printed_and_saved_its_rows(tmp_path, capsys):
    def stopped():
        yield ROW
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rows.collect("bench-generate", {}, stopped(), "cpu", tmp_path)
    (path,) = tmp_path.glob("*/bench-generate.unfinished.json")
    assert rows.parse(records.load(path), rows.SpeedRow).values == [ROW]
    assert "dense 4.0, ours 2.0" in capsys.readouterr().err


@pytest.mark.usefixtures("small_model")
@pytest.mark.parametrize("name", ["bench-sab", "bench-decode", "bench-attention", "bench-generate"])
def test_reproduce_saves_rows_as_it_goes(monkeypatch, tmp_path, name):
    collect = rows.collect

    def stopped():
        yield ROW
        raise KeyboardInterrupt

    monkeypatch.setattr(rows, "collect", lambda name, settings, _, *rest: collect(name, settings, stopped(), *rest))
    with pytest.raises(KeyboardInterrupt):
        registry.reproduce(name, tmp_path)
    assert len(list(tmp_path.glob(f"*/{name}.unfinished.json"))) == 1


@pytest.mark.usefixtures("small_model")
def test_the_prefill_benchmark():
    record = generate.bench_prefill(64, precision="bfloat16")
    assert record["values"][0]["budget_tokens"] == 16
    assert "| 64 " in studies.speed_timings(record)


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


@pytest.mark.parametrize(("durations", "calls"), [([2, 2, 2], 3), ([1, 2, 4], 12)])
def test_noisy_calls_are_timed_for_longer(monkeypatch, durations, calls):
    taken = []
    monkeypatch.setattr(time, "perf_counter", lambda: sum(taken))
    found = timing.measure(lambda count: taken.append(durations[count % 3]), seconds=0)
    assert (found, len(taken) - 1) == (2000, calls)


@pytest.mark.parametrize("name", ["h100-bench-decode", "h100-bench-sab", "h200-bench-decode", "h200-bench-generate"])
def test_the_gpu_records_name_their_card_and_kernels(name):
    record = records.load(name)
    assert name[:4].upper() in record["hardware"]
    assert "commit" in record["settings"]["kernels"]
    assert "×" in table(record)
