"""The CPU's kernel with full scope, against the float64 reference."""

import pytest
import torch
from torch.testing import assert_close

from teachkit import sas

SHAPES = [(150, 150, 16, 3, 64), (150, 70, 20, 2, 70), (9, 1, 4, 1, 3), (5, 5, 8, 2, 16), (300, 290, 130, 1, 16)]


def case(time, queries, block_size, group, dim):
    random = torch.Generator().manual_seed(0)
    sizes = [(2 * group, queries, dim), (2, time, dim), (2, time, dim), (2, queries, -(-time // block_size))]
    return [torch.randn(2, *size, generator=random) for size in sizes]


def everything(attention, tensors, *settings, **options):
    tensors = [each.detach().requires_grad_() for each in tensors]
    out = attention(*tensors, *settings, scope="full", **options)
    return [each.double() for each in (out, *torch.autograd.grad(out, tensors, tensors[0].detach()))]


@pytest.mark.parametrize(("time", "queries", "block_size", "group", "dim"), SHAPES)
@pytest.mark.parametrize("options", [{}, {"pinned": True, "gate": lambda s, _: s.relu()}])
def test_full_scope_on_the_cpu(time, queries, block_size, group, dim, options):
    tensors = case(time, queries, block_size, group, dim)
    truth = everything(sas.gated_attention, [each.double() for each in tensors], block_size, 2, "reference", **options)
    assert_close(everything(sas.gated_attention, tensors, block_size, 2, "cpu", **options), truth, rtol=1e-4, atol=1e-4)


def test_full_scope_compiles_as_one_graph_on_the_cpu():
    tensors = [each.bfloat16() for each in case(9, 9, 4, 2, 16)]
    compiled = torch.compile(sas.gated_attention, backend="aot_eager", fullgraph=True)
    assert_close(everything(compiled, tensors, 4, 2), everything(sas.gated_attention, tensors, 4, 2))


def test_no_attention_weights_are_kept_for_the_backward_pass():
    tensors = [each.requires_grad_() for each in case(640, 640, 64, 1, 4)]
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor.numel()) or tensor, lambda t: t):
        sas.gated_attention(*tensors, 64, scope="full")
    assert sum(kept) < 4 * 640**2 / 2  # the weights of its 4 heads
