import pytest
import torch
from torch.testing import assert_close

from teachkit import sas
from teachkit.sas import traffic


def test_one_score_by_hand():
    """RoPE is done here with complex numbers: the query at its own position, the summary at its block's first."""
    torch.manual_seed(0)
    selector, q, k = sas.AttnGate(6, 2, 4, block_size=3).double(), torch.randn(1, 6, 11, 4), torch.randn(1, 2, 11, 4)
    q, k, frequencies = q.double(), k.double(), torch.tensor([1.0, 0.1], dtype=torch.float64)
    angles = (torch.arange(11)[:, None] * frequencies).repeat(1, 1, 2)

    def placed(x, position):
        x = x / (x.square().mean() + 1e-6).sqrt()
        return torch.complex(x[:2], x[2:]) * (1j * position * frequencies).exp()

    keys = k[0, 1, 6:9]
    summary = torch.cat([keys.max(0).values, keys.min(0).values, keys.mean(0)]) @ selector.key_weight[1]
    query = sum(q[0, 3 + head, 10] @ selector.query_weight[1, head] for head in range(3))
    scores = selector(q, k, (angles.cos(), angles.sin()))
    assert scores.shape == (1, 2, 11, 4)
    assert_close(scores[0, 1, 10, 2], (placed(query, 10) * placed(summary, 6).conj()).real.sum() / 2)


def test_the_loss_trains_the_selector_and_not_the_backbone_through_it():
    torch.manual_seed(0)
    selector, (q, k, v) = sas.AttnGate(2, 2, 4, block_size=2), torch.randn(3, 1, 2, 9, 4)
    q_seen, k_seen = q.clone().requires_grad_(), k.clone().requires_grad_()
    sas.gated_attention(q, k, v, selector(q_seen, k_seen), 2, 2).square().sum().backward()
    assert all(parameter.grad.abs().max() > 0 for parameter in selector.parameters())
    assert q_seen.grad is None
    assert k_seen.grad is None


def test_heads_that_do_not_divide():
    with pytest.raises(ValueError, match="got 5 heads and 2 kv_heads"):
        sas.AttnGate(5, 2, 4)


def test_bytes_by_hand():
    shape = traffic.Shape(parameters=100, layers=2, kv_heads=3, dim=5, block_size=4, value_bytes=2)
    assert traffic.bytes_per_step(41, 2, None, shape) == {"weights": 200, "K and V": 2 * 41 * 120, "summaries": 0}
    assert traffic.bytes_per_step(41, 2, 8, shape) == {"weights": 200, "K and V": 2 * 12 * 120, "summaries": 10 * 120}


def test_a_partial_rope_turns_only_the_first_dimensions():
    quarter_turn = (torch.zeros(1, 1, 2), torch.ones(1, 1, 2))
    x = torch.tensor([1.0, 2.0, 3.0, 4.0]).view(1, 1, 1, 4)
    assert sas.rotate(x, quarter_turn).flatten().tolist() == [-2, 1, 3, 4]
