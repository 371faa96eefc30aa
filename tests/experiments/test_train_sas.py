# ruff: noqa: F811
import json
import os
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from teachkit import sas, storage
from teachkit.data import loader
from teachkit.experiments import records
from teachkit.experiments.sas import backbones, evaluate, evaluation, losses, train, training
from teachkit.experiments.sas.corpus import IGNORED, Batch, Corpus, Recall
from teachkit.experiments.sas.recipes import preset
from teachkit.experiments.sas.studies import VARIANTS
from tests.experiments.text_model import folder, sentence  # noqa: F401

transformers = pytest.importorskip("transformers")
BRIEF = {"steps": 6, "batch_size": 4, "validate_every": 3, "validation_size": 4}


def final(folder):
    return storage.under("model", storage.load_tensors(folder / "checkpoint.safetensors", "checkpoint")[0])


def small(folder, name="small", **changes):
    return preset(name, **{"model": str(folder / "model"), "length": 96, "block_size": 8, "top_k": 3} | BRIEF | changes)


@pytest.mark.parametrize("label", VARIANTS)
def test_every_variant_moves_every_selector_weight(tmp_path, label):
    recipe = preset(**BRIEF | VARIANTS[label] | {"steps": 2})
    train(recipe.unasked(), tmp_path, progress=False)
    before = training.prepare(recipe, "cpu").selectors.state_dict()
    for name, tensor in final(tmp_path).items():
        assert tensor.isfinite().all()
        assert not torch.equal(tensor, before[name.removeprefix("selectors.")])


def test_the_default_run_learns_and_is_tested_with_hard_top_k(tmp_path):
    history = train(preset(steps=40), tmp_path, progress=False)["values"]["history"]
    assert history[-1]["accuracy"] > history[0]["accuracy"] + 0.15
    results = evaluate(tmp_path, top_k=[2, 15], size=8)
    assert results[f"{tmp_path.name}, top_k 15"] == results["dense"]
    assert results[f"{tmp_path.name}, top_k 2"].loss > results["dense"].loss


@pytest.mark.parametrize("stop", [2, 3, 5])
def test_a_stopped_run_ends_with_the_same_bits(tmp_path, monkeypatch, stop):
    """Before, at and after the change from distillation, with noise in the selection."""
    recipe = preset(**BRIEF, distil=0.5, scope="noise")
    whole, example = train(recipe, tmp_path / "whole", progress=False), Recall.example

    def interrupted(self, split, index, seed=0):
        if split == "train" and index == stop * 4:
            raise KeyboardInterrupt
        return example(self, split, index, seed)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Recall, "example", interrupted)
        train(recipe, tmp_path / "parts", progress=False)
    assert train(recipe, tmp_path / "parts", progress=False)["values"]["curve"] == whole["values"]["curve"]
    assert_close(final(tmp_path / "parts"), final(tmp_path / "whole"), rtol=0, atol=0)
    with pytest.raises(ValueError, match="holds another run"):
        train(recipe.but(seed=1), tmp_path / "parts")


def test_accumulation_and_two_processes_match_one_batch(tmp_path):
    settings = BRIEF | {"distil": 0.5}
    one = train(preset(**settings), tmp_path / "one", progress=False)
    train(preset(**settings), tmp_path / "pieces", progress=False, micro_batch=3)
    page = (Path(__file__).parents[2] / "docs" / "sas-training.md").read_text(encoding="utf-8")
    (documented,) = re.findall(r"^accelerate (launch .*--device cpu)$", page, re.MULTILINE)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch, *options = shlex.split(documented)
    command = [sys.executable, "-m", f"accelerate.commands.{launch}", f"--main_process_port={port}", *options]
    command += [f"--out={tmp_path / 'two'}", *(f"--set={name}={value}" for name, value in settings.items())]
    printed = subprocess.check_output(
        command, text=True, stderr=subprocess.STDOUT, env=os.environ | {"OMP_NUM_THREADS": "1"}, timeout=300
    )
    assert printed.count("Saved in") == printed.count("Processes: 2") == 1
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
        monkeypatch.setattr(training, "TOKENS", tokens)
        monkeypatch.setattr(losses, "LOGITS", tokens * 257)
        record = train(recipe.but(**changes), folder / name, folder / "chat.jsonl", progress=False)
        curves.append(torch.tensor(record["values"]["curve"]))
    assert_close(curves[1], curves[0], rtol=2e-3, atol=0)
    assert_close(curves[2][:, 0], curves[0][:, 0], rtol=0.05, atol=0)
    assert evaluate(folder / "plain", folder / "chat.jsonl", "generation", cap=3)["dense"].count == 1


