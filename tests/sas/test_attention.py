import itertools
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close

from teachkit import sas

FUNCTIONS = (sas.gated_attention, sas.sparse_attention)


def inputs(time=11, block_size=3, heads=4, kv_heads=2, batch=2, dim=5):
    random = torch.Generator().manual_seed(0)
    shapes = [
        (heads, time, dim),
        (kv_heads, time, dim),
        (kv_heads, time, dim),
        (kv_heads, time, -(-time // block_size)),
    ]
    return [torch.randn(batch, *shape, generator=random, dtype=torch.float64) for shape in shapes]


def by_hand(q, k, v, scores, block_size, top_k, gated, pinned=False):
    """One query at a time."""
    out = torch.zeros_like(q)
    for b, head, p in itertools.product(*map(range, q.shape[:3])):
        kv, own = head // (q.shape[1] // k.shape[1]), p // block_size
        s = scores[b, kv, p, :own]
        best = sorted(range(pinned, own), key=lambda m: -s[m])[: top_k - pinned]
        gates = (
            {m: s[pinned:].softmax(0)[m - pinned] if gated else 1 for m in best} | {own: 1} | ({0: 1} if pinned else {})
        )
        tokens = [i for i in range(p + 1) if i // block_size in gates]
        w = torch.stack(
            [gates[i // block_size] * (q[b, head, p] @ k[b, kv, i] / q.shape[3] ** 0.5).exp() for i in tokens]
        )
        out[b, head, p] = w / w.sum() @ v[b, kv, tokens]
    return out


def test_the_slides_example():
    zeros, v = torch.zeros(1, 1, 3, 3), torch.eye(3)[None, None]
    assert_close(sas.gated_attention(zeros, zeros, v, zeros, 1, 2)[0, 0, -1], torch.tensor([1 / 4, 1 / 4, 1 / 2]))
    assert_close(sas.sparse_attention(zeros, zeros, v, zeros, 1, 2)[0, 0, -1], torch.full([3], 1 / 3))


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@given(st.integers(1, 14), st.integers(1, 5), st.integers(1, 6), st.sampled_from([1, 3]), *[st.booleans()] * 3)
def test_against_one_query_at_a_time(backend, time, block_size, top_k, group, gated, ties, pinned):
    q, k, v, scores = inputs(time, block_size, heads=2 * group, batch=1)
    scores, attention = scores.round() if ties else scores, sas.gated_attention if gated else sas.sparse_attention
    expected = by_hand(q, k, v, scores, block_size, top_k, gated, pinned)
    for first in {0, time // 2}:  # all queries, and the later ones alone
        out = attention(q[:, :, first:], k, v, scores[:, :, first:], block_size, top_k, backend, pinned=pinned)
        assert_close(out, expected[:, :, first:])


def test_a_budget_that_covers_the_context_is_dense_attention():
    q, k, v, scores = inputs()
    assert_close(
        sas.sparse_attention(q, k, v, scores, 3, 99),
        scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True),
    )


@pytest.mark.parametrize("junk", [torch.nan, torch.inf, -torch.inf])
def test_scores_outside_the_history_are_ignored(junk):
    q, k, v, scores = inputs()
    outside = torch.arange(4) >= torch.arange(11)[:, None] // 3
    dirty = scores.masked_fill(outside, junk).requires_grad_()
    for attention in FUNCTIONS:
        assert_close(attention(q, k, v, dirty, 3, 2), attention(q, k, v, scores, 3, 2))
    sas.gated_attention(q, k, v, dirty, 3, 2).sum().backward()
    assert dirty.grad.isfinite().all()
    assert not dirty.grad[..., outside].any()


@pytest.mark.parametrize("score", [torch.inf, -torch.inf])
def test_infinite_scores_are_ties(score):
    q, k, v, scores = inputs()
    assert_close(
        sas.sparse_attention(q, k, v, scores * 0 + score, 3, 2), sas.sparse_attention(q, k, v, scores * 0, 3, 2)
    )
    assert_close(sas.gated_attention(q, k, v, scores * 0 + score, 3, 2), sas.gated_attention(q, k, v, scores * 0, 3, 2))


def test_all_gradients_numerically():
    tensors = [tensor.requires_grad_() for tensor in inputs(time=7, block_size=2, heads=2, kv_heads=1, batch=1, dim=2)]
    assert torch.autograd.gradcheck(lambda *tensors: sas.gated_attention(*tensors, 2, 2), tensors)


@pytest.mark.parametrize("top_k", [2, 4])
@pytest.mark.parametrize("inner", [True, False])
def test_the_closed_form_gradients_of_the_gates(inner, top_k):
    """The last query, with 4 history blocks of 3: the paper's Eq. 5 for dg, then its Eq. 8 for the unselected."""
    q, k, v, scores = inputs(time=14, heads=1, kv_heads=1, batch=1)
    attention = sas.gated_attention if inner else partial(sas.ablated_attention, gate="outer")
    d_o = torch.linspace(-1, 2, 5).double()
    o = attention(q, k, v, scores.requires_grad_(), 3, top_k)[0, 0, -1]
    d_s = torch.autograd.grad(o @ d_o, scores)[0][0, 0, -1, :4]

    g, block, values = scores[0, 0, -1, :4].detach().softmax(0), torch.arange(14) // 3, v[0, 0]
    selected = g.topk(top_k).indices.tolist()
    e = (k[0, 0] @ q[0, 0, -1] / 5**0.5).exp() * torch.isin(block, torch.tensor([*selected, 4]))
    if inner:
        gate = torch.cat([g, torch.ones(1)])[block]
        by_token = (gate * e / (gate * e).sum()) / gate * ((values - o) @ d_o)
    else:
        by_token = e / e.sum() * (values @ d_o)
    d_g = torch.stack([by_token[block == m].sum() for m in range(4)])
    assert_close(d_s, g * (d_g - g @ d_g))
    for m in set(range(4)) - set(selected):
        assert d_s[m] != 0
        assert_close(d_s[m], -g[m] * sum(g[j] * d_g[j] for j in selected))


def test_hard_top_k_gives_the_scores_no_gradient():
    q, k, v, scores = inputs()
    assert not sas.sparse_attention(q, k, v, scores.requires_grad_(), 3, 2).requires_grad


@pytest.mark.parametrize("attention", FUNCTIONS)
def test_bfloat16(attention):
    tensors = [tensor.bfloat16() for tensor in inputs()]
    assert_close(
        attention(*tensors, 3, 2), attention(*(t.double() for t in tensors), 3, 2).bfloat16(), atol=0.01, rtol=0.01
    )


@given(st.integers(1, 20), st.integers(1, 5), st.integers(1, 6), st.booleans())
def test_a_decode_step_is_the_last_row_of_sparse_attention(time, block_size, top_k, ties):
    q, k, v, _ = inputs(time, block_size)
    torch.manual_seed(0)
    selector = sas.AttnGate(4, 2, 5, block_size, gate_dim=6).double()
    if ties:
        selector.key_weight.data.zero_()
    step = sas.decode_attention(
        q[:, :, -1:], k, v, selector.query(q)[:, :, -1], selector.summarise(k[:, :, :-1]), block_size, top_k
    )
    assert_close(step, by_hand(q, k, v, selector(q, k), block_size, top_k, gated=False)[:, :, -1:])


@pytest.mark.parametrize("attention", FUNCTIONS)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"top_k": 0}, "top_k .* got 0"),
        ({"block_size": 0}, "block_size .* got 0"),
        ({"block_size": 2}, r"scores must have shape .*blocks=6\], got \[2, 2, 11, 4\]"),
        ({"q": inputs(heads=3)[0]}, "got 3 heads and 2 kv_heads"),
        ({"q": inputs(time=5)[0]}, "scores must have shape .*time=5"),
        ({"q": inputs(time=12)[0]}, "q must have from 1 to 11 positions"),
        ({"v": inputs()[2][0]}, "v must have shape"),
        ({"k": inputs()[1].float()}, "k must have the dtype of q"),
        ({"scores": inputs()[3].to("meta")}, "scores must have the device of q, cpu, got meta"),
        ({"backend": "fast"}, "backend .* got 'fast'"),
        ({"backend": "triton"}, "backend='triton' cannot serve this call: it does not take torch.float64"),
    ],
)
def test_bad_arguments(attention, change, message):
    arguments = dict(zip(("q", "k", "v", "scores"), inputs(), strict=True)) | {"block_size": 3, "top_k": 2}
    with pytest.raises(ValueError, match=message):
        attention(**arguments | change)


def test_decode_refuses_a_summary_of_the_querys_own_block():
    q, k, v, _ = inputs(time=12)
    with pytest.raises(ValueError, match=r"summaries must have shape .*blocks=3"):
        sas.decode_attention(q[:, :, -1:], k, v, k[:, :, 0], k[:, :, :4], 3, 2)
