"""Training through Transformers and PEFT keeps its work, or says why it would not."""

import pytest
import torch
from torch.testing import assert_close

from teachkit import sas

transformers = pytest.importorskip("transformers")
TOKENS = torch.randint(1, 50, (4, 37), generator=torch.Generator().manual_seed(0))


def trainer_for(model, folder, **changes):
    options = {"max_steps": 4, "save_steps": 2, "per_device_train_batch_size": 2, "learning_rate": 0.01} | changes
    arguments = transformers.TrainingArguments(folder, use_cpu=True, report_to=[], disable_tqdm=True, **options)
    return transformers.Trainer(model, arguments, train_dataset=[{"input_ids": row, "labels": row} for row in TOKENS])


def test_trainer_trains_checkpoints_and_resumes_the_selectors(language_model, tmp_path):
    def gated():
        model = language_model().requires_grad_(False)
        sas.sparsify(model, 4, 2).mode = "gated"
        return model

    trainer = trainer_for(gated(), tmp_path / "whole")
    handle = sas.handle_of(trainer.model)
    start = handle.selectors.weights()
    trainer.train()
    end = handle.selectors.weights()
    assert all((end[name] - start[name]).abs().max() > 1e-3 for name in start)
    assert all(parameter.grad is None for parameter in handle.parameters())

    resumed = trainer_for(gated(), tmp_path / "resumed")
    resumed.train(resume_from_checkpoint=str(tmp_path / "whole/checkpoint-2"))
    assert_close(sas.handle_of(resumed.model).selectors.weights(), end)

    plain = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "whole/checkpoint-4")
    assert torch.equal(plain(TOKENS).logits, language_model()(TOKENS).logits)
    assert_close(sas.sparsify(plain, gates=tmp_path / "whole/checkpoint-4").selectors.weights(), end)


@pytest.mark.parametrize("mode", ["dense", "sparse"])
@pytest.mark.parametrize(("unfrozen", "checkpointing"), [(False, False), (False, True), (True, False)])
def test_trainer_is_stopped_where_no_selector_would_move(language_model, tmp_path, mode, unfrozen, checkpointing):
    model = language_model().requires_grad_(unfrozen)
    sas.sparsify(model, 4, 2).mode = mode
    with pytest.raises(ValueError, match=r"set handle\.mode = 'gated'"):
        trainer_for(model, tmp_path, gradient_checkpointing=checkpointing).train()


@pytest.mark.parametrize("reentrant", [False, True])
def test_trainer_moves_the_selectors_under_gradient_checkpointing(language_model, tmp_path, reentrant):
    handle = sas.sparsify(language_model().requires_grad_(False), 4, 2)
    handle.mode = "gated"
    start = handle.selectors.weights()
    options = {"gradient_checkpointing": True, "gradient_checkpointing_kwargs": {"use_reentrant": reentrant}}
    trainer_for(handle.model, tmp_path, **options).train()
    assert all((weight - start[name]).abs().max() > 1e-3 for name, weight in handle.selectors.weights().items())
    assert not handle.joint


def test_freezing_after_sparsify_is_noticed(language_model, tmp_path):
    model = language_model()
    sas.sparsify(model, 4, 2).mode = "gated"
    with pytest.raises(ValueError, match="frozen with the backbone"):
        trainer_for(model.requires_grad_(False), tmp_path, gradient_checkpointing=True).train()


def test_the_backbone_trains_alone_under_frozen_selectors(language_model, tmp_path):
    handle = sas.sparsify(language_model(), 4, 2)
    handle.mode = "sparse"
    handle.selectors.requires_grad_(False)
    trainer_for(handle.model, tmp_path, max_steps=2).train()
    assert handle.joint


