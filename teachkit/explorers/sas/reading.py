"""What each method reads of a text: the recorded one, or the reader's own."""

from functools import lru_cache
from typing import Any

import ipywidgets as widgets
import plotly.graph_objects as go

from teachkit.experiments import records
from teachkit.experiments.sas import example
from teachkit.explorers.explorer import Explorer, Presets, look, registered, slider
from teachkit.explorers.frame import button, row
from teachkit.plots.sas.reading import reading_figure


@lru_cache(4)
def read(text: str) -> dict[str, Any]:
    """No text is the recorded example."""
    return example.what_is_read(text) if text else records.load("sas-example")["values"]


@registered
def real_text() -> Explorer:
    def plot(text: str, before_end: int, layer: int, group: int) -> go.Figure:
        reading, control = read(text), controls["before_end"]
        control.max = max(len(reading["methods"]["dense"]["odds"]), 24)  # a preset may point that far back
        return reading_figure(reading, max(reading["first"], len(reading["pieces"]) - 1 - control.value), layer, group)

    controls = {
        "text": widgets.Textarea(layout={"display": "none"}),  # the text that has been read, as against the draft
        "before_end": widgets.IntSlider(5, 1, 24, description="tokens from the end", **look(400)),
        "layer": slider("layer", range(30), 20),
        "group": slider("head group", range(3), 1),
    }
    presets: Presets = {"The surname": {"before_end": 18}, "First layer": {"layer": 0}}
    explorer = Explorer(plot, controls, presets, "The example is recorded. Your own text runs live.")
    draft = widgets.Textarea(placeholder=f"Paste up to {example.MOST_TOKENS} tokens", rows=2, layout={"width": "560px"})

    def read_draft() -> None:
        run.disabled, explorer.saved.value = True, "Loading the model, and reading…"
        explorer.set(text=draft.value, before_end=1)
        run.disabled, explorer.saved.value = False, ""

    run = button("Read my text (downloads SmolLM2-135M, 270 MB)", read_draft)
    explorer.children = (row([draft, run]), *explorer.children)
    return explorer
