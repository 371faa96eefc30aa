"""Explorers of one text in SmolLM2: the recorded story, or a text that the reader pastes once for all of them."""

from functools import cache, lru_cache

import ipywidgets as widgets

from teachkit.experiments.sas import example
from teachkit.explorers.explorer import Explorer, Presets, choice, hidden, registered, shared, slider, text, toggle
from teachkit.plots import Picture
from teachkit.plots.sas import cache as cache_plots
from teachkit.plots.sas import story

RECORDED = ""  # the text that stands for the story
LOOK_UP = {"layer": 20, "head": 6}  # a head that fetches the story's number


@cache
def own_text() -> widgets.ValueWidget:
    description = (
        "Or paste a text of your own, for the whole lesson. The first time, this downloads the model (270 MB)."
    )
    return shared(text(description, RECORDED, stored={"the story": RECORDED}, lines=2, button="Read my text"))


@lru_cache(4)
def read(text: str) -> example.Example:
    return example.run(text) if text.strip() else example.recorded()


def query_in(text: str, token: int) -> int:
    """The chosen token, or the last one of a text that is too short to have it."""
    return min(token, len(read(text).pieces) - 2)


def token_before(words: str) -> int:
    """The story's token that comes just before the last place where it has these words."""
    pieces = example.recorded().pieces
    place = "".join(pieces).rindex(words)
    return max(index for index in range(len(pieces)) if len("".join(pieces[: index + 1])) <= place)


def any_token(opening: int) -> widgets.ValueWidget:
    return hidden(opening, stored=range(len(example.recorded().pieces) - 1))


@registered
def real_text() -> Explorer:
    """What distillation reads beside what SAS reads, and the word that the model then writes."""

    def plot(text: str, token: int, layers: str, sinks: bool) -> Picture:
        return story.story_picture(read(text), query_in(text, token), layers, sinks)

    controls = {
        "text": own_text(),
        "token": any_token(story.largest_gain(example.recorded())),
        "layers": choice("what is read in", story.LAYER_SETS, "layers 3 to 10"),
        "sinks": toggle("mark the sinks", False),
    }
    presets: Presets = {"The number": {"token": token_before("341"), "layers": "layer 20"}}
    return Explorer(plot, controls, presets)


@registered
def transformer_attention() -> Explorer:
    """One head's dense attention, for one query."""

    def plot(text: str, layer: int, head: int, token: int) -> Picture:
        return story.attention_picture(read(text), layer, head, query_in(text, token))

    controls = {
        "text": own_text(),
        "layer": slider("layer", example.MAPPED_LAYERS, LOOK_UP["layer"]),
        "head": slider("head", range(9), LOOK_UP["head"]),
        "token": any_token(token_before("341")),
    }
    presets: Presets = {
        "A head with many sinks": {"layer": 5, "head": 4},
        "A head that looks all round": {"layer": 0, "head": 4},
    }
    return Explorer(plot, controls, presets)


@registered
def block_choice() -> Explorer:
    """The story in blocks, with a trained selector's score for each."""

    def plot(top_k: int, truth: bool) -> Picture:
        return story.blocks_picture(example.recorded(), **LOOK_UP, token=token_before("341"), top_k=top_k, truth=truth)

    return Explorer(plot, {"top_k": slider("top_k", range(1, 9), 2), "truth": toggle("show the attention", False)})


@registered
def kv_cache() -> Explorer:
    steps = range(1, cache_plots.SHOWN_TOKENS - cache_plots.PROMPT + 1)
    controls = {"step": slider("decode step", steps, 4)}
    return Explorer(lambda step: cache_plots.cache_picture(example.recorded(), step), controls)


@registered
def cache_size() -> Explorer:
    return Explorer(cache_plots.size_picture, {})


@registered
def head_groups() -> Explorer:
    controls = {"layer": slider("layer", range(30), LOOK_UP["layer"])}
    return Explorer(lambda layer: cache_plots.groups_picture(example.recorded(), layer, token_before("341")), controls)
