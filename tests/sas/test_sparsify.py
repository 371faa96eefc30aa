import copy

import pytest
import torch
from torch.testing import assert_close

from teachkit import sas
from teachkit.sas.hf import layer

transformers = pytest.importorskip("transformers")
FAMILIES = ["llama", "qwen2", "qwen3", "olmo3"]
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 16}
TOKENS = torch.randint(1, 50, (3, 37), generator=torch.Generator().manual_seed(0))
CLOSE = {"atol": 2e-4, "rtol": 1e-4}


@pytest.fixture(autouse=True)
def no_grad():
    with torch.no_grad():
        yield


def sparse(model, mode="sparse", top_k=2, **options):
    handle = sas.sparsify(model, 4, top_k, **options)
    handle.mode = mode
    return handle


def stepwise(model, tokens, cuts, mask=None):
    cache, logits = transformers.DynamicCache(config=model.config), []
    for lo, hi in zip([0, *cuts], [*cuts, tokens.shape[1]], strict=True):
        options = {} if mask is None else {"attention_mask": mask[:, :hi]}
        logits.append(model(tokens[:, lo:hi], past_key_values=cache, use_cache=True, **options).logits)
    return torch.cat(logits, 1)


def greedy(model, prompt, count):
    """With no cache."""
    for _ in range(count):
        prompt = torch.cat([prompt, model(prompt, use_cache=False).logits[:, -1:].argmax(-1)], 1)
    return prompt


def generate(model, prompt, count, **options):
    options.setdefault("attention_mask", torch.ones_like(prompt))
    return model.generate(prompt, max_new_tokens=count, do_sample=False, eos_token_id=50, **options)  # never drawn


@pytest.mark.parametrize("family", FAMILIES)
def test_a_covering_budget_is_dense_a_small_one_is_not_and_remove_restores(language_model, family):
    model = language_model(family)
    dense, keys, implementation = model(TOKENS).logits, list(model.state_dict()), model.config._attn_implementation
    handle = sas.sparsify(model, block_size=4, top_k=9)
    assert handle.mode == "dense"
    for handle.mode in ("dense", "sparse", "decode"):
        assert_close(model(TOKENS).logits, dense, **CLOSE)
    handle.mode, handle.top_k = "sparse", 8  # covers all but the last token, and so runs the sparse path
    assert_close(model(TOKENS).logits[:, :36], dense[:, :36], **CLOSE)
    handle.top_k = 1
    assert (model(TOKENS).logits - dense).abs().max() > 0.1
    handle.remove()
    assert torch.equal(model(TOKENS).logits, dense)
    assert model.config._attn_implementation == implementation
    assert list(model.state_dict()) == keys
    assert not any(module._forward_pre_hooks or "forward" in vars(module) for module in model.modules())


@pytest.mark.parametrize(("family", "changes"), [("qwen3", {}), ("llama", {"rope_parameters": YARN})])
def test_the_selector_sees_q_and_k_from_before_rope(language_model, family, changes):
    model, seen = language_model(family, **changes), {}
    handle, attention = sparse(model), model.model.layers[1].self_attn
    for x in "qk":
        module = getattr(attention, f"{x}_norm", getattr(attention, f"{x}_proj"))
        module.register_forward_hook(lambda _, __, out, x=x: seen.update({x: out.view(3, 37, -1, 16).transpose(1, 2)}))
    with handle.using(lambda each: seen.update(scores=each.scores(slice(0, 37)))):
        model(TOKENS)
    rotary = model.model.rotary_emb(seen["q"], torch.arange(37)[None])
    assert_close(seen["scores"], handle.selectors["1"](seen["q"], seen["k"], rotary), **CLOSE)


