"""Explorers of one text in a model: the recorded story, or a text that the reader pastes once for all of them."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import ipywidgets as widgets

from teachkit import sas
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
    return example.with_both(text) if text.strip() else example.recorded()


def reader_of(model: Any, tokenizer: Any) -> Callable[[str], example.Example]:
    """What reads a text: SmolLM2 with the shipped selectors, or else the reader's sparsified model, as it is now."""
    if model is None:
        return read
    handle = sas.handle_of(model)
    if tokenizer is None:
        raise ValueError("tokenizer must be given with model")
    layers = handle.sparse_layers
    mapped = sorted({layers[round(third * (len(layers) - 1) / 3)] for third in range(4)})
    return lru_cache(4)(lambda text: example.run(handle, tokenizer, text or example.TEXT, "yours", mapped))


def query_in(seen: example.Example, token: int) -> int:
    """The chosen token, or the last one of a text that is too short to have it."""
    return min(token, len(seen.pieces) - 2)


def token_before(words: str) -> int:
    """The story's token that comes just before the last place where it has these words."""
    pieces = example.recorded().pieces
    place = "".join(pieces).rindex(words)
    return max(index for index in range(len(pieces)) if len("".join(pieces[: index + 1])) <= place)


def any_token(opening: int) -> widgets.ValueWidget:
    return hidden(opening, stored=range(len(example.recorded().pieces) - 1))


@registered
def real_text(model: Any = None, tokenizer: Any = None) -> Explorer:
    """What each selector reads, and the word that the model then writes."""
    reader = reader_of(model, tokenizer)
    layer_sets = list(story.LAYER_SETS) if model is None else ["all the layers"]

    def plot(text: str, token: int, layers: str, sinks: bool) -> Picture:
        return story.story_picture(reader(text), query_in(reader(text), token), layers, sinks)

    controls = {
        "text": own_text(),
        "token": any_token(story.largest_gain(example.recorded())),
        "layers": choice("what is read in", layer_sets, layer_sets[0]),
        "sinks": toggle("mark the sinks", False),
    }
    presets: Presets = {"The number": {"token": token_before("341"), "layers": "layer 20"}}
    return Explorer(plot, controls, presets if model is None else {})


@registered
def transformer_attention(model: Any = None, tokenizer: Any = None) -> Explorer:
    """One head's dense attention, for one query."""
    reader = reader_of(model, tokenizer)
    seen = reader(RECORDED if model is None else "a b c")  # for its layers and heads
    opening = LOOK_UP if model is None else {"layer": seen.mapped[-1], "head": 0}

    def plot(text: str, layer: int, head: int, token: int) -> Picture:
        return story.attention_picture(reader(text), layer, head, query_in(reader(text), token))

    controls = {
        "text": own_text(),
        "layer": slider("layer", seen.mapped, opening["layer"]),
        "head": slider("head", range(seen.codes.shape[1]), opening["head"]),
        "token": any_token(token_before("341")),
    }
    presets: Presets = {"A head with many sinks": {"layer": 5, "head": 4}}
    return Explorer(plot, controls, presets if model is None else {})


@registered
def block_choice() -> Explorer:
    """The story in blocks, with a trained selector's score for each."""
    plot = partial(story.blocks_picture, example.recorded(), **LOOK_UP, token=token_before("341"))
    return Explorer(plot, {"top_k": slider("top_k", range(1, 9), 2)})


@registered
def kv_cache() -> Explorer:
    steps = range(1, cache_plots.SHOWN_TOKENS - cache_plots.PROMPT)
    controls = {"step": slider("decode step", steps, 3)}
    return Explorer(lambda step: cache_plots.cache_picture(example.recorded(), step), controls)


@registered
def head_groups() -> Explorer:
    controls = {"layer": slider("layer", range(30), LOOK_UP["layer"])}
    return Explorer(lambda layer: cache_plots.groups_picture(example.recorded(), layer, token_before("341")), controls)
