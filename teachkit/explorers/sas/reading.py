"""The explorer of what each method reads of a text."""

from functools import lru_cache

import plotly.graph_objects as go

from teachkit.experiments.sas import example
from teachkit.explorers.explorer import Explorer, Presets, Values, registered, slider
from teachkit.explorers.picture import Click
from teachkit.explorers.sas.own_text import RECORDED, TextExplorer, token_slider
from teachkit.plots.sas.reading import reading_figure


@lru_cache(4)
def read(text: str) -> example.Example:
    return example.recorded() if text == RECORDED else example.what_is_read(text)


def token_before(pieces: list[str], words: str) -> int:
    """The token that comes just before the last place where the text has these words."""
    place = "".join(pieces).rindex(words)
    return max(index for index in range(len(pieces)) if len("".join(pieces[: index + 1])) <= place)


@registered
def real_text() -> Explorer:
    """The blocks that each method reads for one token, and the probability that it then gives to the next."""

    def plot(text: str, token: int, layer: int, group: int) -> go.Figure:
        return reading_figure(read(text), token, layer, group)

    def on_click(click: Click) -> Values:
        return {"token": min(click.data, controls["token"].max)} if click.trace == "text" else {}

    pieces = example.recorded().pieces
    controls = {
        "token": token_slider(len(pieces), token_before(pieces, "341")),
        "layer": slider("layer", range(30), 20),
        "group": slider("head group", range(3), 2),
    }
    presets: Presets = {"The surname": {"token": token_before(pieces, " Brennan")}, "First layer": {"layer": 0}}
    return TextExplorer(plot, controls, presets, note="Click a word to make it the query.", on_click=on_click)