@pytest.mark.parametrize(
    ("family", "changes", "options"),
    [
        *((family, {}, {}) for family in FAMILIES),
        ("qwen3", {"rope_parameters": YARN}, {"pinned": True}),
        ("qwen3", {}, {"backend": "reference"}),
        ("llama", {"head_dim": 8}, {}),
        *(("qwen3", {}, {"method": method}) for method in ("quest", "window", "streaming", "oracle")),
        *((family, {}, {"method": "retrieval"}) for family in ("qwen2", "qwen3", "olmo3")),
    ],
)
def test_token_by_token_equals_one_pass(language_model, family, changes, options):
    model = language_model(family, **changes)
    sparse(model, **options)
    whole = model(TOKENS, use_cache=False).logits
    assert_close(stepwise(model, TOKENS, range(1, 37)), whole, **CLOSE)
    assert_close(stepwise(model, TOKENS, [2, 19, 20, 21, 33]), whole, **CLOSE)


def test_bfloat16(language_model):
    model = language_model(dtype=torch.bfloat16, num_hidden_layers=1)
    handle = sparse(model, "dense")
    dense, handle.mode = model(TOKENS).logits, "sparse"
    whole = model(TOKENS).logits
    assert whole.dtype == torch.bfloat16
    assert (stepwise(model, TOKENS, range(1, 37)) - whole).abs().mean() < 0.05 * (dense - whole).abs().mean()


def test_mode_decode_reads_the_prompt_densely(language_model):
    model = language_model()
    handle, cache = sparse(model, "dense"), transformers.DynamicCache()
    prompt = model(TOKENS[:, :36], past_key_values=cache).logits
    handle.mode = "sparse"
    expected = torch.cat([prompt, model(TOKENS[:, 36:], past_key_values=cache).logits], 1)
    handle.mode = "decode"
    assert_close(stepwise(model, TOKENS, [36]), expected, **CLOSE)


@pytest.mark.parametrize("mode", ["sparse", "gated"])
@pytest.mark.parametrize("left", [True, False])
@pytest.mark.parametrize("method", ["attngate", "retrieval"])
def test_each_padded_row_equals_that_row_alone(language_model, mode, left, method):
    model, lengths = language_model("olmo3"), torch.tensor([37, 22, 3])
    sparse(model, mode, method=method, pinned=True)
    mask = torch.arange(37) < lengths[:, None]
    mask = mask.flip(1) if left else mask
    results = [model(TOKENS * mask, attention_mask=mask).logits, stepwise(model, TOKENS, [5, *range(9, 37)], mask)]
    for logits in results:
        assert logits.isfinite().all()
        for row in range(3):
            assert_close(logits[row, mask[row]], model(TOKENS[row, mask[row]][None]).logits[0], **CLOSE)


@pytest.mark.parametrize("mode", ["sparse", "decode"])
def test_generate_on_a_left_padded_batch(language_model, mode):
    model, mask = language_model(), torch.arange(37) >= torch.tensor([0, 15, 35])[:, None]
    sparse(model, mode)
    together = generate(model, TOKENS * mask, 14, attention_mask=mask)[:, 37:]
    for row in range(3):
        assert torch.equal(together[row], generate(model, TOKENS[row, mask[row]][None], 14)[0, -14:])


def test_generate_twice_and_on_from_a_cache(language_model):
    model = language_model()
    sparse(model)
    for prompt in (TOKENS[:, :2], TOKENS):
        assert torch.equal(generate(model, prompt, 20), greedy(model, prompt, 20))
    cache = transformers.DynamicCache()
    with torch.inference_mode():
        first = generate(model, TOKENS, 5, past_key_values=cache)
    for more in (TOKENS[:, :7], TOKENS[:, 7:9]):
        prompt = torch.cat([first, more], 1)
        assert torch.equal(generate(model, prompt, 9, past_key_values=copy.deepcopy(cache)), greedy(model, prompt, 9))
    assert torch.equal(generate(model, first.clone(), 9, past_key_values=cache), greedy(model, first.clone(), 9))


