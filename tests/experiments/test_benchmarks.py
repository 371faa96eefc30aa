from dataclasses import replace

import pytest
import torch

from teachkit.experiments.bench import attention as bench_attention
from teachkit.experiments.bench import generate as bench_generate
from teachkit.experiments.bench.decode import bench_decode
from teachkit.experiments.bench.sab import bench_sab
from teachkit.experiments.registry import table
from teachkit.sas.traffic import SMOLLM2


def test_benchmarks_make_records():
    record = bench_sab(cases=((5, 2, 8),), seconds=0)
    assert record["values"][0]["difference"] < 1e-4
    assert "| 5 " in table(record)
    assert "| 8K " in table(bench_decode(8192, seconds=0))
    assert "| 512 " in table(bench_attention.bench_attention(512, shapes=[SMOLLM2], seconds=0))


def test_the_whole_model_benchmarks_run():
    shape = replace(SMOLLM2, layers=1)
    model = bench_generate.random_model(shape, "cpu")
    for measure in (bench_generate.through_generate, bench_generate.under_a_graph):
        times = measure(model, shape, 300, 2, [128])
        assert set(times) == {None, 128} and min(times.values()) > 0


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention_is_given_the_same_selection():
    q, k, scores = torch.randn(1, 4, 128, 16), torch.randn(1, 2, 128, 16), torch.randn(1, 2, 128, 8)
    ours = bench_attention.sas.gated_attention(q, k, k, scores, 16, 2)
    torch.testing.assert_close(bench_attention.flex(scores, 16, 2)(q, k, k, scores), ours)
