# ruff: noqa: F811
import json
from types import SimpleNamespace

import pytest
import torch

from teachkit import sas
from teachkit.experiments.sas import backbones, evaluate, evaluation, needles
from teachkit.experiments.sas.corpus import Corpus
from teachkit.experiments.sas.results import share_of
from teachkit.sas import baselines
from tests.experiments.text_model import folder, sentence  # noqa: F401


def measure(folder, source, name, data="text.jsonl", **options):
    options = {"model": str(folder / "model"), "length": 400, "block_size": 8, "size": 2} | options
    return evaluate(source, folder / data, name, **options)


class Copier:
    """A model that finds the last 16 tokens within its window, and predicts what followed them there."""

    device = "cpu"
    config = SimpleNamespace(vocab_size=257)

    def __init__(self, window):
        self.window = window

    def get_output_embeddings(self):
        return torch.nn.Identity()

    def base_model(self, input_ids, use_cache):
        text = "".join(map(chr, input_ids[0].tolist()))
        guesses = []
        for end in range(1, len(text) + 1):
            place = text.rfind(text[max(0, end - 16) : end], max(0, end - self.window), end - 1)
            guesses.append(ord(text[place + 16]) if place >= 0 and end > 16 else 0)
        return SimpleNamespace(last_hidden_state=torch.eye(257)[guesses][None])


def test_needles_are_found_exactly_when_they_can_be_seen(folder):
    (folder / "book.txt").write_text("Nothing but straw. " * 10_000)
    tokenizer = backbones.load_part("Tokenizer", str(folder / "model"))
    texts = Corpus(folder / "book.txt", tokenizer, 4096).full_sequences(2)
    seeing_all = needles.find_needles(Copier(4096), tokenizer, texts)
    assert seeing_all.found == [[True] * 8] * 2
    assert seeing_all.tokens == [4096, 4096]
    for text in needles.find_needles(Copier(2200), tokenizer, texts).found:
        assert text[:3] == [False] * 3
        assert text[5:] == [True] * 3


@pytest.mark.parametrize("name", ["loss", "needles", "coverage", "generation"])
def test_the_length_that_was_asked_for_is_run_or_refused(folder, name, monkeypatch):
    """The test split has two documents of about 900 tokens."""
    seen = []
    load_model = backbones.load_model

    def watched(*arguments):
        model = load_model(*arguments)
        model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: seen.append(ids[0].shape[1]))
        return model

    monkeypatch.setattr(backbones, "load_model", watched)
    printed = str(measure(folder, "quest", name, length=1200, size=8, top_k=3, cap=1))
    assert set(seen) == {1200}
    assert f"on 1 {'prompt' if name == 'generation' else 'test sequence'} of 1,200 tokens" in printed
    assert " to " not in printed  # so there is no interval
    with pytest.raises(ValueError, match=r"length is 2,000, and the test split of .* has only 1,\d\d\d tokens"):
        measure(folder, "quest", name, length=2000)


def test_coverage_and_generation_at_a_tight_and_a_full_budget(folder):
    tight, full = measure(folder, "oracle", "coverage", top_k=[2, 50]).values()
    assert tight.recall == 1 and tight.union < 0.2
    assert max(tight.mass) < 0.9
    assert full.mass == full.value_mass == [1, 1]
    generated = measure(folder, "window", "generation", top_k=60, cap=5)
    assert generated["window"] == generated["dense"]
    assert max(generated["dense"].lengths) == 5
    assert "At top_k 60 every block is read" in str(generated)


def test_a_default_budget_that_reads_everything_is_joined_by_a_tight_one(folder):
    result = measure(folder, "window", "loss", length=256)
    assert list(result) == ["window, top_k 3", "window, top_k 32", "dense"]
    assert result["window, top_k 32"] == result["dense"] != result["window, top_k 3"]


@pytest.mark.parametrize("name", baselines.FIXED)
def test_a_baseline_has_the_defaults_that_it_has_in_python(name):
    in_python = sas.sparsify(backbones.load_model("recall-tiny"), method=name)
    assert evaluation.open_handle(name, "recall-tiny").settings == in_python.settings


def test_a_column_is_named_for_evaluation_too(folder):
    rows = [json.dumps({"title": "a title", "body": sentence(n)}) for n in range(40)]
    (folder / "two.jsonl").write_text("\n".join(rows))
    assert measure(folder, "quest", "loss", "two.jsonl", column="body") == measure(folder, "quest", "loss")


def test_wilsons_interval():
    assert share_of([True] * 10, 10).interval == pytest.approx((0.7225, 1), abs=1e-4)
    assert share_of([True] * 5 + [False] * 5, 10).interval == pytest.approx((0.2366, 0.7634), abs=1e-4)