def test_a_step_leaves_the_cache_in_place_and_summarises_one_block_at_most(language_model, monkeypatch):
    model, cache, summarised = language_model(), transformers.DynamicCache(), []
    selector = sparse(model, "decode").selectors["0"]
    model(TOKENS[:, :20], past_key_values=cache)
    summarise, address = selector.summarise, cache.layers[0].keys.data_ptr()
    monkeypatch.setattr(selector, "summarise", lambda k, rotary: summarised.append(k.shape[2]) or summarise(k, rotary))
    for t in range(20, 37):
        model(TOKENS[:, t : t + 1], past_key_values=cache)
    assert (summarised, cache.layers[0].keys.data_ptr()) == ([4] * 5, address)


def test_a_replaced_query_method_is_used_in_decoding_too(language_model):
    model = language_model()
    selector = sparse(model).selectors["0"]
    selector.query = lambda q, rotary: -sas.AttnGate.query(selector, q, rotary)
    assert_close(stepwise(model, TOKENS, range(1, 37)), model(TOKENS).logits, **CLOSE)


def test_the_cache_grows_past_its_room(language_model, monkeypatch):
    monkeypatch.setattr("teachkit.sas.hf.cache.HEADROOM", 3)
    model = language_model()
    sparse(model)
    assert_close(stepwise(model, TOKENS, range(1, 37)), model(TOKENS).logits, **CLOSE)


def test_beam_search_and_assisted_decoding_are_right(language_model):
    model, prompt = language_model(), TOKENS[:1]
    sparse(model)
    assert torch.equal(
        generate(model, prompt, 12, num_beams=3), generate(model, prompt, 12, num_beams=3, use_cache=False)
    )
    for options in ({"assistant_model": language_model(seed=1)}, {"prompt_lookup_num_tokens": 3}):
        assert torch.equal(generate(model, prompt, 12, **options), greedy(model, prompt, 12))


@pytest.mark.parametrize(
    ("options", "call", "message"),
    [
        ({"mode": "decode"}, {"prompt_lookup_num_tokens": 3}, "assisted decoding"),
        ({"mode": "decode"}, {"use_cache": False}, "use_cache=False"),
        ({"method": "retrieval"}, {"num_beams": 2}, "beam search"),
        ({"method": "retrieval"}, {"cache_implementation": "static"}, "a static cache"),
        ({}, {"attention_mask": (torch.arange(37) < 30)[None], "cache_implementation": "static"}, "pad on the left"),
        ({}, {"attention_mask": (torch.arange(37) < 30)[None]}, "pad on the left"),
    ],
)
def test_other_ways_to_generate_are_refused_by_name(language_model, options, call, message):
    model = language_model()
    sparse(model, **options)
    with pytest.raises(ValueError, match=message):
        generate(model, TOKENS[:1], 12, **call)


def gradients(model, handle):
    with torch.enable_grad():
        loss = model(TOKENS, labels=TOKENS).loss
        return torch.autograd.grad(loss, [*handle.parameters(), model.model.embed_tokens.weight])


@pytest.mark.parametrize("method", ["attngate", "retrieval"])
def test_training_gradients_with_kernels_chunks_and_checkpointing(language_model, monkeypatch, method):
    model = language_model().train()
    handle = sparse(model, "gated", method=method, backend="reference")
    expected = gradients(model, handle)
    assert all(gradient.abs().max() > 0 for gradient in expected)
    handle.backend = "cpu"
    monkeypatch.setattr(layer, "CHUNK", 500)
    model.gradient_checkpointing_enable()
    assert_close(gradients(model, handle), expected, **CLOSE)


def test_a_forward_pass_with_gradients_can_use_the_cache(language_model):
    model = language_model()
    sparse(model)
    with torch.enable_grad():
        assert_close(stepwise(model, TOKENS, range(30, 37)), model(TOKENS).logits, **CLOSE)


