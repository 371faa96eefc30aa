import pytest
import torch
from torch.testing import assert_close

from teachkit import sas
from teachkit.sas import baselines

VALUES = (1.0, 0.25, -1.0, 2.0)


def one_query(scores, logits, top_k, gate, scope):
    """Four earlier blocks of one token, and an own block whose logit and value are 0: the weights, and ∂output/∂s."""
    scores = torch.tensor([*scores, 0], dtype=torch.float64, requires_grad=True)
    one_hot = torch.eye(5, dtype=torch.float64)[None, None]  # as values, so that the output is the weights
    q = torch.tensor([*logits, 0], dtype=torch.float64).view(1, 1, 1, 5) * 5**0.5
    weights = sas.ablated_attention(q, one_hot, one_hot, scores.view(1, 1, 1, 5), 1, top_k, gate=gate, scope=scope)
    output = weights[0, 0, 0, :4] @ torch.tensor(VALUES).double()
    return weights[0, 0, 0].detach(), torch.autograd.grad(output, scores)[0][:4]


def tensors(*shapes):
    random = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=random, dtype=torch.float64) for shape in shapes]


def test_quest_is_the_highest_bound_of_a_group_and_bounds_the_logits():
    q, k = tensors((1, 4, 13, 6), (1, 2, 13, 6))
    scores, blocks = baselines.Quest(4)(q, k)[0, 1, -1, :3] * 12**0.5, k[0, 1, :12].view(3, 4, 6)
    group = q[0, 2:, -1, None]
    assert_close(scores, torch.maximum(group * blocks.amax(1), group * blocks.amin(1)).sum(-1).amax(0))
    assert (scores >= (blocks @ q[0, 2:, -1].T).amax((1, 2))).all()


@pytest.mark.parametrize("pinned", [False, True])
def test_the_distillation_loss_by_hand(pinned):
    q, k, scores = tensors((1, 2, 14, 6), (1, 1, 14, 6), (1, 1, 14, 4))
    target = (q[0, :, -1] @ k[0, 0].T / 6**0.5).softmax(-1)[:, :12].view(2, 3, 4).amax((0, 2))[pinned:]
    target /= target.sum()
    loss = baselines.distillation_loss(scores, q, k, 4, pinned)[0, 0]
    assert_close(loss[-1], (target * (target.log() - scores[0, 0, -1, pinned:3].log_softmax(0))).sum())
    assert not loss[:4].any()


def test_the_retrieval_selector_starts_as_the_mean_attention_logit(language_model):
    model, seen = language_model(), []
    with sas.sparsify(model, 4, 2, method="retrieval").using(seen.append):
        model(torch.arange(1, 14)[None])
    layer = seen[1]
    logits = (layer.q[0, :2, -1] @ layer.k[0, 0, :12].T / 4).view(2, 3, 4)
    assert_close(layer.scores(slice(0, 13))[0, 0, -1, :3], logits.mean((0, 2)))


@pytest.mark.parametrize(
    ("gate", "activation"), [("softmax", lambda s: s.softmax(0)), ("sigmoid", torch.sigmoid), ("raw", torch.exp)]
)
def test_full_scope_reads_every_block_through_its_gate(gate, activation):
    scores, logits = (1.5, 1.0, 0.5, 0.0), (0.3, 0.0, -1.0, 2.0)
    mass = torch.cat([activation(torch.tensor(scores)) * torch.tensor(logits).exp(), torch.ones(1)])
    assert_close(one_query(scores, logits, 1, gate, "full")[0].float(), mass / mass.sum())


def test_straight_through_is_hard_forward_with_an_unbounded_factor_backward():
    scores, logits = (1.5, 1.0, 0.5, 0.0), (0.0, 0.0, 0.0, 9.0)
    weights, gradient = one_query(scores, logits, 2, "straight-through", "full")
    assert_close(weights, torch.tensor([1, 1, 0, 0, 1]).double() / 3)
    g, values = torch.tensor(scores).double().softmax(0), torch.tensor(VALUES).double()
    d_g = torch.tensor(logits).double().exp() / 3 * (values - values[:2].sum() / 3)
    assert_close(gradient, g * (d_g - g @ d_g))


def test_the_noise_scope_draws_blocks_as_often_as_their_gates():
    torch.manual_seed(0)
    scores = torch.tensor([0.6, 0.3, 0.1]).log().expand(1, 1, 4000, 3)
    blocks = sas.attention.in_scope(scores, torch.full([4000], 3), 1, "noise", False, "auto")
    assert (blocks.flatten().bincount() / 4000).tolist() == pytest.approx([0.6, 0.3, 0.1], abs=0.03)


@pytest.mark.parametrize(("queries", "block_size"), [(300, 16), (170, 3), (1, 16)])
def test_streaming_in_chunks_is_one_masked_attention(queries, block_size):
    q, k, v = torch.randn(3, 1, 2, 300, 8, dtype=torch.float64)
    seen = [[j <= i and (j < 4 or i // block_size - j // block_size <= 2) for j in range(300)] for i in range(300)]
    expected = (q @ k.mT / 8**0.5).masked_fill(~torch.tensor(seen), -torch.inf).softmax(-1) @ v
    ours = baselines.streaming_attention(q[:, :, -queries:], k, v, block_size, 2)
    assert_close(ours, expected[:, :, -queries:])


def test_the_capped_gate_by_hand():
    """The softmax is (4, 2, 1, 1) / 8. Three times that is (1.5, 0.75, 0.375, 0.375), and the first is cut to 1."""
    shares, values = torch.tensor([4, 2, 1, 1]).double() / 8, torch.tensor(VALUES).double()
    weights, gradient = one_query(shares.log().tolist(), [0] * 4, 3, "capped", "full")
    assert_close(weights, torch.tensor([1, 0.75, 0.375, 0.375, 1]).double() / 3.5)
    d_log_gates = weights[:4] * (values - weights[:4] @ values) * torch.tensor([0, 1, 1, 1])
    assert_close(gradient, d_log_gates - shares * d_log_gates.sum())


@pytest.mark.parametrize("pinned", [False, True])
def test_capped_gates_are_hard_top_k_once_the_scores_are_decided(pinned):
    q, k, scores = tensors((1, 2, 1, 8), (1, 1, 41, 8), (1, 1, 1, 11))
    scores = torch.full_like(scores, -100).index_fill(-1, torch.tensor([2, 7] if pinned else [2, 5, 7]), 0)
    capped = sas.ablated_attention(q, k, k, scores, 4, 3, "reference", gate="capped", scope="full", pinned=pinned)
    assert_close(capped, sas.sparse_attention(q, k, k, scores, 4, 3, "reference", pinned=pinned))


@pytest.mark.parametrize("queries", [150, 70, 1])
def test_peaks_are_dense_attentions_largest_weights(queries):
    torch.manual_seed(0)
    q, k = torch.randn(1, 4, queries, 8), torch.randn(1, 2, 150, 8)
    future = torch.full((150, 150), -torch.inf).triu(1)[-queries:]
    weights = (q @ k.repeat_interleave(2, 1).mT / 8**0.5 + future).softmax(-1).unflatten(1, (2, 2))
    expected = torch.stack([block.amax((2, 4)) for block in weights.split(20, -1)], -1)
    assert torch.allclose(baselines.peak_attention(q, k, 20), expected)


def test_the_raw_gate_asks_mps_for_no_float64(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_mps", True, raising=False)
    gates = sas.raw_gate(torch.tensor([0.0, 1000.0]), 1)
    assert (gates.dtype, gates[0], gates[1].isfinite()) == (torch.float32, 1, True)
