"""SAS's kernels against the float64 reference. Triton runs on CUDA if there is one, or else in its interpreter."""

from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close

from teachkit import backends, sas
from teachkit.backends import sas_select
from teachkit.backends.sas_training import kernels_of, triton_obstacle
from teachkit.sas.selector import rotate

CUDA = torch.cuda.is_available()
DEVICES = {"cpu": "cpu", "triton": "cuda" if CUDA else "cpu"}
needs_triton = pytest.mark.skipif(find_spec("triton") is None, reason="Triton is not installed")
both = pytest.mark.parametrize("backend", ["cpu", pytest.param("triton", marks=needs_triton)])
HALF = {"cpu": torch.bfloat16, "triton": torch.bfloat16 if CUDA else torch.float16}
SHAPES = [  # time, block_size, top_k, group, dim
    (507, 64, 2, 1, 32),
    (111, 16, 3, 3, 64),
    (63, 32, 1, 7, 80),
    (261, 128, 1, 1, 128),
    (70, 16, 99, 4, 32),
    (50, 20, 1, 8, 16),
    (5, 16, 2, 4, 32),
]


def draw(backend, *shape, seed, dtype=torch.float32):
    """With its two middle axes swapped in memory, as Transformers hands them over."""
    swapped = torch.randn(shape[0], shape[2], shape[1], shape[3], generator=torch.Generator().manual_seed(seed))
    return swapped.to(DEVICES[backend], dtype).transpose(1, 2)