THINKING = (  # like Qwen3's template, which drops the reasoning from all turns but the last
    "{% for m in messages %}[{{ m.role }}]"
    "{{ m.content if loop.last else m.content.split('</think>')[-1] }}<end>{% endfor %}"
)


def test_the_papers_preset_puts_the_loss_on_the_assistants_turns_alone(folder):
    turns = ["Be kind", "Hi", "hm</think>Hello", "2+2?", "so</think>4"]
    roles = ["system", "user", "assistant", "user", "assistant"]
    row = json.dumps({"messages": [{"role": r, "content": t} for r, t in zip(roles, turns, strict=True)]})
    (folder / "chat.jsonl").write_text(f"{row}\n" * 3)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "model")
    tokenizer.chat_template = THINKING
    loss_on = preset("qwen3-paper").loss_on
    tokens, labels = Corpus(folder / "chat.jsonl", tokenizer, 200, loss_on=loss_on).example("train", 0)
    assert tokenizer.decode(labels[labels != IGNORED]) == "Hello<end>so</think>4<end>"
    assert torch.equal(labels[:-1][labels[:-1] != IGNORED], tokens[1:][labels[:-1] != IGNORED])

    recipe = small(folder, length=96, steps=2)
    every, assistant = (
        train(recipe.but(loss_on=each), folder / each, folder / "chat.jsonl", progress=False)["values"]["curve"]
        for each in ("all", "assistant")
    )
    assert every[-1][0] != assistant[-1][0] > 0
    with pytest.raises(ValueError, match="has an assistant's turn in its first 8 tokens"):
        Corpus(folder / "chat.jsonl", tokenizer, 8, loss_on=loss_on).held_out("validation", 1)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_joint_training_changes_and_saves_the_backbone(folder, precision):
    recipe = small(folder, "joint", learning_rate=3e-3, precision=precision)
    history = train(recipe, folder / "out", folder / "text.jsonl", progress=False)["values"]["history"]
    assert history[-1]["loss"] < history[0]["loss"] - 0.5
    (folder / "out").rename(folder / "moved")
    tested = evaluate(folder / "moved", folder / "text.jsonl")["moved"].losses
    assert max(tested) < history[0]["loss"] - 0.3
    with pytest.raises(ValueError, match="other weights"):
        sas.sparsify(backbones.load_model(recipe.model), gates=folder / "moved")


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
        train(small(folder), folder / "out", folder / "bad.jsonl")
    assert not (folder / "out").exists()


def test_short_chats_are_joined_so_that_the_selector_has_a_choice(folder):
    chats = [[{"role": "user", "content": f"{n}"}] for n in range(300)]  # 8 to 10 tokens each, and the budget is 32
    (folder / "chat.jsonl").write_text("\n".join(json.dumps({"messages": chat}) for chat in chats))
    record = train(small(folder, distil=0.0), folder / "out", folder / "chat.jsonl", progress=False)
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
    command += [f"--set={name}={value}" for name, value in recipe.request.changes.items()]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert int(subprocess.check_output([*command, f"--out={folder / 'out'}"], text=True).split()[-2]) >= 8
    whole = train(recipe, folder / "whole", data, "cpu", progress=False)
    assert not list((folder / "out").rglob("*.partial"))
    assert records.load(folder / "out" / "result.json")["values"]["step"] == whole["values"]["step"]
    assert_close(final(folder / "out"), final(folder / "whole"))
    kept, unbroken = (backbones.load_model(str(folder / name / "backbone")) for name in ("out", "whole"))
    assert_close(kept.state_dict(), unbroken.state_dict())


