"""The explorers of a real text. Those tests that run SmolLM2 need it in the cache, and never download it."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from teachkit import explorers, sas
from teachkit.experiments.sas import example
from teachkit.experiments.sas.recipes import SMOLLM2
from teachkit.explorers.sas import story
from teachkit.plots import theme
from tests.experiments.text_model import folder  # noqa: F401
from tests.explorers.driver import drive, title


def is_cached():
    hub = pytest.importorskip("huggingface_hub")
    return isinstance(hub.try_to_load_from_cache(SMOLLM2, "model.safetensors"), str)


@pytest.fixture
def cached():
    if not is_cached():
        pytest.skip("SmolLM2-135M has not been downloaded")


@pytest.fixture(autouse=True)
def a_new_lesson():
    story.own_text.cache_clear()
    yield
    story.own_text.cache_clear()


def check_text(explorer, token, **_):
    guess = example.recorded().methods["sas"].guess[token].strip()
    assert title(explorer).endswith(f"“{guess}”") or not guess.isalnum()


def check_attention(explorer, layer, head, token, **_):
    weights = example.recorded().attention(layer, head, token)
    assert f"number {token + 1}." in explorer.drawn.subtitle
    assert f"{weights.max():.0%}" in explorer.drawn.subtitle


def check_blocks(explorer, top_k):
    assert f"reads {16 * top_k + 3} of 227 tokens" in title(explorer)


def check_cache(explorer, step):
    assert f"of all {4 + step} before it" in title(explorer)


def check_groups(explorer, layer):
    (drawing,) = explorer.drawn.panels
    marked = [int(each.text[3:-4]) for each in drawing.words if each.text[3:-4].isdigit()]
    assert marked == example.recorded().read_by("sas")[layer, :, 226, 1].tolist()


CHECKS = {
    "real_text": check_text,
    "transformer_attention": check_attention,
    "block_choice": check_blocks,
    "kv_cache": check_cache,
    "head_groups": check_groups,
}


@pytest.mark.parametrize("name", CHECKS)
def test_every_extreme_corner_and_preset(name):
    drive(name, CHECKS[name])


def test_the_whole_text_is_shown_and_a_click_chooses_a_word():
    explorer = explorers.real_text()
    assert "“fog”, and with SAS it writes “night”" in title(explorer)
    assert "".join(each.text for each in explorer.drawn.panels[0].words).startswith(example.TEXT.replace(" ", ""))
    explorer.click(token=example.recorded().pieces.index(" green"))
    assert any(each.text.endswith("a green") for each in explorer.drawn.panels[0].words)


def test_a_text_is_pasted_once_and_stays_text(cached):
    first, second = explorers.real_text(), explorers.transformer_attention()
    first.set(text="<b>bold</b> $x$ and <script>more</script> words")
    second.buttons["Reset"].click()
    for explorer in (first, second):
        shown = "".join(each.text for each in explorer.drawn.panels[0].words)
        assert shown.startswith("&lt;b&gt;bold&lt;/b&gt;&#36;x&#36;")


def test_a_long_text_stays_on_screen_and_a_book_is_refused(cached):
    explorer = explorers.real_text()
    explorer.set(text=f"{example.TEXT} {example.TEXT}")
    assert explorer.drawn.panels[0].height < 360
    explorer.set(text="word " * 5000)
    assert "This text is too long. The first 640 words" in explorer.problem.value


def test_the_recorded_story_is_the_models_own(cached):
    recorded = example.recorded()
    tokens, _ = example.encode(example.TEXT, example.tokenizer())
    model = example.backbones.load_part("ModelForCausalLM", SMOLLM2, dtype=torch.float32, attn_implementation="eager")
    with torch.no_grad():
        stock = model(tokens, output_attentions=True)
    np.testing.assert_allclose(recorded.attention(20, 6, 226), stock.attentions[20][0, 6, 226, :227], atol=0.01)
    assert example.with_both().methods["sas"].odds == pytest.approx(recorded.methods["sas"].odds, abs=0.02)


def test_a_cached_model_reads_and_writes_with_no_network(cached):
    program = """
import sys
attempts = []
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        attempts.append(arguments)
        raise OSError("no network")
sys.addaudithook(refuse)
from teachkit import explorers, sas
for make in (explorers.transformer_attention, explorers.real_text):
    explorer = make()
    explorer.set(text="One, two, three, and")
    assert explorer.figure, explorer.problem.value
assert not attempts, attempts
assert "four" in explorer.json
"""
    environment = {name: value for name, value in os.environ.items() if name != "HF_HUB_OFFLINE"}
    environment["HF_HUB_DISABLE_TELEMETRY"] = "1"  # the Hub client's own request, which no model waits for
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


def test_the_explorers_open_on_a_readers_own_model(folder):  # noqa: F811
    model = example.backbones.load_model(str(folder / "model"))
    tokenizer = example.backbones.load_part("Tokenizer", str(folder / "model"))
    sas.sparsify(model, block_size=4, top_k=2, method="window")
    story.own_text().value = "one two three four five six"
    explorer = explorers.real_text(model, tokenizer).at(token=21)
    (page,) = explorer.drawn.panels
    inked = [each.text for each in page.words if each.colour == theme.INK and len(each.text) == 1]
    assert "".join(inked) == "one two three four five six"[12:22].replace(" ", "")  # blocks 3 and 4, and its own
    assert "number 22." in explorers.transformer_attention(model, tokenizer).at(token=21).drawn.subtitle
