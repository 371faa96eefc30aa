import json
import os
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch

from teachkit import sas, storage
from teachkit.sas.hf import files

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
    handle.joint = True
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


@pytest.fixture
def saved_model(language_model, tmp_path_factory, monkeypatch):
    """A Qwen3 that was loaded from a relative path."""
    monkeypatch.chdir(tmp_path_factory.mktemp("models"))
    language_model(rope_parameters={"rope_type": "default", "rope_theta": 1e6}).save_pretrained("qwen")
    return lambda **options: transformers.AutoModelForCausalLM.from_pretrained("qwen", **options)


def read_config(folder):
    return json.loads((folder / "config.json").read_text())


def test_the_export_holds_what_their_server_reads(saved_model, tmp_path):
    sas.sparsify(saved_model(), 8, 3).export_attn_gates(tmp_path)
    config = read_config(tmp_path)
    assert (config["rope_theta"], config["rope_scaling"]) == (1e6, None)
    assert (config["seerattn_token_budget"], config["seerattn_start_layer"]) == (24, 0)
    assert (config["base_model"], config["architectures"]) == (str(Path.cwd() / "qwen"), ["Qwen3ForCausalLM"])

    sas.sparsify(saved_model(), dense_layers=[0]).export_attn_gates(tmp_path)
    assert read_config(tmp_path)["seerattn_start_layer"] == 1

    yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16, "rope_theta": 1e6}
    with pytest.raises(ValueError, match="ignores RoPE scaling"):
        sas.sparsify(saved_model(rope_parameters=yarn)).export_attn_gates(tmp_path)


