"""A sparsified model behaves like any other Transformers model."""

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from teachkit import sas

transformers = pytest.importorskip("transformers")
accelerate = pytest.importorskip("accelerate")
TOKENS = torch.randint(1, 50, (4, 37), generator=torch.Generator().manual_seed(0))
LEFT_PADDED = torch.arange(37) >= torch.tensor([0, 5, 20, 0])[:, None]
CLOSE = {"atol": 2e-4, "rtol": 1e-4}


def test_accelerate_clips_and_restores_the_selectors(language_model, tmp_path):
    model = language_model().requires_grad_(False)
    handle = sas.sparsify(model, 4, 2)
    handle.mode = "gated"
    accelerator = accelerate.Accelerator(cpu=True)
    model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=1))
    start = torch.nn.utils.parameters_to_vector(handle.parameters())
    accelerator.save_state(tmp_path)
    accelerator.backward(model(TOKENS, labels=TOKENS).loss)
    accelerator.clip_grad_norm_(model.parameters(), 0.01)
    optimizer.step()
    assert (torch.nn.utils.parameters_to_vector(handle.parameters()) - start).norm().item() == pytest.approx(0.01, 0.01)
    accelerator.load_state(tmp_path)
    assert torch.equal(torch.nn.utils.parameters_to_vector(handle.parameters()), start)


def test_save_pretrained_writes_the_plain_model_and_the_gates(language_model, tmp_path):
    model = language_model()
    handle = sas.sparsify(model, 4, 2)
    handle.mode = "sparse"
    model.save_pretrained(tmp_path)
    plain, report = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    assert [each.shape for each in handle.backbone_parameters()] == [each.shape for each in plain.parameters()]
    sas.sparsify(plain, gates=tmp_path)
    assert torch.equal(plain(TOKENS).logits, model(TOKENS).logits)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_the_selectors_follow_the_models_dtype_but_keep_float32(language_model, dtype):
    model = language_model()
    handle = sas.sparsify(model, 4, 2)
    handle.mode = "sparse"
    expected = model(TOKENS).logits
    before = handle.selectors.weights()
    model.to(dtype)
    assert {parameter.dtype for parameter in handle.parameters()} == {torch.promote_types(dtype, torch.float32)}
    assert_close(handle.selectors.weights(), before, atol=0, rtol=0, check_dtype=False)
    assert not handle.joint
    assert (model(TOKENS).logits - expected).abs().median() < (1e-5 if dtype == torch.float64 else 0.1)
    assert model.generate(TOKENS, max_new_tokens=6).shape == (4, 43)


@pytest.mark.parametrize("sparsify_first", [False, True])
@torch.no_grad()
def test_a_device_map_with_offloading(language_model, tmp_path, sparsify_first):
    model = language_model()
    model.save_pretrained(tmp_path / "model")
    sas.sparsify(model, 4, 2).save(tmp_path / "gates")
    sas.handle_of(model).mode = "sparse"
    places = {"model.layers.0": "cpu", "lm_head": "cpu", "model.norm": "cpu", "model.rotary_emb": "cpu"}
    places |= {"model.layers.1": "disk", "model.embed_tokens": "disk"}
    if sparsify_first:
        offloaded = language_model()
        handle = sas.sparsify(offloaded, gates=tmp_path / "gates")
        accelerate.dispatch_model(offloaded, places, offload_dir=tmp_path / "disk")
    else:
        options = {"device_map": places, "offload_folder": tmp_path / "disk"}
        offloaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "model", **options)
        handle = sas.sparsify(offloaded, gates=tmp_path / "gates")
    assert offloaded.model.layers[1].self_attn.k_proj.weight.is_meta
    assert_close(offloaded(TOKENS).logits, model(TOKENS).logits)
    assert torch.equal(offloaded.generate(TOKENS, max_new_tokens=6), model.generate(TOKENS, max_new_tokens=6))
    assert_close(handle.contents()[0], sas.handle_of(model).contents()[0])
    handle.remove()
    assert_close(offloaded(TOKENS).logits, language_model()(TOKENS).logits)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("attngate", {"mode": "sparse"}),
        ("attngate", {"mode": "gated"}),
        ("attngate", {"mode": "gated", "gate": "straight-through", "scope": "full"}),
        ("streaming", {}),
    ],
)
@torch.no_grad()
def test_output_attentions_are_the_weights_that_were_used(language_model, method, settings):
    model = language_model()
    attention = model.model.layers[1].self_attn
    seen = {}
    attention.v_proj.register_forward_hook(lambda _, __, out: seen.update(v=out.view(4, 37, 2, 16).transpose(1, 2)))
    attention.o_proj.register_forward_pre_hook(lambda _, args: seen.update(out=args[0].view(4, 37, 4, 16)))
    with sas.sparsify(model, 4, 2, method=method).using(**settings):
        weights = model(TOKENS, attention_mask=LEFT_PADDED, output_attentions=True).attentions
        model(TOKENS, attention_mask=LEFT_PADDED)  # through the kernels, which make no weights
    assert [each.shape for each in weights] == [(4, 4, 37, 37)] * 2
    assert_close(weights[1] @ seen["v"].repeat_interleave(2, 1), seen["out"].transpose(1, 2), **CLOSE)
    assert weights[1].count_nonzero(-1).max() <= 16


@pytest.mark.parametrize("family", ["qwen3", "olmo3"])
@torch.no_grad()
def test_output_attentions_of_dense_and_sliding_layers_are_eager_attentions(language_model, family):
    model = language_model(family)
    model.set_attn_implementation("eager")
    expected = model(TOKENS, output_attentions=True).attentions
    sas.sparsify(model, 4, 2)
    assert_close(model(TOKENS, output_attentions=True).attentions, expected, **CLOSE)


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        self.size = max(self.size, result.numel() if isinstance(result, torch.Tensor) else 0)
        return result


@torch.no_grad()
def test_a_prefill_with_no_kernel_holds_the_weights_of_one_chunk(language_model, monkeypatch):
    model = language_model(num_hidden_layers=1)
    sas.sparsify(model, 64, 2, backend="reference").mode = "sparse"
    monkeypatch.setattr("teachkit.sas.hf.layer.CHUNK", 2**16)
    with LargestTensor() as largest:
        model(torch.ones(1, 512, dtype=torch.long))
    assert largest.size == 2**16


@torch.no_grad()
def test_padding_makes_no_tensor_that_is_quadratic_in_the_length(language_model):
    model = language_model(num_hidden_layers=1)
    sas.sparsify(model, 64, 2).mode = "sparse"
    tokens = torch.ones(1, 2048, dtype=torch.long)
    with LargestTensor() as largest:
        model(tokens, attention_mask=torch.arange(2048)[None] > 0)
    assert 2048 * 64 <= largest.size < 2048**2 / 16