def test_token_losses_are_those_of_transformers(language_model):
    model, tokens = language_model(), torch.arange(1, 30)[None]
    ours = losses.token_losses(model, Batch(tokens[:, :-1], tokens[:, 1:]))[0].mean()
    assert_close(ours, model(tokens, labels=tokens).loss)


def test_an_own_gate_is_the_one_that_trains_and_an_edited_one_starts_afresh(tmp_path):
    def gate_at(temperature):
        return lambda scores, top_k: (scores / temperature).softmax(-1)

    def curve(name, **own):
        return torch.tensor(train(preset(**BRIEF), tmp_path / name, progress=False, **own)["values"]["curve"])

    assert_close(curve("same", gate=gate_at(1.0)), curve("built-in"), rtol=2e-3, atol=0)
    assert not torch.allclose(curve("other", gate=gate_at(4.0)), curve("built-in"), rtol=0.05)
    edited = curve("other", gate=gate_at(2.0))
    assert torch.equal(edited, curve("new", gate=gate_at(2.0)))
    assert records.load(tmp_path / "other.1" / "result.json")["values"]["curve"] != edited.tolist()
    assert torch.equal(edited, curve("other", gate=gate_at(2.0), resume=True))
    assert not (tmp_path / "other.2").exists()
    with pytest.raises(ValueError, match="holds another run"):
        curve("other")
    result = evaluate(tmp_path / "same", size=8, beside=[tmp_path / "built-in", "window", "oracle"])
    assert result["same"].loss == pytest.approx(result["built-in"].loss, rel=0.02)
    assert result["oracle"].accuracy > 0.9 > 0.4 > result["window"].accuracy


class MeanKey(sas.Selector):
    def query(self, q, rotary=None):
        return sas.rotate(q.detach(), rotary).mean(1, keepdim=True)

    def summarise(self, k, rotary=None):
        return self.whole_blocks(sas.rotate(k.detach(), rotary)).mean(3)


class LearnedMeanKey(MeanKey):
    def __init__(self, block_size, dim):
        super().__init__(block_size)
        self.projection = torch.nn.Linear(dim, dim, bias=False)

    def query(self, q, rotary=None):
        return self.projection(super().query(q, rotary))


def test_an_own_selector_trains_and_is_tested_beside_the_baselines(tmp_path):
    recipe = preset(steps=20, distil=1.0)
    history = train(recipe, tmp_path / "mine", progress=False, method=LearnedMeanKey)["values"]["history"]
    assert history[-1]["accuracy"] > history[0]["accuracy"] + 0.15
    result = evaluate(tmp_path / "mine", size=8, method=LearnedMeanKey, beside=[MeanKey, "window"])
    assert list(result) == ["mine", "MeanKey", "window", "dense"]
    assert min(result["mine"].accuracy, result["MeanKey"].accuracy) > result["window"].accuracy + 0.15
    with pytest.raises(ValueError, match="LearnedMeanKey"):
        evaluate(tmp_path / "mine")
    with pytest.raises(ValueError, match="no parameters to train"):
        train(recipe, tmp_path / "fixed", method=MeanKey)
    assert evaluate(MeanKey, size=8)["MeanKey"] == result["MeanKey"]
    with pytest.raises(ValueError, match="untrained parameters"):
        evaluate(LearnedMeanKey)


def test_two_trained_selectors_of_ones_own_share_a_table(tmp_path):
    class LearnedMaxKey(LearnedMeanKey):
        def summarise(self, k, rotary=None):
            return self.whole_blocks(sas.rotate(k.detach(), rotary)).amax(3)

    classes = {"mean": LearnedMeanKey, "max": LearnedMaxKey}
    for name, method in classes.items():
        train(preset(steps=2), tmp_path / name, progress=False, method=method)
    both = evaluate(tmp_path / "mean", size=4, beside=[tmp_path / "max"], method=list(classes.values()))
    for name, method in classes.items():
        assert both[name] == evaluate(tmp_path / name, size=4, method=method)[name]
    assert both["mean"] != both["max"]
    with pytest.raises(ValueError, match="method=LearnedMaxKey"):
        evaluate(tmp_path / "mean", beside=[tmp_path / "max"], method=LearnedMeanKey)