def test_the_exported_tokenizer_has_the_keys_of_transformers_4(saved_model, tmp_path):
    from tokenizers import Tokenizer, models

    words = Tokenizer(models.WordLevel({"a": 0, "<end>": 1}, "a"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, extra_special_tokens=["<end>"])
    sas.sparsify(saved_model()).export_attn_gates(tmp_path, tokenizer)
    config = json.loads((tmp_path / "tokenizer_config.json").read_text())
    assert "extra_special_tokens" not in config
    assert (config["additional_special_tokens"], config["tokenizer_class"]) == (["<end>"], "PreTrainedTokenizerFast")
    assert "<end>" in transformers.AutoTokenizer.from_pretrained(tmp_path).all_special_tokens


def test_dense_layers_are_saved_and_can_be_overridden(language_model, tmp_path):
    handle = sas.sparsify(language_model(), 4, 2)
    handle.dense_layers = [1]
    handle.save(tmp_path)
    assert sas.sparsify(language_model(), gates=tmp_path).dense_layers == (1,)
    assert sas.sparsify(language_model(), gates=tmp_path, dense_layers=()).sparse_layers == (0, 1)


def test_start_layer_of_version_1_becomes_dense_layers(language_model, tmp_path):
    handle = sas.sparsify(language_model(), 4, 2, dense_layers=[0])
    handle.mode = "sparse"
    weights, description = handle.contents()
    del description["settings"]["dense_layers"]
    old = {"format": "teachkit.gates", "version": 1, "start_layer": 1, **description}
    safetensors.torch.save_file(weights, tmp_path / files.OURS, {"teachkit": json.dumps(old)})
    loaded = sas.sparsify(language_model(), gates=tmp_path)
    assert loaded.dense_layers == (0,)
    assert torch.equal(loaded.model(TOKENS).logits, handle.model(TOKENS).logits)


def test_a_finished_runs_gates_are_not_overwritten(language_model, tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "fixtures/v1/sas", tmp_path / "run")
    before = {path: path.read_bytes() for path in run.iterdir()}
    handle = sas.sparsify(language_model(), 4, 2)
    for save in (handle.save, handle.model.save_pretrained):
        with pytest.raises(ValueError, match="finished training run"):
            save(run)
        save(tmp_path / "mine")
        save(tmp_path / "mine")
    assert {path: path.read_bytes() for path in run.iterdir()} == before


def test_an_import_takes_their_budget_and_start_layer(saved_model, tmp_path):
    sas.sparsify(saved_model(), 4, 3).export_attn_gates(tmp_path)
    config = read_config(tmp_path) | {"seerattn_token_budget": 8, "seerattn_start_layer": 1}
    (tmp_path / "config.json").write_text(json.dumps(config))
    model = saved_model()
    dense = model(TOKENS, output_hidden_states=True).hidden_states
    handle = sas.sparsify(model, gates=tmp_path)
    found = model(TOKENS, output_hidden_states=True).hidden_states
    assert handle.top_k == 2
    assert torch.equal(found[1], dense[1])
    assert (found[2] - dense[2]).abs().max() > 0.1
    handle.save(tmp_path / "ours")
    assert list(sas.sparsify(saved_model(), gates=tmp_path / "ours").selectors) == ["1"]

    del config["seerattn_token_budget"]
    for older_keys, top_k in [({}, 1024), ({"teachkit_top_k": 5}, 5)]:
        (tmp_path / "config.json").write_text(json.dumps(config | older_keys))
        assert sas.sparsify(saved_model(), gates=tmp_path).top_k == top_k


def test_gates_remember_how_they_were_trained(language_model, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    handle = sas.sparsify(language_model(), 4, 2)
    with handle.using(gate="capped", scope="full"):
        handle.save("~/gates")
    assert (tmp_path / "gates").is_dir()
    loaded = sas.sparsify(language_model(), gates="~/gates")
    assert (loaded.gate, loaded.scope) == ("capped", "full")


def test_older_gates_take_their_gate_from_the_record_of_their_run():
    folder = Path(__file__).parents[1] / "fixtures/v1/sas"
    recipe = json.loads((folder / "result.json").read_text())["settings"]
    assert files.read(folder)[1]["training"] == {"gate": recipe["gate"], "scope": recipe["scope"]}


def test_neighbouring_files_and_folders_change_nothing(language_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny").mkdir()  # a run's folder, which happens to have the model's name
    weights, description = sas.sparsify(language_model(name_or_path="tiny"), 4, 2).contents()
    assert description["backbone"]["name"] == "tiny"
    del description["training"]
    storage.save_tensors(tmp_path / files.OURS, "gates", weights, description)
    (tmp_path / "result.json").write_text("{}")
    assert sas.sparsify(language_model(), gates=tmp_path).gate == "softmax"


def test_gates_with_nan_neither_save_nor_load(language_model, tmp_path):
    handle = sas.sparsify(language_model(), 4, 2)
    weights, description = handle.contents()
    weights["0.key_weight"][0, 0, 0] = torch.nan
    storage.save_tensors(tmp_path / files.OURS, "gates", weights, description)
    with pytest.raises(ValueError, match="key_weight holds NaN"):
        sas.sparsify(language_model(), gates=tmp_path)
    handle.selectors.load_state_dict(weights)
    with pytest.raises(ValueError, match="key_weight holds NaN"):
        handle.save(tmp_path / "new")


def test_the_authors_folder(saved_model, tmp_path):
    model = saved_model()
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
    twin, handle.mode = saved_model(), "sparse"
    sas.sparsify(twin, gates=tmp_path)
    assert torch.equal(twin(TOKENS).logits, model(TOKENS).logits)

    (tmp_path / "config.json").write_text(json.dumps(config | {"seerattn_use_rope": False}))
    with pytest.raises(ValueError, match="seerattn_use_rope False, not True"):
        sas.sparsify(saved_model(), gates=tmp_path)


def test_the_authors_weights_run_no_code(language_model, saved_model, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    sas.sparsify(saved_model()).export_attn_gates(tmp_path)
    torch.save({"x": Trap()}, tmp_path / "attn_gate_weights.pth")
    with pytest.raises(ValueError, match="could run code"):
        sas.sparsify(language_model(), gates=tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("qwen3", {"pinned": True}, "pin the first"),
        ("qwen3", {"method": "quest"}, "is quest"),
        ("qwen3", {"dense_layers": [1]}, "only the first layers"),
        ("qwen3", {"block_size": 48}, "power of two"),
        ("olmo3", {}, "sliding"),
        ("llama", {}, "only Qwen3"),
        ("qwen3", {}, "'', is neither"),
    ],
)
def test_export_refuses_what_their_server_would_run_wrongly(language_model, tmp_path, family, options, message):
    with pytest.raises(ValueError, match=message):
        sas.sparsify(language_model(family), **options).export_attn_gates(tmp_path)
    assert not list(tmp_path.iterdir())


def test_export_leaves_a_models_folder_alone(saved_model, tmp_path):
    model = saved_model()
    model.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="something else"):
        sas.sparsify(model).export_attn_gates(tmp_path)
