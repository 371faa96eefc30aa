"""The Top-K kernels against Python's own sort, and the gate kernel against float64."""

from importlib.util import find_spec

import pytest
import torch
from torch.testing import assert_close

from teachkit import backends
from teachkit.backends.sas_select import SoftmaxSelection
from teachkit.sas import decode, gates

DEVICES = {"cpu": "cpu", "triton": "cuda" if torch.cuda.is_available() else "cpu"}
needs_triton = pytest.mark.skipif(find_spec("triton") is None, reason="Triton is not installed")
both = pytest.mark.parametrize("backend", ["cpu", pytest.param("triton", marks=needs_triton)])


def awkward_scores(count):
    """[1, 1, 6, count]: distinct, all negative, often tied (-0 with 0 too), infinite, all tied, and a bit apart."""
    plain = torch.randn(count, generator=torch.Generator().manual_seed(count))
    infinite = plain.masked_fill(plain > 1.5, torch.inf).masked_fill(plain < 0, -torch.inf)
    rows = [plain, -plain.abs(), plain.clamp(max=0.6).round(), infinite, plain * 0, 1 + plain * 2**-22]
    return torch.stack(rows)[None, None]


def by_sorting(row, history, top_k, pinned):
    """The blocks in rising order, after -1 for each empty slot."""
    ranked = sorted(range(history), key=lambda block: (not (pinned and block == 0), -row[block], block))
    best = sorted(ranked[:top_k])
    return [-1] * (min(top_k, len(row)) - len(best)) + best


def assert_selects(scores, histories, top_k, pinned, backend):
    device = DEVICES[backend]
    blocks = gates.select(scores.to(device), torch.tensor(histories, device=device), top_k, pinned, backend)
    rows = zip(scores[0, 0].tolist(), histories, strict=True)
    assert blocks[0, 0].sort().values.tolist() == [by_sorting(row, history, top_k, pinned) for row, history in rows]


@both
@pytest.mark.parametrize("pinned", [False, True])
@pytest.mark.parametrize(("count", "top_k"), [(1, 1), (50, 1), (300, 32), (1100, 5), (1100, 32), (20, 64)])
def test_ties_infinities_and_short_histories(backend, count, top_k, pinned):
    scores = awkward_scores(count)
    assert_selects(scores, [count] * 6, top_k, pinned, backend)
    short = [0, 1, top_k - 1, top_k, top_k + 1, count // 2]
    assert_selects(scores, [min(history, count) for history in short], top_k, pinned, backend)


@both
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_scores_of_other_dtypes(backend, dtype):
    assert_selects(awkward_scores(200).to(dtype), [199] * 6, 9, True, backend)


@needs_triton
@pytest.mark.parametrize(("top_k", "pinned"), [(1, True), (5, False), (40, True)])
def test_a_row_that_is_too_long_for_the_registers(monkeypatch, top_k, pinned):
    monkeypatch.setattr("teachkit_kernels.gpu.sas_select.WIDEST", 32)
    assert_selects(awkward_scores(75), [75, 3, 70, 64, 75, 65], top_k, pinned, "triton")


@both
def test_nan_scores_still_fill_every_slot_with_a_block_of_the_history(backend):
    """Attention reads memory wherever a slot points."""
    scores = torch.tensor([-1, 2**31 - 1], dtype=torch.int32).view(torch.float32)  # the two most extreme NaNs
    scores = scores.to(DEVICES[backend])[None, None, :, None].expand(1, 1, 2, 9)
    blocks = gates.select(scores, torch.tensor([8, 8], device=scores.device), 3, False, backend)
    assert blocks[0, 0].tolist() == [[0, 1, 2], [0, 1, 2]]


@both
def test_a_decode_step_finds_each_history_from_the_extents(backend):
    scores = awkward_scores(30).view(3, 2, 30).to(DEVICES[backend])
    extents = torch.tensor([[0, 121], [7, 47], [5, 6]], device=scores.device)
    blocks = decode.stages_of(backends.PACKAGES[backend]).select(scores, extents, 4, 3, True)
    rows = zip(scores.flatten(0, 1).tolist(), [30, 30, 9, 9, 0, 0], strict=True)
    assert blocks.flatten(0, 1).sort().values.tolist() == [by_sorting(row, history, 3, True) for row, history in rows]


@needs_triton
@pytest.mark.parametrize("pinned", [False, True])
def test_the_log_gates_and_their_gradient(pinned):
    histories = [0, 1, 2, 5, 39]
    random = torch.Generator().manual_seed(0)
    scores = (5 * torch.randn(1, 1, 5, 40, generator=random)).to(DEVICES["triton"]).requires_grad_()
    blocks, log_gates = SoftmaxSelection.apply(scores, torch.tensor(histories, device=scores.device), 3, pinned)
    expected = torch.zeros_like(log_gates, dtype=torch.float64)
    for query, history in enumerate(histories):
        of_history = scores[0, 0, query, int(pinned) : history].double().log_softmax(0)
        for slot, block in enumerate(blocks[0, 0, query].tolist()):
            if block >= pinned:
                expected[0, 0, query, slot] = of_history[block - pinned]
    upstream = torch.randn(log_gates.shape, generator=random).to(log_gates)
    assert_close(log_gates, expected.float())
    assert_close(torch.autograd.grad(log_gates, scores, upstream), torch.autograd.grad(expected, scores, upstream))
