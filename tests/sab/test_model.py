import numpy as np
import pytest
import torch
from torch.autograd.functional import jacobian
from torch.testing import assert_close

from teachkit import sab
from teachkit.sab import credit


def make(kind=sab.SAB, time=14, **settings):
    torch.manual_seed(0)
    return kind(3, 6, 2, backend="reference", **settings).double(), torch.randn(1, time, 3, dtype=torch.float64)


def reached(model, x, step):
    x = x.clone().requires_grad_()
    model(x).outputs[0, step - 1].sum().backward()
    return [t for t, row in enumerate(x.grad[0], 1) if row.abs().max() > 1e-13]


def algorithm_1(model, sequence):
    """The paper's equations in NumPy, with nothing cached or batched."""
    p = {name: value.numpy() for name, value in model.state_dict().items()}
    h, c, memory, outputs = np.zeros(6), np.zeros(6), [], []
    for t, x in enumerate(sequence.numpy(), 1):
        z = p["cell.weight_ih"] @ x + p["cell.bias_ih"] + p["cell.weight_hh"] @ h + p["cell.bias_hh"]
        (i, f, _, o), g = np.split(1 / (1 + np.exp(-z)), 4), np.tanh(z[12:18])
        c = f * c + i * g
        h, s = o * np.tanh(c), np.zeros(6)
        a = [
            p["score_out.weight"][0] @ np.tanh(p["score_memory.weight"] @ m + p["score_query.weight"] @ h)
            for m in memory
        ]
        if len(memory) > 1:
            excess = np.maximum(a - sorted(a, reverse=True)[: model.k_top + 1][-1], 0)
            s = excess / excess.sum() @ np.array(memory)
        h = h + s
        outputs.append(p["readout.weight"] @ np.concatenate([h, s]) + p["readout.bias"])
        if t % model.k_att == 0:
            memory.append(h)
    return torch.tensor(np.array(outputs))


@pytest.mark.parametrize("settings", [{"k_top": 2}, {"k_top": 3, "k_att": 1}, {"k_trunc": 1, "mental_updates": False}])
def test_forward_is_algorithm_1(settings):
    model, x = make(**settings)
    assert_close(model(x).outputs[0], algorithm_1(model, x[0]))


@pytest.mark.parametrize("k_top", [2, None])
def test_without_truncation_the_gradient_is_exact(k_top):
    model, x = make(k_top=k_top, k_trunc=None, time=9)
    assert torch.autograd.gradcheck(lambda x: model(x).outputs, x.requires_grad_())


def test_the_direct_path_is_alpha_times_the_identity():
    model, x = make(k_top=2)
    state = model(x).state  # its keys are constants, which holds the weights fixed
    slopes = jacobian(lambda memory: model.step(x[:, 0], state._replace(memory=memory)).h, state.memory)[0, :, 0]
    alpha = model.step(x[:, 0], state).weights[0]
    assert alpha.count_nonzero() == 2
    assert_close(slopes, torch.eye(6)[:, None] * alpha[:, None])


def test_at_k_top_1_the_scorer_gets_no_gradient():
    model, x = make(k_top=1)
    model(x).outputs.sum().backward()
    assert model.cell.weight_hh.grad.abs().max() > 0.01
    assert max(p.grad.abs().max() for name, p in model.named_parameters() if "score" in name) < 1e-9


def test_a_step_reads_only_what_was_stored_before_it():
    model, x = make(k_top=None, k_att=3, time=10)
    assert (model(x).attention[0] > 0).sum(-1).tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2, 3]


@pytest.mark.parametrize(("step", "steps"), [(4, [1, 2, 3, 4]), (5, [5]), (7, [5, 6, 7]), (9, [9])])
def test_the_truncation_grid(step, steps):
    model, x = make(k_att=99, k_trunc=4)
    assert reached(model, x, step) == steps
    assert reached(sab.LSTM(3, 6, 2, k_trunc=4).double(), x, step) == steps


