"""Both fused backends against the readable model. Triton runs on CUDA if there is one, or else in its interpreter."""

import copy
import itertools
import random
from importlib.util import find_spec

import pytest
import torch
from torch.testing import assert_close

from teachkit import sab

GPU = "cuda" if torch.cuda.is_available() else "cpu"
DEVICES = {"cpu": "cpu", "triton": GPU}
TRITON = pytest.param("triton", marks=pytest.mark.skipif(find_spec("triton") is None, reason="Triton is not installed"))
both = pytest.mark.parametrize("backend", ["cpu", TRITON])


def case(backend, batch=2, time=9, hidden=5, score=3, dtype=torch.float64, **settings):
    torch.manual_seed(0)
    model = sab.SAB(3, hidden, 4, score_size=score, backend=backend, **settings)
    return model.to(DEVICES[backend], dtype), torch.randn(batch, time, 3).to(DEVICES[backend], dtype)


def everything(model, x, backend, state=None):
    model, x = copy.deepcopy(model), x.clone().requires_grad_()
    model.backend = backend
    run = model(x, state)
    upstream = torch.randn(run.outputs.shape, generator=torch.Generator().manual_seed(1)).to(x)
    names, tensors = zip(("x", x), *model.named_parameters(), strict=True)
    gradients = torch.autograd.grad(run.outputs, tensors, upstream, materialize_grads=True)
    results = {"outputs": run.outputs, "attention": run.attention, **run.state._asdict()}
    return results | dict(zip(names, gradients, strict=True))


def assert_matches_reference(model, x, state=None):
    fused, readable = everything(model, x, model.backend, state), everything(model, x, "reference", state)
    assert_close(fused, readable, rtol=1e-7, atol=1e-8)


@both
@pytest.mark.parametrize(
    ("k_top", "k_att", "k_trunc", "mental_updates"),
    [
        *itertools.product([2, None], [1, 2], [3, None], [True, False]),
        (1, 1, 1, True),
        (50, 2, 2, False),
        (2, 50, 4, True),
        (10**30, 10**30, 10**30, True),
    ],
)
def test_outputs_and_all_gradients(backend, k_top, k_att, k_trunc, mental_updates):
    assert_matches_reference(*case(backend, k_top=k_top, k_att=k_att, k_trunc=k_trunc, mental_updates=mental_updates))


@both
@pytest.mark.parametrize("settings", [{"k_top": 2}, {"k_top": 3, "mental_updates": False}, {"k_top": None}])
def test_the_gradient_floor(backend, settings):
    assert_matches_reference(*case(backend, gradient_floor=0.1, **settings))


@pytest.mark.parametrize("seed", range(30))
def test_any_sizes_and_budgets_on_the_cpu(seed):
    pick = random.Random(seed).choice
    sizes = {"batch": range(1, 12), "time": range(1, 41), "hidden": [1, 7, 16, 70], "score": [2, 19, 64]}
    budgets = {"k_top": [None, 1, 2, 5, 20], "k_att": range(1, 6), "k_trunc": [None, 1, 2, 7], "mental_updates": [0, 1]}
    assert_matches_reference(*case("cpu", **{name: pick(options) for name, options in (sizes | budgets).items()}))


@both
@pytest.mark.parametrize("k_top", [18, None])
def test_more_memories_and_units_than_a_tile(backend, k_top):
    assert_matches_reference(*case(backend, batch=1, time=22, hidden=70, score=19, k_top=k_top, k_att=1))


@pytest.mark.parametrize("backend", [TRITON])
@pytest.mark.parametrize(
    "settings",
    [
        {"k_top": 2, "k_trunc": 3, "gradient_floor": 0.1},
        {"k_top": 2, "k_trunc": None, "k_att": 1, "mental_updates": False},
        {"k_top": None, "k_trunc": 2, "mental_updates": False},
    ],
)
def test_a_step_at_a_time_from_a_carried_state(backend, settings, monkeypatch):
    monkeypatch.setattr("teachkit_kernels.gpu.sab.WIDE_CELL", 0)
    model, x = case(backend, time=10, **settings)
    with torch.no_grad():  # the tape is then a ring
        state = model(x[:, :5]).state
    expected = everything(model, x[:, :5], "reference")
    assert_close(state._asdict(), {name: expected[name] for name in state._fields})
    assert_matches_reference(model, x[:, 5:], state)


@both
def test_a_wide_model(backend):
    assert_matches_reference(*case(backend, time=4, hidden=520, k_top=1, k_att=1, k_trunc=3))


def test_more_rows_than_the_ledger():
    assert_matches_reference(*case("cpu", batch=300, mental_updates=False))


@both
@pytest.mark.parametrize("k_top", [3, None])
def test_float32_is_about_as_close_to_float64_as_the_readable_version(backend, k_top):
    model, x = case(backend, time=14, hidden=32, score=16, dtype=torch.float32, k_top=k_top)
    exact = everything(copy.deepcopy(model).double(), x.double(), "reference")
    fused, readable = everything(model, x, backend), everything(model, x, "reference")
    del exact["steps"]
    for name, truth in exact.items():
        rounding = 2e-5 * truth.abs().max()
        assert (fused[name] - truth).abs().max() <= 4 * (readable[name] - truth).abs().max() + rounding, name


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_keys_and_queries_too_large_to_exponentiate(dtype):
    model, x = case("cpu", score=8, dtype=dtype, k_top=None, k_att=1)
    with torch.no_grad():
        model.score_memory.weight[:4] *= 3000
        model.score_query.weight[:4] *= 3000
    assert model(x).state.keys.abs().max() > 100
    assert_close(
        everything(model, x, "cpu")["outputs"], everything(model, x, "reference")["outputs"], atol=1e-4, rtol=0
    )


