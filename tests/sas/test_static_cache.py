"""`generate(cache_implementation="static")`, and torch.compile."""

import pytest
import torch
from torch.testing import assert_close

from teachkit import sas

transformers = pytest.importorskip("transformers")
TOKENS = torch.randint(1, 50, (3, 21), generator=torch.Generator().manual_seed(0))
LEFT_PADDED = torch.arange(21) >= torch.tensor([0, 6, 19])[:, None]
CLOSE = {"atol": 2e-4, "rtol": 1e-4}


def logits_of(model, **options):
    options = {"attention_mask": LEFT_PADDED, "do_sample": False, "max_new_tokens": 14} | options
    return model.generate(TOKENS, output_logits=True, return_dict_in_generate=True, **options).logits


@pytest.mark.parametrize(
    ("family", "mode", "method", "options"),
    [
        ("llama", "sparse", "attngate", {}),
        ("llama", "decode", "attngate", {"attention_mask": torch.ones_like(TOKENS)}),
        ("qwen3", "decode", "attngate", {}),
        ("qwen3", "dense", "attngate", {}),
        ("qwen3", "sparse", "attngate", {"num_beams": 2}),
        ("qwen3", "sparse", "attngate", {"output_attentions": True}),
        ("olmo3", "sparse", "quest", {}),
        ("qwen2", "sparse", "first-and-window", {}),
        ("qwen2", "decode", "oracle", {}),
    ],
)
def test_a_static_cache_gives_the_dynamic_caches_logits(language_model, family, mode, method, options):
    model = language_model(family)
    sas.sparsify(model, 4, 2, method=method).mode = mode
    assert_close(logits_of(model, cache_implementation="static", **options), logits_of(model, **options), **CLOSE)


@torch.no_grad()
def test_the_summaries_catch_up_after_dense_steps_and_after_a_reset(language_model):
    model = language_model()
    handle = sas.sparsify(model, 2, 2)

    def run(cache, tokens):
        for position in range(21):
            handle.mode = "dense" if 8 <= position < 16 else "sparse"
            logits = model(tokens[:, position, None], past_key_values=cache).logits
        return logits

    static = transformers.StaticCache(model.config, 30)
    for tokens in (TOKENS, TOKENS.flip(1)):
        assert_close(run(static, tokens), run(transformers.DynamicCache(), tokens), **CLOSE)
        static.reset()


@pytest.mark.parametrize(("family", "method"), [("qwen3", "attngate"), ("llama", "quest")])
def test_generate_compiles_its_decode_step_as_one_graph(language_model, family, method):
    model = language_model(family, num_hidden_layers=1)
    sas.sparsify(model, 4, 2, method=method).mode = "decode"
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph.code)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    config = transformers.CompileConfig(fullgraph=True, backend=backend, mode=None)
    config._compile_all_devices = True
    config.to_dict = lambda: {"fullgraph": True, "backend": backend}
    torch.compiler.reset()
    assert_close(logits_of(model, cache_implementation="static", compile_config=config), logits_of(model), **CLOSE)
    assert len(graphs) == 1
    assert "teachkit.sas_decode_step" in graphs[0]


def test_training_attention_compiles_as_one_graph():
    random = torch.Generator().manual_seed(0)
    shapes = [(1, 4, 37, 16), (1, 2, 37, 16), (1, 2, 37, 16), (1, 2, 37, 10)]
    inputs = [torch.randn(shape, generator=random, requires_grad=True) for shape in shapes]
    results = []
    for attention in (torch.compile(sas.gated_attention, backend="aot_eager", fullgraph=True), sas.gated_attention):
        out = attention(*inputs, 4, 2)
        results.append([out, *torch.autograd.grad(out.square().sum(), inputs)])
    assert_close(*results)


def test_a_whole_model_runs_under_torch_compile(language_model):
    model = language_model(num_hidden_layers=1)
    handle = sas.sparsify(model, 4, 2)
    handle.mode = "gated"
    results = []
    for each in (torch.compile(model, backend="eager"), model):
        loss = each(TOKENS, labels=TOKENS).loss
        results.append([loss, *torch.autograd.grad(loss, list(handle.parameters()))])
    assert_close(*results)


@pytest.mark.parametrize("options", [{"prefill_chunk_size": 4}, {"prompt_lookup_num_tokens": 3}])
def test_passes_of_many_lengths_leave_the_compiler_usable(language_model, options):
    model = language_model(num_hidden_layers=10)
    sas.sparsify(model, 4, 2).mode = "sparse"
    config = transformers.CompileConfig(backend="eager", mode=None)
    config._compile_all_devices = True
    config.to_dict = lambda: {"backend": "eager"}
    prompt = TOKENS[:1, :7].repeat(1, 3)
    expected = model.generate(prompt, max_new_tokens=8, do_sample=False)
    torch.compiler.reset()
    with torch._dynamo.config.patch(fail_on_recompile_limit_hit=True):
        options = options | {"cache_implementation": "static", "compile_config": config}
        assert torch.equal(model.generate(prompt, max_new_tokens=8, do_sample=False, **options), expected)