@pytest.mark.parametrize(("mental_updates", "steps"), [(True, [1, 2, 3, 4, 5, 9]), (False, [5, 9])])
def test_mental_updates(mental_updates, steps):
    """Step 9 reads step 5, which read nothing. With cuts after 8 only, credit walks on from 5 or stops there."""
    model, x = make(k_top=None, k_att=5, k_trunc=8, mental_updates=mental_updates)
    assert reached(model, x, 9) == steps


def test_without_mental_updates_credit_does_not_follow_a_memorys_own_read():
    model, x = make(k_top=1, k_att=1, k_trunc=1, mental_updates=False)
    assert reached(model, x, 14) == [int(model(x).attention[0, -1].argmax()) + 1, 14]


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_w1_learns_from_the_keys_of_memories_that_were_carried_in(backend):
    """The slope is measured by nudging W1, and making the carried keys again."""
    model, x = make(k_top=None, k_trunc=None)
    model.backend = backend
    state = model(x).state
    w1 = model.score_memory.weight
    direction = torch.randn_like(w1)
    (gradient,) = torch.autograd.grad(model(x[:, :1], state).outputs.sum(), w1)

    @torch.no_grad()
    def nudged(size):
        return model(x[:, :1], state._replace(keys=state.memory @ (w1 + size * direction).T)).outputs.sum()

    slope = (nudged(1e-5) - nudged(-1e-5)) / 2e-5
    assert slope.abs() > 1e-5
    assert_close((gradient * direction).sum(), slope, rtol=1e-4, atol=0)


def test_w1_learns_from_the_keys_of_sealed_memories():
    """Credit that enters a memory trains the step that made it, and that step's scorer."""
    model, x = make(k_top=None, mental_updates=False)
    state = model(x).state
    w1 = model.score_memory.weight
    newest = model.store(state.h, x[:, 0], state).memory[:, -1]
    unsealed = model.step(x[:, 0], state._replace(keys=state.memory @ w1.T)).h
    (expected,) = torch.autograd.grad(unsealed.sum(), w1)
    assert expected.abs().max() > 1e-5
    assert_close(torch.autograd.grad(newest.sum(), w1)[0], expected)


@pytest.mark.parametrize("kind", [sab.SAB, sab.LSTM])
def test_a_model_starts_from_h0_and_c0_and_carries_its_state(kind):
    torch.manual_seed(0)
    model, x = kind(3, 6, 2, k_trunc=4), torch.randn(2, 11, 3, requires_grad=True)
    h0, c0 = torch.randn(2, 1, 2, 6, requires_grad=True)
    whole = model(x, (h0, c0)).outputs
    assert not torch.allclose(whole, model(x).outputs, atol=1e-3)
    assert all(each.any() for each in torch.autograd.grad(whole.sum(), [h0, c0]))
    rest = model(x[:, 5:], model(x[:, :5], (h0[0], c0[0])).state).outputs
    assert_close(rest, whole[:, 5:])
    if kind is sab.LSTM:  # the cuts stay where one long call has them: before step 9
        assert torch.autograd.grad(rest[0, 4].sum(), x)[0][0].any(-1).nonzero().flatten().tolist() == [8, 9]


