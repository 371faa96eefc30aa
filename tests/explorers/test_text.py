"""The explorers of a real text. Those tests that run SmolLM2 need it in the cache, and never download it."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from teachkit import explorers
from teachkit.experiments.sas import example, example_maps
from teachkit.experiments.sas.recipes import SMOLLM2
from tests.explorers.driver import click, drive, title, trace


def is_cached():
    hub = pytest.importorskip("huggingface_hub")
    return isinstance(hub.try_to_load_from_cache(SMOLLM2, "model.safetensors"), str)


@pytest.fixture
def cached():
    if not is_cached():
        pytest.skip("SmolLM2-135M has not been downloaded")


def check_text(explorer, token, layer, group, **_):
    recorded = example.recorded().methods
    *chosen, own = trace(explorer, "SAS").y
    assert own == token // 16
    assert len(chosen) == min(own, 4)
    assert set(chosen) == set(recorded["SAS"].blocks[layer, group, token]) - {-1}
    assert trace(explorer, "odds").x[0] == recorded["dense"].odds[token]


def check_maps(explorer, top_k, token, **_):
    dense = np.nan_to_num(trace(explorer, "dense").z)
    read = ~np.isnan(trace(explorer, "sparse").z)
    queries = np.arange(len(dense))
    kept = (dense * read).sum(1)
    assert (read.sum(1) == 16 * np.minimum(queries // 16, top_k) + queries % 16 + 1).all()
    np.testing.assert_allclose(dense.sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(np.nan_to_num(trace(explorer, "sparse").z) * kept[:, None], dense * read, atol=1e-5)
    assert f"reads {read[token].sum()} of {token + 1} keys. They hold {kept[token]:.1%}" in title(explorer)


def check_continuations(explorer, ending, method, top_k, **_):
    written = {(each.ending, each.method, each.top_k): each.pieces for each in example.recorded_continuations()}
    assert ("the same" in title(explorer)) == (written[ending, method, top_k] == written[ending, "dense", None])


CHECKS = {"real_text": check_text, "transformer_attention": check_maps, "continuations": check_continuations}


@pytest.mark.parametrize("name", CHECKS)
def test_every_extreme_corner_and_preset(name):
    drive(name, CHECKS[name])


def test_the_whole_text_is_shown_and_a_click_chooses_a_word():
    explorer = explorers.real_text()
    assert "".join(trace(explorer, "text").text) == example.TEXT.replace(" ", "")
    click(explorer, "text", data=example.recorded().pieces.index(" green"))
    assert "The next token is “led" in title(explorer)


def read(explorer, text):
    explorer.draft.value = text
    explorer.read_button.click()


def test_a_book_is_refused_and_an_empty_box_only_loads_the_model(monkeypatch):
    loaded = []
    monkeypatch.setattr(example, "language_model", lambda: loaded.append("model"))
    monkeypatch.setattr(example, "tokenizer", lambda: loaded.append("tokenizer"))
    explorer = explorers.real_text()
    read(explorer, "word " * 100_000)
    assert "640 tokens at most" in explorer.picture.problem.value
    assert not loaded
    explorer.example_button.click()
    read(explorer, " ")
    assert loaded == ["tokenizer", "model"]
    assert explorer.values == explorer.opening


def test_a_readers_text_stays_text_and_outlasts_the_presets(cached):
    explorer = explorers.real_text()
    read(explorer, "<a href='x'>$y$\nline two 你好世界龘")
    assert "".join(trace(explorer, "text").text).startswith("&lt;ahref='x'&gt;&#36;y&#36;↵line")
    assert "The next token is a part of “龘”" in title(explorer)
    for preset in explorer.presets:
        explorer.choose_preset(preset)
        assert "“龘”" in title(explorer)
    assert explorer.buttons["The surname"].disabled
    assert explorer.command_settings() is None


@torch.no_grad()
def test_the_recorded_maps_are_the_models_own(cached):
    tokens, _ = example.encode(example.TEXT)
    start = tokens[:, :100]
    maps = example_maps.recorded()
    with example.sparsified("SAS", 2) as handle:
        chosen = []
        with handle.using(lambda layer: chosen.append(layer.blocks[0, 1, -1]), mode="dense"):
            weights = handle.model.model(start, output_attentions=True).attentions[20][0, 4]
    np.testing.assert_allclose(maps.dense(20, 4)[:100, :100], weights.numpy(), atol=0.015)
    assert set(np.flatnonzero(maps.read(20, 4, "SAS", 2)[99]) // 16) == {*chosen[20].tolist(), 99 // 16}


def test_a_cached_model_reads_and_writes_with_no_network(cached):
    program = """
import sys
attempts = []
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        attempts.append(arguments)
        raise OSError("no network")
sys.addaudithook(refuse)
from teachkit import explorers
for make in (explorers.transformer_attention, explorers.continuations):
    explorer = make()
    explorer.set(text="One, two, three,")
    assert explorer.figure, explorer.picture.problem.value
assert not attempts, attempts
assert "four" in explorer.picture.canvas.json
"""
    environment = {name: value for name, value in os.environ.items() if name != "HF_HUB_OFFLINE"}
    environment["HF_HUB_DISABLE_TELEMETRY"] = "1"  # the Hub client's own request, which no model waits for
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
