import json
import os
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

from teachkit import sas, storage
from teachkit.experiments import records
from teachkit.experiments.sas import backbones, losses
from teachkit.experiments.sas import evaluation as evaluate_sas
from teachkit.experiments.sas import training as train_sas
from teachkit.experiments.sas.corpus import Batch, Corpus, Recall
from teachkit.experiments.sas.recipes import preset
from teachkit.experiments.sas.studies import VARIANTS

transformers = pytest.importorskip("transformers")
BRIEF = {"steps": 6, "batch_size": 4, "validate_every": 3, "validation_size": 4}
WORDS = ["alpha", "béta", "gamma", "δέλτα", "the", "secret", "number", "is"]


def final(folder):
    return storage.under("model", storage.load_tensors(folder / "checkpoint.safetensors", "checkpoint")[0])


def sentence(seed, count=150):
    return " ".join(WORDS[i] for i in torch.randint(8, [count], generator=torch.Generator().manual_seed(seed)))


@pytest.fixture
def folder(tmp_path, language_model):
    """A model with a tokenizer of single bytes and a chat template, as a user would have one on disk."""
    tokenizers = pytest.importorskip("tokenizers")
    alphabet = ["<end>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    core = tokenizers.Tokenizer(tokenizers.models.BPE({each: n for n, each in enumerate(alphabet)}, []))
    core.pre_tokenizer, core.decoder = tokenizers.pre_tokenizers.ByteLevel(False), tokenizers.decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<end>")
    tokenizer.chat_template = "{% for m in messages %}{{ m.role }}: {{ m.content }}<end>{% endfor %}"
    tokenizer.save_pretrained(tmp_path / "model")
    language_model("llama", vocab_size=257).save_pretrained(tmp_path / "model")
    (tmp_path / "text.jsonl").write_text("\n".join(json.dumps({"text": sentence(n)}) for n in range(40)))
    return tmp_path


def small(folder, name="small", **changes):
    return preset(name, **{"model": str(folder / "model"), "length": 96, "block_size": 8, "top_k": 3} | BRIEF | changes)


@pytest.mark.parametrize("label", VARIANTS)
def test_every_variant_moves_every_selector_weight(tmp_path, label):
    recipe = preset(**BRIEF | VARIANTS[label] | {"steps": 2})
    train_sas.train(recipe, tmp_path, progress=False)
    before = train_sas.prepare(recipe, "cpu").selectors.state_dict()
    for name, tensor in final(tmp_path).items():
        assert tensor.isfinite().all()
        assert not torch.equal(tensor, before[name.removeprefix("selectors.")])


def test_the_default_run_learns_and_is_tested_with_hard_top_k(tmp_path):
    history = train_sas.train(preset(steps=40), tmp_path, progress=False)["values"]["history"]
    assert history[-1]["accuracy"] > history[0]["accuracy"] + 0.15
    results = evaluate_sas.evaluate(tmp_path, top_k=[2, 15], size=8)
    assert results["top_k 15"] == results["dense"]
    assert sum(results["top_k 2"]["losses"]) > sum(results["dense"]["losses"])


@pytest.mark.parametrize("stop", [2, 3, 5])
def test_a_stopped_run_ends_with_the_same_bits(tmp_path, monkeypatch, stop):
    """Before, at and after the change from distillation, with noise in the selection."""
    recipe = preset(**BRIEF, distil=0.5, scope="noise")
    whole, example = train_sas.train(recipe, tmp_path / "whole", progress=False), Recall.example

    def interrupted(self, split, index, seed=0):
        if split == "train" and index == stop * 4:
            raise KeyboardInterrupt
        return example(self, split, index, seed)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Recall, "example", interrupted)
        train_sas.train(recipe, tmp_path / "parts", progress=False)
    assert train_sas.train(recipe, tmp_path / "parts", progress=False)["values"]["curve"] == whole["values"]["curve"]
    assert_close(final(tmp_path / "parts"), final(tmp_path / "whole"), rtol=0, atol=0)
    with pytest.raises(ValueError, match="holds another run"):
        train_sas.train(recipe.but(seed=1), tmp_path / "parts")


