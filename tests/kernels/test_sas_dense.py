"""The CPU's kernels for passes that read every block, against the float64 reference."""

import pytest
import torch
from torch.testing import assert_close

from teachkit import sas
from teachkit.sas import baselines, dense

SHAPES = [(150, 150, 16, 3, 64), (150, 70, 20, 2, 70), (9, 1, 4, 1, 3), (5, 5, 8, 2, 16)]
shapes = pytest.mark.parametrize(("time", "queries", "block_size", "group", "dim"), SHAPES)


@pytest.fixture(autouse=True)
def at_any_length(monkeypatch):
    monkeypatch.setattr(dense, "SHORTEST", 1)
    monkeypatch.setattr("teachkit_kernels.cpu.sas_training.forward", None)  # so that it cannot serve instead


def case(time, queries, block_size, group, dim):
    random = torch.Generator().manual_seed(0)
    sizes = [(2 * group, queries, dim), (2, time, dim), (2, time, dim), (2, queries, -(-time // block_size))]
    return [torch.randn(2, *size, generator=random) for size in sizes]


def everything(attention, tensors, *settings, **options):
    tensors = [each.detach().requires_grad_() for each in tensors]
    out = attention(*tensors, *settings, scope="full", **options)
    return [each.double() for each in (out, *torch.autograd.grad(out, tensors, tensors[0].detach()))]


@shapes
@pytest.mark.parametrize(("threads", "options"), [(1, {}), (3, {"pinned": True, "gate": lambda s, _: s.relu()})])
def test_full_scope_on_the_cpu(monkeypatch, time, queries, block_size, group, dim, threads, options):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    tensors = case(time, queries, block_size, group, dim)
    truth = everything(sas.gated_attention, [each.double() for each in tensors], block_size, 2, "reference", **options)
    assert_close(everything(sas.gated_attention, tensors, block_size, 2, "cpu", **options), truth, rtol=1e-4, atol=1e-4)


@shapes
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_peaks_on_the_cpu(time, queries, block_size, group, dim, dtype):
    q, k, _, _ = (each.to(dtype) for each in case(time, queries, block_size, group, dim))
    truth = baselines.peak_attention(q.double(), k.double(), block_size, "reference")
    assert_close(baselines.peak_attention(q, k, block_size, "cpu"), truth.float())


def test_peaks_refuse_shapes_that_the_cpu_kernel_would_overrun():
    q, k, _, _ = case(9, 9, 4, 2, 16)
    with pytest.raises(ValueError, match="q must have from 1 to 5 positions"):
        baselines.peak_attention(q, k[:, :, :5], 4)


def test_full_scope_compiles_as_one_graph_on_the_cpu():
    tensors = [each.bfloat16() for each in case(9, 9, 4, 2, 16)]
    compiled = torch.compile(sas.gated_attention, backend="aot_eager", fullgraph=True)
    assert_close(everything(compiled, tensors, 4, 2), everything(sas.gated_attention, tensors, 4, 2))