def case(backend, time, block_size, group, dim, batch=1, kv_heads=1, dtype=torch.float32):
    widths = [(kv_heads * group, dim), (kv_heads, dim), (kv_heads, dim), (kv_heads, -(-time // block_size))]
    return [draw(backend, batch, heads, time, width, seed=n, dtype=dtype) for n, (heads, width) in enumerate(widths)]


def last_queries(tensors, count):
    q, k, v, scores = tensors
    return [q[:, :, -count:], k, v, scores[:, :, -count:]]


def everything(tensors, *settings, dtype=None, **options):
    tensors = [each.detach().to(dtype or each.dtype).requires_grad_() for each in tensors]
    out = sas.gated_attention(*tensors, *settings, **options)
    upstream = torch.randn(out.shape, generator=torch.Generator().manual_seed(9)).bfloat16().to(out)
    return [each.double() for each in (out, *torch.autograd.grad(out, tensors, upstream))]


def assert_matches(tensors, block_size, top_k, backend, **options):
    truth = everything(tensors, block_size, top_k, "reference", dtype=torch.float64, **options)
    assert_close(everything(tensors, block_size, top_k, backend, **options), truth, rtol=1e-4, atol=3e-5)


@both
@pytest.mark.parametrize(("time", "block_size", "top_k", "group", "dim"), SHAPES)
def test_training_output_and_all_gradients(backend, time, block_size, top_k, group, dim):
    tensors = case(backend, time, block_size, group, dim)
    is_interpreted = backend == "triton" and not CUDA  # which takes 25 ms for each query
    assert_matches(last_queries(tensors, 70) if is_interpreted else tensors, block_size, top_k, backend)


@both
def test_training_with_batches_few_queries_a_pinned_block_and_several_spans(backend, monkeypatch):
    monkeypatch.setattr(kernels_of(backends.PACKAGES[backend]), "span", lambda *_: 16)
    assert_matches(last_queries(case(backend, 77, 16, 2, 32, batch=2, kv_heads=2), 21), 16, 2, backend, pinned=True)


@needs_triton
@pytest.mark.parametrize("queries_that_fit", [3, 17])
def test_spans_take_turns_in_a_bounded_workspace(monkeypatch, queries_that_fit):
    kernels = kernels_of("gpu")
    limit = queries_that_fit * 3 * 2 * (16 * 4 + 4)  # 3 slots and 2 heads, each with 16 numbers and one more
    make_workspace = kernels.Plan.workspace
    sizes = []

    def workspace(plan, turns):
        tensors = make_workspace(plan, turns)
        sizes.append(sum(each.nbytes for each in tensors))
        return tensors

    monkeypatch.setattr(kernels, "WORKSPACE_BYTES", limit)
    monkeypatch.setattr(kernels, "LONGEST_SPAN", 4)
    monkeypatch.setattr(kernels.Plan, "workspace", workspace)
    assert_matches(last_queries(case("triton", 19, 4, 2, 16, kv_heads=2), 10), 4, 2, "triton")
    assert 0 < max(sizes) <= limit


@needs_triton
def test_deterministic_algorithms_give_the_same_bits(monkeypatch, request):
    """The interpreter never races, so this also checks the cause: no launch has two spans that add to the same keys."""
    kernels = kernels_of("gpu")
    make_turns = kernels.Plan.turns
    turns = []

    def recorded(plan, **options):
        turns[:] = make_turns(plan, **options)
        return turns

    monkeypatch.setattr(kernels, "LONGEST_SPAN", 8)
    monkeypatch.setattr(kernels.Plan, "turns", recorded)
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    torch.use_deterministic_algorithms(True)  # which also fills new tensors with NaN, so an unwritten part would show
    tensors = case("triton", 1000 if CUDA else 19, 4, 2, 16)
    assert_close(everything(tensors, 4, 2, "triton"), everything(tensors, 4, 2, "triton"), rtol=0, atol=0)
    assert {turn.spans for turn in turns} == {1}


@both
@pytest.mark.parametrize(
    "options", [{"gate": lambda scores, _: scores.relu()}, {"gate": sas.raw_gate, "pinned": True}, {"scope": "full"}]
)
def test_other_gates_closed_blocks_and_full_scope(backend, options):
    assert_matches(case(backend, 18, 4, 2, 16), 4, 2, backend, **options)


@needs_triton
def test_only_the_unedited_softmax_gate_goes_to_the_gate_kernel(monkeypatch):
    def edited(scores, top_k):
        """At a lower temperature."""
        return (2 * scores).softmax(-1)

    tensors = case("triton", 14, 4, 1, 16)
    with monkeypatch.context() as patch:
        patch.setattr(sas_select, "SoftmaxSelection", None)
        with pytest.raises(AttributeError, match="apply"):
            everything(tensors, 4, 2, "triton")
    expected = everything(tensors, 4, 2, "reference", gate=edited)
    monkeypatch.setattr(sas.softmax_gate, "__code__", edited.__code__)
    assert_close(everything(tensors, 4, 2, "triton"), expected, rtol=1e-4, atol=3e-5)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_any_number_of_threads(monkeypatch, count):
    monkeypatch.setattr(torch, "get_num_threads", lambda: count)
    monkeypatch.setattr("teachkit_kernels.cpu.sas_training.span", lambda *_: 16)
    monkeypatch.setattr("teachkit_kernels.cpu.sas_decode.WORTH_A_THREAD", 1)
    assert_matches(case("cpu", 111, 16, 2, 32, kv_heads=3), 16, 3, "cpu")
    assert_step_matches(step_case("cpu", 111, 16, 2, 32, kv_heads=3), 16, 3, "cpu")


@both
@pytest.mark.parametrize(
    "change", [torch.round, lambda s: s - 1e4, lambda s: s.masked_fill(s < 0, -torch.inf), lambda s: s * torch.inf]
)
def test_tied_negative_and_infinite_scores(backend, change):
    q, k, v, scores = case(backend, 22, 4, 1, 32)
    assert_matches([q, k, v, change(scores)], 4, 2, backend)


@both
def test_half_precision_is_about_as_close_as_the_readable_path(backend):
    tensors = last_queries(case(backend, 111, 32, 4, 64, dtype=HALF[backend]), 50)
    truth = everything(tensors, 32, 2, "reference", dtype=torch.float64)
    for ours, eager, exact in zip(
        everything(tensors, 32, 2, backend), everything(tensors, 32, 2, "reference"), truth, strict=True
    ):
        assert (ours - exact).norm() <= (eager - exact).norm() + torch.finfo(HALF[backend]).eps * exact.norm()


@needs_triton
@pytest.mark.parametrize("other_card", [None, (75, 64 * 1024), (90, 227 * 1024)])
@pytest.mark.parametrize("sharpness", [1, 4])
def test_the_largest_error_in_half_precision(monkeypatch, other_card, sharpness):
    """No number is further from float64 than two roundings of the largest number in its tensor."""
    from teachkit_kernels.gpu import card

    if other_card and CUDA and other_card[0] == 90:
        pytest.skip("an H100's tiles may not fit this card")
    if other_card:
        monkeypatch.setattr(card, "card_of", lambda _: card.Card(*other_card))
    dtype = HALF["triton"]
    q, k, v, scores = last_queries(case("triton", 600, 64, 4, 128, dtype=dtype), 600 if CUDA else 40)
    tensors = [q * sharpness, k, v, scores]
    truth = everything(tensors, 64, 6, "reference", dtype=torch.float64)
    for ours, exact in zip(everything(tensors, 64, 6, "triton"), truth, strict=True):
        assert (ours - exact).abs().max() <= 2 * torch.finfo(dtype).eps * exact.abs().max()


def step_case(backend, time, block_size, group, dim, batch=2, kv_heads=2, dtype=torch.float32):
    q, k, v, _ = case(backend, time, block_size, group, dim, batch, kv_heads, dtype)
    summaries = draw(backend, batch, kv_heads, (time - 1) // block_size, dim, seed=5, dtype=dtype)
    return q[:, :, -1:], k, v, k[:, :, 0], summaries


def assert_step_matches(tensors, block_size, top_k, backend, atol=1e-5, **options):
    truth = sas.decode_attention(*(each.double() for each in tensors), block_size, top_k, "reference", **options)
    assert_close(
        sas.decode_attention(*tensors, block_size, top_k, backend, **options).double(), truth, rtol=0, atol=atol
    )


@both
@pytest.mark.parametrize(
    ("time", "block_size", "top_k", "group", "dim"), [*SHAPES, (65, 16, 2, 1, 32), (1400, 16, 70, 1, 16)]
)
def test_decode(backend, time, block_size, top_k, group, dim):
    assert_step_matches(step_case(backend, time, block_size, group, dim, batch=1), block_size, top_k, backend)


@pytest.mark.parametrize(("dtype", "atol"), [(torch.float64, 1e-7), (torch.float32, 1e-5), (torch.bfloat16, 0.01)])
def test_the_cpu_step_in_each_dtype(monkeypatch, dtype, atol):
    monkeypatch.setattr("teachkit_kernels.cpu.sas_decode.WORTH_A_THREAD", 1)
    rows = {"starts": torch.tensor([0, 21, 100]), "lengths": torch.tensor([130, 102, 101])}
    assert_step_matches(step_case("cpu", 130, 16, 3, 32, batch=3, dtype=dtype), 16, 3, "cpu", atol, pinned=True, **rows)


@torch.no_grad()
@pytest.mark.parametrize("turned", [32, 8])
def test_the_gate_query_on_the_cpu(turned):
    """With YaRN's scale, and with a partial RoPE."""
    selector = sas.AttnGate(6, 2, 32)
    selector.query_norm.weight.uniform_()
    q = draw("cpu", 3, 6, 1, 32, seed=0)
    angles = torch.rand(3, 1, turned // 2).repeat(1, 1, 2)
    rotary = (1.2 * angles.cos(), 1.2 * angles.sin())
    weights = (selector.query_weight, selector.query_norm.weight)
    found = backends.kernels("cpu", "sas_decode").gate_query(rotate(q, rotary), *rotary, *weights)
    assert_close(found, selector.double().query(q.double(), rotary).float())


@both
def test_decode_in_half_precision(backend):
    assert_step_matches(step_case(backend, 200, 32, 4, 64, dtype=HALF[backend]), 32, 2, backend, atol=0.01)


@pytest.mark.parametrize("backend", ["reference", "cpu", pytest.param("triton", marks=needs_triton)])
def test_each_row_has_its_own_start_and_length(backend):
    q, k, v, gate_query, summaries = step_case(backend.replace("reference", "cpu"), 130, 16, 3, 32, batch=3, kv_heads=1)
    starts, lengths = (torch.tensor(each, device=q.device) for each in ([0, 21, 100], [130, 102, 101]))
    alone = []
    for row, (start, end) in enumerate(zip(starts.tolist(), lengths.tolist(), strict=True)):
        history = (end - start - 1) // 16
        own = (q, k[:, :, start:end], v[:, :, start:end], gate_query, summaries[:, :, :history])
        alone.append(sas.decode_attention(*(each[row, None] for each in own), 16, 3, "reference", pinned=True))
        for unused in (
            k[row, :, :start],
            v[row, :, :start],
            k[row, :, end:],
            v[row, :, end:],
            summaries[row, :, history:],
        ):
            gate_query = gate_query.clone()
            unused.fill_(torch.nan)
    together = sas.decode_attention(
        q, k, v, gate_query, summaries, 16, 3, backend, pinned=True, starts=starts, lengths=lengths
    )
    assert_close(together, torch.cat(alone))


@both
def test_offsets_past_32_bits(backend):
    """The second head starts 2³¹ numbers in. The pages between are never touched, so they cost no memory."""
    q, k, _, gate_query, summaries = step_case(backend, 40, 16, 1, 32, batch=1, dtype=HALF[backend])
    far = k.new_empty(2**31 + 40 * 32).as_strided(k.shape, (0, 2**31, 32, 1)).copy_(k)
    near = sas.decode_attention(q, k, k, gate_query, summaries, 16, 1, backend)
    assert torch.equal(sas.decode_attention(q, far, far, gate_query, summaries, 16, 1, backend), near)


@needs_triton
@pytest.mark.parametrize(("block_size", "dim"), [(16, 32), (20, 80)])
def test_the_summary_update(block_size, dim):
    device, time = DEVICES["triton"], 2 * block_size + 1
    selector = sas.AttnGate(2, 2, dim, block_size).to(device).requires_grad_(False)
    k = draw("triton", 2, 2, time, dim, seed=0)
    selector.key_norm.weight.uniform_()
    angles = torch.outer(torch.arange(time), torch.rand(dim // 2).repeat(2)).expand(2, -1, -1).to(device)
    rotary, summaries = (1.2 * angles.cos(), 1.2 * angles.sin()), k.new_zeros(2, 2, 3, dim)
    extents, last = torch.tensor([[0, time], [1, time]], device=device), (each[:, block_size:-1] for each in rotary)
    torch.ops.teachkit.sas_update_summaries(
        rotate(k, rotary), extents, *last, selector.key_weight, selector.key_norm.weight, summaries
    )
    expected = torch.zeros_like(summaries)
    expected[0, :, 1] = selector.summarise(k, rotary)[0, :, 1]
    assert_close(summaries, expected, atol=1e-4, rtol=1e-4)


@needs_triton
@torch.no_grad()
def test_a_sparsified_model_generates_through_the_triton_kernels(language_model):
    model = language_model(num_hidden_layers=1).to(DEVICES["triton"])
    handle, prompt, results = sas.sparsify(model, 4, 2), torch.arange(1, 16, device=model.device)[None], []
    handle.mode = "sparse"
    for handle.backend in ("reference", "triton"):
        results.append(
            model.generate(
                prompt, max_new_tokens=8, do_sample=False, output_logits=True, return_dict_in_generate=True
            ).logits
        )
    assert_close(*results, atol=2e-4, rtol=1e-4)


@pytest.mark.skipif(not CUDA, reason="a CUDA graph needs a GPU")
def test_a_cuda_graph_replays_with_new_lengths():
    tensors, lengths = step_case("triton", 500, 16, 4, 64), torch.tensor([500, 300], device="cuda")
    sas.decode_attention(*tensors, 16, 4, "triton", lengths=lengths)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = sas.decode_attention(*tensors, 16, 4, "triton", lengths=lengths)
    lengths -= 77
    graph.replay()
    assert_close(out, sas.decode_attention(*tensors, 16, 4, "reference", lengths=lengths), atol=1e-4, rtol=1e-4)


@needs_triton
@pytest.mark.skipif(CUDA, reason="the interpreter is not in use")
def test_bfloat16_is_refused_under_the_interpreter():
    with pytest.raises(ValueError, match="silently wrong in bfloat16"):
        sas.gated_attention(*case("triton", 20, 16, 1, 32, dtype=torch.bfloat16), 16, 1, "triton")


def test_a_decode_kernel_never_drops_a_gradient():
    q, *rest = step_case("cpu", 40, 16, 1, 32)
    assert sas.decode_attention(q.requires_grad_(), *rest, 16, 1).requires_grad
    with pytest.raises(ValueError, match="no gradient"):
        sas.decode_attention(q, *rest, 16, 1, "cpu")


@pytest.mark.parametrize(
    ("capability", "dim", "fits"), [((7, 5), 128, True), ((7, 5), 256, False), ((8, 6), 256, True)]
)
def test_the_widest_heads_do_not_fit_a_t4(monkeypatch, capability, dim, fits):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    q = SimpleNamespace(dtype=torch.float16, shape=(1, 1, 1, dim), is_cuda=True, device=0)
    assert (triton_obstacle(q) is None) == fits


def test_an_upstream_gradient_may_itself_require_a_gradient(monkeypatch):
    """Autograd is off only on the thread that called backward, so the other threads must be given plain arrays."""
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr("teachkit_kernels.cpu.threads.OPENMP", None)  # so that the caller's thread takes no part
    inputs = [each.contiguous().requires_grad_() for each in case("cpu", 111, 16, 2, 32, kv_heads=2)]
    outputs = (sas.gated_attention(*inputs, 16, 3, backend=backend) for backend in ("cpu", "reference"))
    ours, reference = (torch.autograd.grad(out, inputs, grad_outputs=inputs[0]) for out in outputs)
    assert_close(ours, reference, rtol=1e-4, atol=3e-5)
