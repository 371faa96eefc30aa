import json
import os

import pytest
import torch

from teachkit import sas

transformers = pytest.importorskip("transformers")
TOKENS = torch.arange(1, 40)[None]


def test_saved_gates_come_back_sparse_with_their_settings(language_model, tmp_path):
    model = language_model()
    handle = sas.sparsify(model, 4, 3, pinned=True)
    handle.save(tmp_path)
    handle.mode = "sparse"
    twin = language_model()
    loaded = sas.sparsify(twin, gates=tmp_path)
    assert (loaded.mode, loaded.block_size, loaded.top_k, loaded.pinned) == ("sparse", 4, 3, True)
    assert torch.equal(twin(TOKENS).logits, model(TOKENS).logits)
    assert sas.sparsify(language_model().bfloat16(), top_k=7, gates=tmp_path).top_k == 7


def test_joint_training_saves_the_backbone(language_model, tmp_path):
    model = language_model()
    handle = sas.sparsify(model, 4, 2, method="retrieval")
    handle.mode = "sparse"
    handle.save(tmp_path)
    twin = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "backbone")
    sas.sparsify(twin, gates=tmp_path)
    assert torch.equal(twin(TOKENS).logits, model(TOKENS).logits)


def test_gates_for_another_model_are_refused_and_leave_it_as_it_was(language_model, tmp_path):
    sas.sparsify(language_model(), 4, 2).save(tmp_path)
    for model, options, message in [
        (language_model(num_key_value_heads=4), {}, "kv_heads 2, not 4"),
        (language_model("llama"), {}, "model_type qwen3, not llama"),
        (language_model(seed=1), {}, "other weights"),
        (language_model(), {"block_size": 8}, "block_size must be 4"),
    ]:
        with pytest.raises(ValueError, match=message):
            sas.sparsify(model, gates=tmp_path, **options)
        assert model.config._attn_implementation == "sdpa"
    assert sas.sparsify(language_model(seed=1), gates=tmp_path, same_weights=False).mode == "sparse"
    with pytest.raises(ValueError, match="gates must be smollm2-135m"):
        sas.sparsify(language_model(), gates=tmp_path / "nowhere")


def test_the_authors_folder(language_model, tmp_path):
    model = language_model()
    handle = sas.sparsify(model, 4, 3)
    handle.export_attn_gates(tmp_path)
    weights, config = torch.load(tmp_path / "attn_gate_weights.pth"), json.loads((tmp_path / "config.json").read_text())
    prefix = "model.layers.1.self_attn.attn_gate.attngate_"
    shapes = {name.removeprefix(prefix): list(each.shape) for name, each in weights.items() if name.startswith(prefix)}
    assert shapes == {
        "linear_q.weight": [2, 2, 16, 16],
        "linear_k.weight": [2, 48, 16],
        "qnorm.weight": [16],
        "knorm.weight": [16],
    }
    assert (config["seerattn_gate_block_size"], config["seerattn_gate_hidden_size"], config["model_type"]) == (
        4,
        16,
        "qwen3",
    )
    twin, handle.mode = language_model(), "sparse"
    sas.sparsify(twin, gates=tmp_path)
    assert torch.equal(twin(TOKENS).logits, model(TOKENS).logits)

    (tmp_path / "config.json").write_text(json.dumps(config | {"seerattn_use_rope": False}))
    with pytest.raises(ValueError, match="seerattn_use_rope False, not True"):
        sas.sparsify(language_model(), gates=tmp_path)


def test_the_authors_weights_run_no_code(language_model, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    sas.sparsify(language_model()).export_attn_gates(tmp_path)
    torch.save({"x": Trap()}, tmp_path / "attn_gate_weights.pth")
    with pytest.raises(ValueError, match="could run code"):
        sas.sparsify(language_model(), gates=tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("qwen3", {"pinned": True}, "pin the first"),
        ("qwen3", {"method": "quest"}, "is quest"),
        ("olmo3", {}, "sliding"),
    ],
)
def test_export_refuses_what_their_server_would_run_wrongly(language_model, tmp_path, family, options, message):
    with pytest.raises(ValueError, match=message):
        sas.sparsify(language_model(family), **options).export_attn_gates(tmp_path)
    assert not list(tmp_path.iterdir())


def test_export_leaves_a_models_folder_alone(language_model, tmp_path):
    model = language_model()
    model.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="something else"):
        sas.sparsify(model).export_attn_gates(tmp_path)