def test_accumulation_and_two_processes_match_one_batch(tmp_path):
    settings = BRIEF | {"distil": 0.5}
    one = train_sas.train(preset(**settings), tmp_path / "one", progress=False)
    train_sas.train(preset(**settings), tmp_path / "pieces", progress=False, micro_batch=3)
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    command = ["-m", "teachkit", "train", "sas", "--device=cpu", f"--out={tmp_path / 'two'}"]
    command += [f"--set={name}={value}" for name, value in settings.items()]
    printed = subprocess.check_output(
        launch + command, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}, timeout=300
    )
    assert printed.count("Saved in") == 1
    for other in ("pieces", "two"):
        curve = json.loads((tmp_path / other / "result.json").read_text())["values"]["curve"]
        assert_close(torch.tensor(curve), torch.tensor(one["values"]["curve"]), rtol=2e-3, atol=0)
        assert_close(final(tmp_path / other), final(tmp_path / "one"), rtol=0, atol=5e-4)


def test_chat_data_mixed_precision_and_checkpointed_layers(folder, monkeypatch):
    chats = [
        [{"role": "user", "content": sentence(n, 3)}, {"role": "assistant", "content": sentence(n, n)}]
        for n in range(9, 40)
    ]
    (folder / "chat.jsonl").write_text("\n".join(json.dumps({"messages": chat}) for chat in chats))
    recipe, curves = small(folder, steps=4, distil=0.5), []
    for name, tokens, changes in [("plain", 4096, {}), ("lean", 50, {}), ("half", 4096, {"precision": "bfloat16"})]:
        monkeypatch.setattr(train_sas, "TOKENS", tokens)
        monkeypatch.setattr(losses, "LOGITS", tokens * 257)
        record = train_sas.train(recipe.but(**changes), folder / name, folder / "chat.jsonl", progress=False)
        curves.append(torch.tensor(record["values"]["curve"]))
    assert_close(curves[1], curves[0], rtol=2e-3, atol=0)
    assert_close(curves[2][:, 0], curves[0][:, 0], rtol=0.05, atol=0)
    assert (
        len(evaluate_sas.evaluate(folder / "plain", folder / "chat.jsonl", "generation", cap=3)["dense"]["lengths"])
        == 1
    )


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_joint_training_changes_and_saves_the_backbone(folder, precision):
    recipe = small(folder, "joint", learning_rate=3e-3, precision=precision)
    history = train_sas.train(recipe, folder / "out", folder / "text.jsonl", progress=False)["values"]["history"]
    assert history[-1]["loss"] < history[0]["loss"] - 0.5
    (folder / "out").rename(folder / "moved")
    tested = evaluate_sas.evaluate(folder / "moved", folder / "text.jsonl")["top_k 3"]["losses"]
    assert max(tested) < history[0]["loss"] - 0.3
    with pytest.raises(ValueError, match="other weights"):
        sas.sparsify(backbones.load_model(recipe.model), gates=folder / "moved")


def test_every_measure_on_a_baseline(folder):
    def measure(name, measure, **options):
        options |= {"model": str(folder / "model"), "length": 400, "block_size": 8, "size": 2}
        return evaluate_sas.evaluate(name, folder / "text.jsonl", measure, **options)

    covered = measure("oracle", "coverage", top_k=[2, 50])
    assert covered["top_k 2"]["recall"] == 1 and covered["top_k 2"]["union"] < 0.2
    assert max(covered["top_k 2"]["mass"]) < 0.9
    assert covered["top_k 50"]["mass"] == covered["top_k 50"]["value_mass"] == [1, 1]
    assert measure("quest", "needles")["dense"]["found"]["400"] == {"0.1": 0, "0.5": 0, "0.9": 0}
    generated = measure("window", "generation", top_k=[50], cap=5)
    assert generated["top_k 50"] == generated["dense"] and max(generated["dense"]["lengths"]) == 5


def test_files_as_people_save_them_give_the_same_passages(folder):
    tokenizer, rows = transformers.AutoTokenizer.from_pretrained(folder / "model"), [sentence(n) for n in range(30)]
    for suffix, lines in ((".txt", rows), (".jsonl", [json.dumps({"text": row}, ensure_ascii=False) for row in rows])):
        clean, saved = folder / f"clean{suffix}", folder / f"saved{suffix}"
        clean.write_text("\n".join(lines) + "\n", encoding="utf-8")
        between = "\r\n" if suffix == ".txt" else "\r\n\r\n"
        saved.write_bytes(between.join(lines).replace("é", "e\u0301").encode("utf-8-sig"))
        assert Corpus(saved, tokenizer, 64).passages == Corpus(clean, tokenizer, 64).passages