@both
def test_tied_scores_read_nothing_and_give_no_nan(backend):
    model, x = case(backend, k_top=2)
    model.score_out.weight.data.zero_()
    assert not model(x).attention.any()
    assert_matches_reference(model, x)


@both
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_nan_reaches_the_output_of_its_own_row_only(backend):
    model, x = case(backend, dtype=torch.float32)
    x[0, 2] = torch.nan
    outputs = everything(model, x, backend)["outputs"]
    assert outputs[0, 2:].isnan().all()
    assert outputs[1].isfinite().all()


@both
@pytest.mark.parametrize("k_top", [2, None])
@torch.no_grad()
def test_chunks_equal_one_call(backend, k_top):
    model, x = case(backend, time=12, dtype=torch.float32, k_top=k_top)
    whole, state, start = model(x), None, 0
    for chunk in x.split([1, 4, 7], 1):
        run = model(chunk, state)
        state, steps = run.state, slice(start, start := start + chunk.shape[1])
        assert_close(run.outputs, whole.outputs[:, steps])
        assert_close(run.attention, whole.attention[:, steps, : state.memory.shape[1]])
    assert_close(state, whole.state, rtol=0, atol=0)


@both
@pytest.mark.parametrize("mental_updates", [True, False])
def test_gradients_after_a_carried_state(backend, mental_updates):
    model, x = case(backend, time=13, k_top=2, k_trunc=3, mental_updates=mental_updates)
    assert_matches_reference(model, x[:, 5:], model(x[:, :5]).state)


@pytest.mark.parametrize(
    ("backend", "wide_cell"), [("cpu", 0), *(pytest.param("triton", n, marks=TRITON.marks) for n in (0, 2**20))]
)
@pytest.mark.parametrize(("elapsed", "mental_updates"), [(0, True), (4, True), (5, False), (6, True)])
def test_gradient_through_the_states_at_both_ends(backend, wide_cell, elapsed, mental_updates, monkeypatch):
    if backend == "triton":
        monkeypatch.setattr("teachkit_kernels.gpu.sab.WIDE_CELL", wide_cell)
    model, x = case(backend, time=6, k_top=2, k_trunc=3, mental_updates=mental_updates)
    start = model(x[:, :elapsed]).state if elapsed else model.initial_state(2)._replace(c=x[:, 0, :1].repeat(1, 5))
    start = sab.State(*(each.clone().requires_grad_() for each in start[:4]), elapsed)

    def gradients(backend):
        model.backend = backend
        end = model.attached_run(x, start, torch.tensor([6, 2])).state
        loss = end.h.sin().sum() + end.c.sin().sum() + end.memory.sin().sum()
        return loss, torch.autograd.grad(loss, [*start[:3], *model.parameters()], materialize_grads=True)

    assert_close(gradients(backend), gradients("reference"))


@both
def test_backward_twice_and_strided_input(backend):
    model, x = case(backend, time=12)
    assert_matches_reference(model, x[:, ::2])
    loss = model(x).outputs.sum()
    first, second = (torch.autograd.grad(loss, list(model.parameters()), retain_graph=True) for _ in range(2))
    assert_close(first, second, rtol=0, atol=0)


def test_what_is_kept_for_backward_grows_linearly():
    def kept(time):
        model, x = case("cpu", time=time, dtype=torch.float32)
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()) or t, lambda t: t):
            model(x)
        return sum(sizes)

    assert kept(3000) - kept(2000) == kept(2000) - kept(1000) > 0


def test_an_explicit_backend_refuses_and_auto_falls_back():
    model, x = case("cpu", dtype=torch.bfloat16)
    with pytest.raises(ValueError, match=r"backend='cpu'.*bfloat16"):
        model(x)
    model.backend = "auto"
    assert model(x).outputs.dtype == torch.bfloat16
    with pytest.raises(ValueError, match="ReleasedSAB has its own `key`"):
        sab.ReleasedSAB(3, 5, 4, backend="cpu")(x.float())


def test_triton_refuses_cpu_tensors_outside_the_interpreter(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(ValueError, match="backend='triton' cannot serve"):
        sab.SAB(3, 5, 4, backend="triton")(torch.zeros(1, 2, 3))


@both
@pytest.mark.parametrize("carried", [False, True])
def test_a_model_compiles_as_one_graph_around_the_kernels(backend, carried):
    model, x = case(backend, time=5, k_top=2)
    state = model(x).state if carried else None
    expected = everything(model, x, "reference", state)
    torch.compiler.reset()
    model.compile(backend="aot_eager", fullgraph=True)
    run = model(x.requires_grad_(), state)
    upstream = torch.randn(run.outputs.shape, generator=torch.Generator().manual_seed(1)).to(x)
    names, tensors = zip(("x", x), *model.named_parameters(), strict=True)
    gradients = dict(zip(names, torch.autograd.grad(run.outputs, tensors, upstream), strict=True))
    assert_close({"outputs": run.outputs, "attention": run.attention, **run.state._asdict(), **gradients}, expected)
