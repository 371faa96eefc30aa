"""The explorer of a Transformer's attention map."""

from functools import lru_cache

import plotly.graph_objects as go

from teachkit.experiments.sas import example, example_maps
from teachkit.explorers.explorer import Explorer, Presets, Values, by_label, choice, registered, slider
from teachkit.explorers.picture import Click
from teachkit.explorers.sas.own_text import RECORDED, TextExplorer, token_slider
from teachkit.explorers.sas.reading import token_before
from teachkit.plots import theme
from teachkit.plots.sas.attention import attention_figure
from teachkit.plots.sas.tokens import in_a_sentence


@lru_cache(2)
def maps_of(text: str) -> example_maps.Maps:
    return example_maps.recorded() if text == RECORDED else example_maps.maps_of(text)


@registered
def transformer_attention() -> Explorer:
    """One head's query-by-key map, dense beside sparse."""

    def plot(text: str, layer: int, head: int, method: str, top_k: int, token: int) -> go.Figure:
        maps = maps_of(text)
        stamp = theme.measured(
            f"SmolLM2-135M, layer {layer}, head {head}. Both maps use the dense model's q and k. "
            f"The query's blocks, of {example.BLOCK_SIZE} tokens each, are outlined."
        )
        read = maps.read(layer, head, method, top_k)
        return attention_figure(maps.pieces, maps.dense(layer, head), read, token, in_a_sentence(method), stamp)

    def on_click(click: Click) -> Values:
        row = int(str(click.y).split()[0])  # a row of a map is named by its index and its word
        return {"token": min(row, controls["token"].max)}

    pieces = example.recorded().pieces
    methods = {method: example.LABELS[method] for method in example.METHODS}
    controls = {
        "layer": slider("layer", example_maps.LAYERS, 20, width=150),
        "head": slider("head", range(example_maps.HEADS), 6, width=170),
        "method": choice("method", by_label(methods), "SAS"),
        "top_k": slider("top_k", example.TOP_KS, example.TOP_K, width=150),
        "token": token_slider(len(pieces), token_before(pieces, "341")),
    }
    presets: Presets = {
        "First layer": {"layer": 0},
        "Fewest blocks": {"top_k": min(example.TOP_KS)},
        "The oracle's choice": {"method": "oracle"},
    }
    return TextExplorer(plot, controls, presets, note="Click a row to make it the query.", on_click=on_click)