@pytest.mark.parametrize("cast", [torch.float32, torch.bfloat16])
def test_a_change_in_any_weight_saves_the_backbone_and_the_gates_fit_only_that(language_model, tmp_path, cast):
    model = language_model()
    handle = sas.sparsify(model, 4, 2)
    handle.save(tmp_path / "untrained")  # though the backbone requires a gradient
    assert not (tmp_path / "untrained/backbone").exists()

    model.model.layers[0].mlp.up_proj.weight.data[3, 5] += 0.01
    model.requires_grad_(False).to(cast)
    handle.save(tmp_path / "trained")
    model.save_pretrained(tmp_path / "whole")
    handle.mode = "sparse"
    for gates, backbone in [("trained", "trained/backbone"), ("whole", "whole")]:
        with pytest.raises(ValueError, match="other weights"):
            sas.sparsify(language_model(), gates=tmp_path / gates)
        for dtype in (torch.float16, torch.bfloat16, torch.float32):
            twin = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / backbone, dtype=dtype)
            sas.sparsify(twin, gates=tmp_path / gates)
        assert torch.equal(twin.to(cast)(TOKENS).logits, model(TOKENS).logits)


@pytest.mark.parametrize("factor", [2, -1, 0])
def test_scaling_a_whole_weight_counts_as_a_change(language_model, factor):
    handle = sas.sparsify(language_model(), 4, 2)
    handle.model.lm_head.weight.data *= factor
    assert handle.joint


def with_lora(model, **options):
    peft = pytest.importorskip("peft")
    return peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj", "k_proj"], **options))


@pytest.mark.parametrize("mode", ["dense", "gated"])
@pytest.mark.parametrize("lora_first", [False, True])
def test_lora_that_would_lose_the_selectors_is_stopped(language_model, tmp_path, lora_first, mode):
    model = language_model()
    wrapped = with_lora(model) if lora_first else None
    sas.sparsify(model, 4, 2).mode = mode
    with pytest.raises(ValueError, match="modules_to_save"):
        trainer_for(wrapped or with_lora(model), tmp_path).train()


def test_lora_trains_resumes_and_merges_with_the_selectors(language_model, tmp_path):
    def trainer(name):
        model = language_model()
        sas.sparsify(model, 4, 2).mode = "gated"
        return trainer_for(with_lora(model, modules_to_save=["selector"]), tmp_path / name)

    whole, resumed = trainer("whole"), trainer("resumed")
    handle = sas.handle_of(whole.model)
    start = handle.selectors.weights()
    whole.train()
    end = handle.selectors.weights()
    assert all((end[name] - start[name]).abs().max() > 1e-3 for name in start)
    resumed.train(resume_from_checkpoint=str(tmp_path / "whole/checkpoint-2"))
    assert_close(sas.handle_of(resumed.model).selectors.weights(), end)

    with pytest.raises(ValueError, match="merge_and_unload"):
        handle.save(tmp_path / "gates")
    whole.model.merge_and_unload()
    handle.save(tmp_path / "gates")
    handle.mode = "sparse"
    twin = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "gates/backbone")
    assert_close(sas.sparsify(twin, gates=tmp_path / "gates").selectors.weights(), end)
    assert torch.equal(twin(TOKENS).logits, handle.model(TOKENS).logits)


@pytest.mark.filterwarnings("ignore")  # PyTorch is moving its quantisation to another package
@pytest.mark.parametrize("quantise_first", [False, True])
@torch.no_grad()
def test_a_dynamically_quantised_model(language_model, tmp_path, quantise_first):
    def quantised(model):
        return torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})

    sas.sparsify(language_model(), 4, 2).save(tmp_path)
    model = quantised(language_model()) if quantise_first else language_model()
    sas.sparsify(model, gates=tmp_path, same_weights=False)
    model = model if quantise_first else quantised(model)
    with sas.handle_of(model).using(top_k=9):
        assert_close(model(TOKENS).logits, quantised(language_model())(TOKENS).logits)
    assert model.generate(TOKENS, max_new_tokens=6).shape == (4, 43)
    sas.handle_of(model).save(tmp_path / "again")
    assert not (tmp_path / "again/backbone").exists()
