"""A user's own selector and gate function."""

import pytest
import torch
from torch.testing import assert_close

from teachkit import sab, sas

TOKENS = torch.randint(1, 50, (2, 37), generator=torch.Generator().manual_seed(0))


class MeanKey(sas.Selector):
    def __init__(self, block_size, kv_heads, dim):
        super().__init__(block_size)
        self.kv_heads = kv_heads
        self.scale = torch.nn.Parameter(torch.rand(dim))

    def query(self, q, rotary=None):
        return sas.rotate(q, rotary).unflatten(1, (self.kv_heads, -1)).mean(2) * self.scale

    def summarise(self, k, rotary=None):
        return self.whole_blocks(sas.rotate(k, rotary)).mean(3)


class Contrary(sas.AttnGate):
    def score(self, queries, summaries):
        return -super().score(queries, summaries)


def standardised(scores, top_k):
    """A gate that any padding among the scores would change."""
    return (scores - scores.mean(-1, keepdim=True)).sigmoid()


def tensors():
    random = torch.Generator().manual_seed(0)
    shapes = [(1, 1, 14, 4)] * 3 + [(1, 1, 14, 7)]
    return [torch.randn(shape, generator=random, dtype=torch.float64, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("pinned", [False, True])
@pytest.mark.parametrize("gate", [standardised, sab.threshold_weights])
def test_a_gate_function_against_one_query_at_a_time(gate, pinned, backend):
    q, k, v, scores = inputs = tensors()
    expected = []
    for position in range(14):
        history = position // 2
        gates = torch.ones(history + 1, dtype=torch.float64)
        if history > pinned:
            gates[int(pinned) : history] = gate(scores[0, 0, position, int(pinned) : history], 3 - pinned)
        mass = gates.repeat_interleave(2)[: position + 1] * (k[0, 0, : position + 1] @ q[0, 0, position] / 2).exp()
        expected.append(mass / mass.sum() @ v[0, 0, : position + 1])
    expected = torch.stack(expected)
    found = sas.ablated_attention(*inputs, 2, 3, backend, gate=gate, scope="full", pinned=pinned)[0, 0]
    assert_close(found, expected)
    assert_close(
        torch.autograd.grad(found.square().sum(), inputs), torch.autograd.grad(expected.square().sum(), inputs)
    )


@pytest.mark.parametrize("gate", [sas.softmax_gate, sas.sigmoid_gate, sas.raw_gate, sas.capped_gate])
def test_a_built_in_gate_is_an_ordinary_gate_function(gate):
    as_a_users = sas.gated_attention(*tensors(), 2, 3, gate=lambda scores, top_k: gate(scores, top_k))
    assert_close(sas.gated_attention(*tensors(), 2, 3, gate=gate), as_a_users)


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        (lambda scores, _: scores.log_softmax(-1), "not their logarithms"),
        (lambda scores, _: scores * torch.nan, "got nan"),
        (lambda scores, _: scores.sum(-1), "its scores' shape"),
        ("best", "or a function of"),
    ],
)
def test_a_bad_gate_is_refused(gate, message):
    with pytest.raises(ValueError, match=message):
        sas.ablated_attention(*tensors(), 2, 3, gate=gate)


def test_a_real_model_trains_through_gated_attention(language_model, monkeypatch):
    model = language_model()
    sas.sparsify(model, 4, 2).mode = "gated"
    sparse = sas.handle_of(model).using(mode="sparse")
    monkeypatch.setattr(sas.attention, "gated_attention", lambda *args, **_: sas.sparse_attention(*args))
    edited = model(TOKENS).logits
    with sparse:
        assert torch.equal(edited, model(TOKENS).logits)


