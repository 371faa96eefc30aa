"""Each family of models, on random weights, against Transformers' own attention."""

import pytest
import torch
from torch.testing import assert_close

from teachkit import sas

transformers = pytest.importorskip("transformers")
TOKENS = torch.randint(1, 50, (2, 37), generator=torch.Generator().manual_seed(0))
CLOSE = {"atol": 2e-4, "rtol": 1e-4}
ONE_WINDOW = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 6}
HALF_ROPE = {"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": 0.5}
FAMILIES = [
    ("mistral", {"sliding_window": None}),
    ("gemma3_text", {**ONE_WINDOW, "query_pre_attn_scalar": 5}),
    ("phi3", {}),
    ("phi3", {"rope_parameters": HALF_ROPE}),
    ("granite", {"attention_multiplier": 0.6}),
    ("smollm3", {"no_rope_layers": [1, 0]}),
    ("qwen3_moe", {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}),
]


@pytest.fixture(autouse=True)
def no_grad():
    with torch.no_grad():
        yield


def stepwise(model, cache):
    logits = [model(TOKENS[:, :9], past_key_values=cache).logits]
    logits += [model(TOKENS[:, t, None], past_key_values=cache).logits for t in range(9, 37)]
    return torch.cat(logits, 1)


@pytest.mark.parametrize(("family", "changes"), FAMILIES)
def test_a_covering_budget_gives_the_stock_logits_on_the_sparse_path(language_model, family, changes):
    model = language_model(family, **changes)
    model.set_attn_implementation("eager")
    stock = model(TOKENS, output_attentions=True)
    handle = sas.sparsify(model, 4, 8)  # the last token alone has a ninth block, and so the whole pass is sparse
    assert_close(model(TOKENS, output_attentions=True).attentions, stock.attentions, **CLOSE)
    handle.mode = "sparse"
    assert_close(model(TOKENS).logits[:, :36], stock.logits[:, :36], **CLOSE)
    assert (model(TOKENS).logits[:, 36] - stock.logits[:, 36]).abs().max() > 1e-3
    handle.top_k = 10  # a step on a static cache is sparse at any length
    assert_close(stepwise(model, transformers.StaticCache(model.config, 40)), stock.logits, **CLOSE)


@pytest.mark.parametrize(("family", "changes"), FAMILIES)
def test_a_small_budget_trains_saves_and_decodes_as_it_prefills(language_model, tmp_path, family, changes):
    model = language_model(family, **changes)
    handle = sas.sparsify(model, 4, 2)
    with handle.using(mode="gated"), torch.enable_grad():
        gradients = torch.autograd.grad(model(TOKENS, labels=TOKENS).loss, list(handle.parameters()))
    assert all(gradient.abs().max() > 0 for gradient in gradients)
    handle.save(tmp_path)
    handle.remove()
    sas.sparsify(model, gates=tmp_path)
    assert_close(stepwise(model, transformers.DynamicCache(config=model.config)), model(TOKENS).logits, **CLOSE)
    options = {"max_new_tokens": 5, "do_sample": False}
    assert torch.equal(
        model.generate(TOKENS, cache_implementation="static", **options), model.generate(TOKENS, **options)
    )


@pytest.mark.parametrize(("family", "changes"), [FAMILIES[3], FAMILIES[5]])
def test_a_partial_rope_or_none_is_undone(language_model, family, changes):
    model, seen = language_model(family, **changes), {}
    attention = model.model.layers[1].self_attn
    projection = attention.qkv_proj if family == "phi3" else attention.q_proj
    projection.register_forward_hook(lambda _, __, out: seen.update(q=out[..., :64].view(2, 37, 4, 16).transpose(1, 2)))
    handle = sas.sparsify(model, 4, 2, method="quest")
    query = handle.selectors["1"].query
    handle.selectors["1"].query = lambda q, rotary: (
        seen.update(given=q, turned=sas.rotate(q, rotary)) or query(q, rotary)
    )
    with handle.using(lambda layer: seen.update(attended=layer.q)):
        model(TOKENS)
    assert_close((seen["given"], seen["turned"]), (seen["q"], seen["attended"]), **CLOSE)


@pytest.mark.parametrize(
    ("family", "changes", "options", "message"),
    [
        ("mistral", {"sliding_window": 8}, {}, "sliding_window in every layer"),
        ("phi3", {"sliding_window": 8}, {}, "sliding_window in every layer"),
        ("phi3", {}, {"method": "retrieval"}, "cannot be fused"),
        ("gemma3_text", {**ONE_WINDOW, "use_bidirectional_attention": True}, {}, "must be causal"),
        ("gemma2", {}, {}, "got 'gemma2'"),
    ],
)
def test_other_checkpoints_are_refused_by_name(language_model, family, changes, options, message):
    with pytest.raises(ValueError, match=message):
        sas.sparsify(language_model(family, **changes), **options)


@pytest.mark.parametrize("option", [{"softcap": 30.0}, {"s_aux": torch.zeros(4)}, {"sliding_window": 8}])
def test_an_option_of_the_attention_that_is_not_honoured_is_refused(language_model, option):
    model = language_model("llama")
    sas.sparsify(model, 4, 2, method="quest")
    with pytest.raises(ValueError, match=f"attention's {next(iter(option))}"):
        model(TOKENS, **option)