@pytest.mark.parametrize("mental_updates", [True, False])
def test_a_trace_agrees_with_the_model(mental_updates):
    model, x = make(k_top=2, k_trunc=2, mental_updates=mental_updates)
    trace, attention = credit.trace(model, x[0], 13, 0), model(x).attention[0]
    assert trace.reached == reached(model, x, 13)
    assert len(trace.reads) == attention[:13].count_nonzero()
    assert all(
        edge.weight == pytest.approx(attention[edge.step - 1, edge.source // 2 - 1].item()) for edge in trace.reads
    )
    last = trace.thresholds[-1]
    assert (last.step, attention[12, last.source // 2 - 1]) == (13, 0)
    assert last.gradient > 0
    assert last.source in trace.reached
    assert (trace.stored, trace.cuts) == ([2, 4, 6, 8, 10, 12, 14], [3, 5, 7, 9, 11, 13])


def test_a_trace_at_k_top_1_has_no_threshold_gradient_and_leaves_the_model_alone():
    model, x = make()
    assert {edge.gradient for edge in credit.trace(model, x[0], 14, 1, k_top=1).thresholds} == {0}
    assert model.k_top == 5


def test_the_released_variant():
    model, x = make(sab.ReleasedSAB, k_top=3, k_att=1, k_trunc=4)
    run = model(x)
    assert not run.state.memory[0, 0].any()
    assert (run.attention[0] != 0).sum(-1).tolist() == [1, 2, 3] + [2] * 11
    assert_close(*(model.step(x[:, t], run.state).weights for t in (0, 1)))  # the query cancels
    assert [t for t in range(1, 10) if model.cuts_before(t)] == [4, 8]
    w = torch.cat([model.score_query.weight[0], model.score_memory.weight[0]])
    h, m = run.state.h[0], run.state.memory[0, 3]
    assert_close(model.score(h[None], run.state.keys)[0, 3], w @ torch.cat([h, m]).tanh())


def test_the_released_scorer_starts_small():
    torch.manual_seed(0)
    model = sab.ReleasedSAB(1, 500, 1)
    for layer in (model.score_memory, model.score_query):
        assert layer.weight.std().item() == pytest.approx(0.01, rel=0.1)


def test_the_novelty_start_keeps_the_state_from_growing():
    x = sab.Copying(100).example().x
    for seed in range(5):
        torch.manual_seed(seed)
        model = sab.SAB(10, 64, 10, score_size=32)
        sab.initialise_for_novelty(model, x)
        run = model(x)
        assert run.state.h.abs().max() < 5
        assert run.attention[0, -1, :6].sum() > 0.5


@pytest.mark.parametrize(("delay", "least"), [(100, 0.99), (5000, 0.9)])
@torch.no_grad()
def test_the_shipped_model_copies(delay, least):
    x, target = sab.Copying(delay).batch(32, torch.Generator().manual_seed(123))
    assert (sab.pretrained("copy-100")(x).outputs.argmax(-1) == target)[:, -10:].float().mean() >= least


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sab.SAB(3, 6, 2, k_top=0), "k_top .* got 0"),
        (lambda: sab.SAB(3, 6, 2, k_att=None), "k_att .* got None"),
        (lambda: sab.SAB(3, 0, 2), "hidden_size .* got 0"),
        (lambda: sab.SAB(3, 6, 2, backend="gpu"), "backend .* got 'gpu'"),
        (lambda: sab.SAB(3, 6, 2, gradient_floor=-1), "gradient_floor .* got -1"),
        (lambda: sab.SAB(3, 6, 2)(torch.zeros(5, 3)), r"x must have shape .* got \[5, 3\]"),
        (lambda: sab.SAB(3, 6, 2)(torch.zeros(1, 5, 4)), r"input_size=3\], got \[1, 5, 4\]"),
        (lambda: sab.SAB(3, 6, 2)(torch.zeros(1, 0, 3)), "at least one"),
        (lambda: sab.SAB(3, 6, 2)(torch.zeros(1, 5, 3).long()), "x must be .* got torch.int64"),
        (lambda: sab.SAB(3, 6, 2)(torch.zeros(1, 5, 3).double()), "x must have the dtype .* got torch.float64"),
        (lambda: sab.SAB(3, 6, 2)(torch.zeros(1, 5, 3, device="meta")), "x must have the device .* got meta"),
        (lambda: sab.SAB(3, 6, 2)(torch.zeros(1, 5, 3), sab.SAB(3, 6, 2).initial_state(2)), "state.h"),
        (lambda: sab.SAB(3, 6, 2)(torch.zeros(1, 5, 3), torch.zeros(1, 6)), r"two tensors \(h0, c0\), got Tensor"),
        (lambda: sab.pretrained("copy-99"), r"copy-100.* got 'copy-99'"),
        (lambda: sab.pretrained("copy-100", 7), "step must be .* got 7"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_budget_changed_later_is_checked_too():
    model, x = make()
    model.k_trunc = 0
    with pytest.raises(ValueError, match=r"k_trunc .* got 0"):
        model(x)