def test_sliding_window_layers_are_left_alone(language_model):
    model = language_model("olmo3")
    dense = model(TOKENS, output_hidden_states=True).hidden_states[1]
    assert list(sparse(model, top_k=1).selectors) == ["1"]
    assert torch.equal(model(TOKENS, output_hidden_states=True).hidden_states[1], dense)


@pytest.mark.parametrize(
    ("options", "visible"),
    [
        ({"method": "window"}, lambda p, t: t // 4 >= p // 4 - 2),
        ({"method": "window", "pinned": True}, lambda p, t: (t // 4 >= p // 4 - 1) | (t < 4)),
        ({"method": "first-and-window"}, lambda p, t: (t // 4 >= p // 4 - 1) | (t < 4)),
        ({"method": "streaming"}, lambda p, t: (t // 4 >= p // 4 - 2) | (t < 4)),
    ],
)
def test_window_baselines_are_these_masks(language_model, options, visible):
    model, p, t = language_model(), torch.arange(37)[:, None], torch.arange(37)
    expected = model(TOKENS, attention_mask=(visible(p, t) & (t <= p)).expand(3, 1, 37, 37)).logits
    assert sas.sparsify(model, 4, 2, **options).mode == "sparse"
    assert_close(model(TOKENS).logits, expected, **CLOSE)


def test_a_copy_of_the_model_has_its_own_handle(language_model):
    model = language_model()
    handle = sparse(model)
    twin, expected = copy.deepcopy(model), model(TOKENS).logits
    assert sas.handle_of(model) is handle
    handle.remove()
    assert torch.equal(twin(TOKENS).logits, expected)
    assert sas.handle_of(torch.nn.Sequential(twin)).model is twin
    sas.handle_of(twin).remove()
    assert torch.equal(twin(TOKENS).logits, model(TOKENS).logits)
    with pytest.raises(ValueError, match="model must be sparsified"):
        sas.handle_of(twin)


@pytest.mark.parametrize("cache", [None, "static"])
def test_a_prompt_in_chunks_is_read_densely_to_its_last_token(language_model, cache):
    model = language_model()
    sparse(model, "decode")
    options = {"output_logits": True, "return_dict_in_generate": True, "cache_implementation": cache}
    chunked = generate(model, TOKENS, 4, prefill_chunk_size=12, **options)  # the last chunk has one token
    assert_close(chunked.logits, generate(model, TOKENS, 4, **options).logits, **CLOSE)


def test_calling_forward_directly_is_sparse_too(language_model):
    model = language_model()
    sparse(model)
    assert torch.equal(model.model.forward(TOKENS).last_hidden_state, model.model(TOKENS).last_hidden_state)
    assert torch.equal(model.forward(TOKENS).logits, model(TOKENS).logits)


def test_mode_dense_is_the_backbone_with_any_mask(language_model):
    model = language_model()
    holes = (torch.arange(37) % 5 != 3).expand(3, 37)
    calls = [{"attention_mask": holes}, {"is_causal": False}, {"attention_mask": holes, "is_causal": False}]
    expected = [model(TOKENS, **call).logits for call in calls]
    sparse(model, "dense")
    assert_close([model(TOKENS, **call).logits for call in calls], expected, **CLOSE)
    assert_close(stepwise(model, TOKENS, [9, 10, 20], holes), expected[0], **CLOSE)


@pytest.mark.parametrize("method", ["attngate", "oracle", "streaming"])
def test_dense_layers_are_dense_and_can_change(language_model, method):
    model = language_model(num_hidden_layers=3)
    dense = model(TOKENS, output_hidden_states=True).hidden_states
    handle = sparse(model, method=method)
    every_layer_sparse = model(TOKENS).logits
    handle.dense_layers = [2, 0]
    assert (handle.dense_layers, handle.sparse_layers) == ((0, 2), (1,))
    found = model(TOKENS, output_hidden_states=True, output_attentions=True)
    assert torch.allclose(found.hidden_states[1], dense[1], **CLOSE)
    assert [int(each.count_nonzero(-1).max()) > 16 for each in found.attentions] == [True, False, True]
    assert_close(stepwise(model, TOKENS, range(1, 37)), found.logits, **CLOSE)
    with handle.using(dense_layers=()):
        assert torch.equal(model(TOKENS).logits, every_layer_sparse)


def test_a_layer_that_was_dense_for_a_while_catches_up(language_model):
    model, cache = language_model(num_hidden_layers=1), transformers.DynamicCache()
    handle = sparse(model)
    for position in range(37):
        handle.dense_layers = [0] if 15 <= position < 30 else []
        logits = model(TOKENS[:, position, None], past_key_values=cache).logits
    assert_close(logits, model(TOKENS).logits[:, -1:], **CLOSE)


def test_a_layer_that_was_never_trained_cannot_become_sparse(language_model):
    model = language_model().train()
    handle = sparse(model, "gated", dense_layers=[0])
    assert all(gradient.abs().max() > 0 for gradient in gradients(model, handle))
    for layers, message in [((), r"must include \[0\]"), ([0, 2], "from 0 to 1"), (0, "a list"), ("0", "a list")]:
        with pytest.raises(ValueError, match=message):
            handle.dense_layers = layers
    assert handle.dense_layers == (0,)


def test_an_observer_without_gradients_leaves_training_its_own(language_model):
    model = language_model()
    handle = sparse(model, "gated")
    expected = gradients(model, handle)
    with handle.using(torch.no_grad()(lambda each: each.blocks)):
        assert_close(gradients(model, handle), expected)


def test_a_model_that_cannot_be_hooked_is_left_as_it_was(language_model, monkeypatch):
    model = language_model()
    keys = list(model.state_dict())
    monkeypatch.delattr(transformers.GenerationMixin, "_prefill")
    with pytest.raises(ValueError, match="method _prefill"):
        sas.sparsify(model)
    assert (list(model.state_dict()), model.config._attn_implementation) == (keys, "sdpa")
    assert not any(module._forward_pre_hooks or "forward" in vars(module) for module in model.modules())


def test_a_selector_that_has_diverged_is_refused(language_model):
    model = language_model()
    sparse(model).selectors["1"].key_weight.fill_(torch.nan)
    with pytest.raises(ValueError, match="layer 1's selector must be finite"):
        model(TOKENS)


def test_bad_arguments(language_model):
    model = language_model()
    for options, message in [({"top_k": 0}, "top_k .* got 0"), ({"method": "best"}, "method .* got 'best'")]:
        with pytest.raises(ValueError, match=message):
            sas.sparsify(model, **options)
    with pytest.raises(ValueError, match="got 'Linear'"):
        sas.sparsify(torch.nn.Linear(1, 1))
    with pytest.raises(ValueError, match=r"rope_type .* got 'dynamic'"):
        sas.sparsify(language_model(rope_parameters={"rope_type": "dynamic", "rope_theta": 1e4, "factor": 2.0}))
    handle = sparse(model)
    with pytest.raises(ValueError, match="sparsified already"):
        sas.sparsify(model)
    for name, value, message in [("mode", "fast", "got 'fast'"), ("top_k", 0, "got 0"), ("block_size", 8, "is fixed")]:
        with pytest.raises(ValueError, match=message):
            setattr(handle, name, value)
    with pytest.raises(AttributeError, match="no setting 'topk': set top_k"):
        handle.topk = 31
    for length in (5, 37):  # within the budget, and past it
        with pytest.raises(ValueError, match="is_causal must be true"):
            model(TOKENS[:, :length], is_causal=False)
    with pytest.raises(ValueError, match="packed sequences"):
        model(TOKENS, position_ids=torch.arange(37)[None] % 20)
    model.set_attn_implementation("eager")
    with pytest.raises(ValueError, match="switched to 'eager'"):
        model(TOKENS)