def test_a_model_with_an_own_gate(language_model, tmp_path):
    model = language_model()
    handle = sas.sparsify(model, 4, 2)
    handle.mode = "gated"
    usual = model(TOKENS, labels=TOKENS).loss
    handle.gate = sab.threshold_weights
    loss = model(TOKENS, labels=TOKENS).loss
    assert abs(loss - usual) > 1e-3
    assert all(0 < each.norm() < torch.inf for each in torch.autograd.grad(loss, list(handle.parameters())))

    handle.save(tmp_path)
    loaded = sas.sparsify(language_model(), gates=tmp_path)
    loaded.mode = "gated"
    with pytest.raises(ValueError, match="your gate function threshold_weights"):
        loaded.model(TOKENS)
    loaded.gate = sab.threshold_weights
    assert torch.equal(loaded.model(TOKENS, labels=TOKENS).loss, loss)


@pytest.mark.parametrize("method", [MeanKey, Contrary])
def test_an_own_selector_trains_generates_and_comes_back_as_itself(language_model, tmp_path, method):
    model = language_model()
    handle = sas.sparsify(model, 4, 2, method=method)
    with handle.using(mode="gated"):
        model(TOKENS, labels=TOKENS).loss.backward()
    assert all(parameter.grad.norm() > 0 for parameter in handle.parameters())
    handle.save(tmp_path)

    handle.mode = "sparse"
    loaded = sas.sparsify(language_model(), gates=tmp_path, method=method)
    assert type(loaded.selectors["0"]) is method
    expected = model.generate(TOKENS, max_new_tokens=9, use_cache=False)
    assert torch.equal(loaded.model.generate(TOKENS, max_new_tokens=9), expected)
    for other in (None, "attngate", sas.Quest):
        with pytest.raises(ValueError, match=f"your own selector {method.__name__}"):
            sas.sparsify(language_model(), gates=tmp_path, method=other)


def test_a_selector_cannot_be_swapped_in(language_model):
    handle = sas.sparsify(language_model(), 4, 2, method="quest")
    with pytest.raises(ValueError, match="pass your class as method="):
        handle.selectors["0"] = MeanKey(4, 2, 16)


class Centred(MeanKey):
    def summarise(self, k, rotary=None):
        summaries = super().summarise(k, rotary)
        return summaries - summaries.mean(2, keepdim=True)


class LaterCentred(MeanKey):
    """It sees nothing until it is trained."""

    def __init__(self, block_size, kv_heads, dim):
        super().__init__(block_size, kv_heads, dim)
        self.share = torch.nn.Parameter(torch.zeros(()))

    def query(self, q, rotary=None):
        return super().query(q - self.share * q.mean(2, keepdim=True), rotary)


class Competing(MeanKey):
    def score(self, queries, summaries):
        return super().score(queries, summaries).softmax(-1)


@pytest.mark.parametrize("method", [Centred, LaterCentred, Competing])
def test_a_selector_that_sees_the_future_is_refused(language_model, method):
    with pytest.raises(ValueError, match=f"{method.__name__} can see the future"):
        sas.sparsify(language_model(), 4, 2, method=method)


def test_the_check_allows_dropout_and_draws_no_random_numbers(language_model):
    class Noisy(MeanKey):
        def query(self, q, rotary=None):
            return torch.dropout(super().query(q, rotary), 0.5, self.training)

    model = language_model()
    torch.manual_seed(1)
    sas.sparsify(model, 4, 2, method=Noisy)
    after = torch.rand(())
    torch.manual_seed(1)
    Noisy(4, 2, 16), Noisy(4, 2, 16)
    assert after == torch.rand(())


def test_a_query_for_each_head_is_refused(language_model):
    class Ungrouped(MeanKey):
        def query(self, q, rotary=None):
            return q

    with pytest.raises(ValueError, match="the queries of Ungrouped must have shape"):
        sas.sparsify(language_model(), 4, 2, method=Ungrouped)


def test_a_class_that_cannot_be_called_leaves_the_model_plain(language_model):
    class Demanding(MeanKey):
        def __init__(self, block_size, colour):
            super().__init__(block_size, 2, 16)

    model = language_model()
    with pytest.raises(ValueError, match=r"Demanding must take block_size.*'colour'"):
        sas.sparsify(model, method=Demanding)
    assert model.config._attn_implementation == "sdpa"