@pytest.mark.parametrize(
    ("changes", "arguments"),
    [
        ({"distil": 1.0, "gate": "raw"}, {}),
        ({"distil": 1.0, "learning_rate": 0.1}, {}),
        ({"distil_rate": 0.1}, {}),
        ({"loss_on": "assistant"}, {}),
        ({"method": "retrieval", "init": "attention"}, {}),
        ({"init": "attention"}, {"gates": "smollm2-135m"}),
        ({"gate": "raw"}, {"gate": sas.softmax_gate}),
        ({"method": "retrieval"}, {"method": LearnedMeanKey}),
        ({"norm_rate": 3}, {"method": LearnedMeanKey}),
    ],
)
def test_a_setting_with_no_effect_is_refused(tmp_path, changes, arguments):
    with pytest.raises(ValueError, match=f"{list(changes)[-1]}=.* would have no effect"):
        train(preset(**changes), tmp_path / "out", **arguments)
    assert not (tmp_path / "out").exists()


def test_a_run_is_never_tested_on_its_training_text(folder):
    def write(rows):
        (folder / "rows.jsonl").write_text("\n".join(json.dumps({"text": "a title", "body": row}) for row in rows))
        return folder / "rows.jsonl"

    def tested(run, data):
        candidates = [evaluation.Candidate(folder / run, {})]
        return set(evaluation.unseen_source(candidates, recipe.model, data, 96, None).documents["test"])

    rows = [sentence(n, 12) for n in range(201)]
    recipe = small(folder, steps=8)  # which draws every passage
    train(recipe, folder / "run", write(rows[:200]), progress=False, column="body")
    splits = loader.load(folder / "rows.jsonl", "body").split()
    assert tested("run", folder / "rows.jsonl") == set(splits["test"])

    moved = set(loader.load(write(rows), "body").split()["test"])
    assert moved & set(splits["train"])
    assert tested("run", folder / "rows.jsonl") == moved - set(splits["train"])

    (folder / "seen.txt").write_text("\n".join(splits["train"]))
    train(recipe, folder / "next", folder / "text.jsonl", progress=False, gates=folder / "run")
    with pytest.raises(ValueError, match="trained on all the test text"):
        evaluate(folder / "next", folder / "seen.txt")


def test_a_run_that_kept_no_note_of_its_text_is_tested_only_on_its_own_data(folder):
    recipe = small(folder, steps=2)
    train(recipe, folder / "run", folder / "text.jsonl", progress=False)
    (folder / "run" / storage.TRAINED_ON_FILE).unlink()
    (folder / "other.txt").write_text(sentence(99, 900))
    assert evaluate(folder / "run", folder / "text.jsonl", "loss", size=1)["run"].count == 1
    with pytest.raises(ValueError, match="Repeat its train command"):
        evaluate(folder / "run", folder / "other.txt", "loss")
    train(recipe, folder / "run", folder / "text.jsonl", progress=False)
    assert evaluate(folder / "run", folder / "other.txt", "loss", size=1)["run"].count == 1


def test_gates_serve_a_fine_tuned_copy_if_told_to(folder):
    train(small(folder, steps=2), folder / "run", folder / "text.jsonl", progress=False)
    model = backbones.load_model(str(folder / "model"))
    model.model.layers[-1].self_attn.k_proj.weight.mul_(1.1)
    model.save_pretrained(folder / "model")
    with pytest.raises(ValueError, match="same_weights=False"):
        evaluate(folder / "run", folder / "text.jsonl", "loss")
    assert evaluate(folder / "run", folder / "text.jsonl", "loss", size=1, same_weights=False)["run"].count == 1
    train(small(folder, steps=2), folder / "next", folder / "text.jsonl", gates=folder / "run", same_weights=False)
