# ruff: noqa: F811
import json
from types import SimpleNamespace

import pytest
import torch

from teachkit import sas
from teachkit.experiments.sas import backbones, evaluate, measures
from teachkit.experiments.sas.corpus import Corpus
from teachkit.experiments.sas.results import Lookups, share_of
from teachkit.sas.hf import methods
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
    texts = measures.quizzes(Corpus(folder / "book.txt", tokenizer, 4096), 2)
    seeing_all = measures.find_needles(SimpleNamespace(model=Copier(4096)), texts)
    assert seeing_all.found == [[True] * 8] * 2
    assert seeing_all.tokens == [4096, 4096]
    for text in measures.find_needles(SimpleNamespace(model=Copier(2200)), texts).found:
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
    printed = str(measure(folder, "quest", name, length=1200, size=8, top_k=3, cap=1 if name == "generation" else None))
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


def test_every_baseline_gets_a_whole_tradeoff_with_the_same_dense_layers(folder):
    others = [key for key in methods.BASELINES if key != "quest"]
    result = measure(folder, "quest", None, length=1200, size=1, top_k=5, beside=others, dense_layers=[1])
    assert list(result) == ["quest", *others, "dense"]
    assert [each.keys_read for each in result.values()] == [(1 + 48 / 1200) / 2] * len(methods.BASELINES) + [1]
    assert all(each.milliseconds > 0 and len(each.needles.found[0]) == 8 for each in result.values())
    assert "keeps these layers dense: 1." in str(result)

    options = {"length": 1200, "size": 1, "top_k": 5}
    assert result["quest"].losses == measure(folder, "quest", "loss", dense_layers=[1], **options)["quest"].losses
    assert result["quest"].losses != measure(folder, "quest", "loss", **options)["quest"].losses


def test_the_tradeoff_of_short_texts_is_printed_and_drawn_without_needles(folder):
    pytest.importorskip("plotly")
    from teachkit.plots.sas.tradeoff import tradeoff

    result = measure(folder, "quest", None, length=64, top_k=[2, 3])
    assert "text too short" in str(result)
    loss, _ = tradeoff(result).panels
    assert list(loss.traces[0]["x"]) == [24 / 64, 32 / 64]
    assert list(loss.traces[0]["y"]) == [result["quest, top_k 2"].loss, result["quest, top_k 3"].loss]


def test_a_layers_lookup_score_is_transformers_own_attention_on_the_needle(folder):
    tokenizer = backbones.load_part("Tokenizer", str(folder / "model"))
    (quiz,) = measures.quizzes(Corpus(folder / "text.jsonl", tokenizer, 700), 1, "validation")
    for needle in range(6):
        number = tokenizer.decode(quiz.example.labels[quiz.asked == needle])
        assert tokenizer.decode(quiz.example.tokens[quiz.hidden == needle]).endswith(f"was marked{number}.\n")

    model = backbones.load_part("ModelForCausalLM", str(folder / "model"), attn_implementation="eager")
    expected = []
    for weights in model(quiz.example.tokens[None], output_attentions=True).attentions:
        answers = (quiz.asked >= 0).nonzero().flatten()
        on_needle = [weights[0, :, query, quiz.hidden == quiz.asked[query]].sum(-1) for query in answers]
        expected.append(torch.stack(on_needle).mean(0).max().item())
    found = measure(folder, "quest", "lookups", length=700, size=1, block_size=None)
    assert found["dense"].scores == pytest.approx(expected, abs=1e-4)
    assert str(found).endswith(f"--dense-layers {expected.index(max(expected))}")


def test_the_chosen_layers_are_the_best_fifth():
    lookups = Lookups([0.0, 0.0, 0.0, 0.5, 0.0, 0.1, 0.0, 0.2, 0.0, 0.0], tokens=[100])
    assert lookups.chosen == [3, 7]


@pytest.mark.parametrize(
    "given", [{"cap": 5}, {"method": sas.Quest}, {"same_weights": False}, {"measure": "lookups", "top_k": 3}]
)
def test_an_argument_with_no_effect_is_refused(given):
    with pytest.raises(ValueError, match=f"{list(given)[-1]} would have no effect"):
        evaluate("window", **given)


def test_a_column_is_named_for_evaluation_too(folder):
    rows = [json.dumps({"title": "a title", "body": sentence(n)}) for n in range(40)]
    (folder / "two.jsonl").write_text("\n".join(rows))
    assert measure(folder, "quest", "loss", "two.jsonl", column="body") == measure(folder, "quest", "loss")


def test_wilsons_interval():
    assert share_of([True] * 10, 10).interval == pytest.approx((0.7225, 1), abs=1e-4)
    assert share_of([True] * 5 + [False] * 5, 10).interval == pytest.approx((0.2366, 0.7634), abs=1e-4)