def test_too_little_data_is_named_and_nothing_is_written(folder):
    (folder / "bad.jsonl").write_text('{"text": "a"}')
    with pytest.raises(ValueError, match=r"bad\.jsonl is too small"):
        train_sas.train(small(folder), folder / "out", folder / "bad.jsonl")
    assert not (folder / "out").exists()


def test_short_chats_are_joined_so_that_the_selector_has_a_choice(folder):
    chats = [[{"role": "user", "content": f"{n}"}] for n in range(300)]  # 8 to 10 tokens each, and the budget is 32
    (folder / "chat.jsonl").write_text("\n".join(json.dumps({"messages": chat}) for chat in chats))
    record = train_sas.train(small(folder, distil=0.0), folder / "out", folder / "chat.jsonl", progress=False)
    assert min(norm for _, norm in record["values"]["curve"]) > 0
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "model")
    lengths = [
        len(Corpus(folder / "chat.jsonl", tokenizer, 96, budget).example("train", 0).tokens) for budget in (4, 32)
    ]
    assert lengths[0] < 10 and lengths[1] == 96


def test_a_model_that_cannot_serve_is_refused_before_its_weights_are_read(folder):
    transformers.GPT2Config().save_pretrained(folder / "other")
    transformers.LlamaConfig(hidden_size=2**22, num_hidden_layers=1).save_pretrained(folder / "huge")
    weights = folder / "model" / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    for name, message in {"other": "got 'gpt2'", "huge": "huge in float32 needs", "model": "is cut short"}.items():
        with pytest.raises(ValueError, match=message):
            backbones.load_model(str(folder / name))


KILLED_AT_A_SAVE = """
import itertools, os, signal, sys
from teachkit.cli import main
from teachkit.experiments import loop
from teachkit.experiments.sas import backbones
backbones.transformers().LlamaForCausalLM
loop.SAVE_EVERY, files, fsync = 0, itertools.count(1), os.fsync
for last in itertools.count(1):  # each attempt gets one file further than the one before
    if not (child := os.fork()):
        os.fsync = lambda file: os.kill(os.getpid(), signal.SIGKILL) if next(files) == last else fsync(file)
        main()
    if os.waitstatus_to_exitcode(os.wait()[1]) != -signal.SIGKILL:
        sys.exit(print(last - 1, "kills"))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_joint_training_survives_kills_inside_its_saves(folder, monkeypatch):
    recipe, data = small(folder, "joint", steps=3), folder / "text.jsonl"
    command = [sys.executable, "-c", KILLED_AT_A_SAVE, "train", "sas", "joint", f"--data={data}", "--device=cpu"]
    command += [f"--set={name}={value}" for name, value in recipe.settings().items()]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert int(subprocess.check_output([*command, f"--out={folder / 'out'}"], text=True).split()[-2]) >= 8
    whole = train_sas.train(recipe, folder / "whole", data, "cpu", progress=False)
    assert not list((folder / "out").rglob("*.partial"))
    assert records.load(folder / "out" / "result.json")["values"]["step"] == whole["values"]["step"]
    assert_close(final(folder / "out"), final(folder / "whole"))
    kept, unbroken = (evaluate_sas.open_handle(folder / name) for name in ("out", "whole"))
    assert_close(kept.model.state_dict(), unbroken.model.state_dict())


def test_a_hub_data_set_gives_what_its_file_gives(folder, monkeypatch):
    rows = [json.loads(line) for line in (folder / "text.jsonl").read_text().splitlines()]
    monkeypatch.setattr(
        "datasets.load_dataset", lambda path, name, split: {("a/b", "c", "train"): rows}[path, name, split]
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "model")
    assert Corpus("a/b:c", tokenizer, 64).passages == Corpus(folder / "text.jsonl", tokenizer, 64).passages


def test_token_losses_are_those_of_transformers(language_model):
    model, tokens = language_model(), torch.arange(1, 30)[None]
    ours = losses.token_losses(model, Batch(tokens[:, :-1], tokens[:, 1:]))[0].mean()
    assert_close(ours, model(tokens, labels=tokens).loss)
