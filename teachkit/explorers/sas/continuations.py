"""The explorer of what a dense model and a sparse one write."""

from functools import lru_cache

import plotly.graph_objects as go

from teachkit.experiments.sas import example
from teachkit.explorers.explorer import Explorer, Presets, Values, by_label, choice, registered, slider
from teachkit.explorers.sas.own_text import RECORDED, TextExplorer
from teachkit.plots import theme
from teachkit.plots.sas.continuations import continuations_figure
from teachkit.plots.sas.tokens import in_a_sentence


@lru_cache(64)
def written(text: str, ending: str, method: str, top_k: int | None) -> list[str]:
    if text != RECORDED:
        return example.continuation(text, method, top_k)
    recorded = example.recorded_continuations()
    return next(each.pieces for each in recorded if (each.ending, each.method, each.top_k) == (ending, method, top_k))


@registered
def continuations() -> Explorer:
    """What the model writes next with dense attention, beside what it writes with a few blocks."""

    def plot(text: str, ending: str, method: str, top_k: int) -> go.Figure:
        dense = written(text, ending, example.DENSE, None)
        sparse = written(text, ending, method, top_k)
        stamp = theme.measured(
            f"SmolLM2-135M, always taking the most likely token. In every layer the sparse model reads its own block "
            f"of {example.BLOCK_SIZE} tokens and {top_k} earlier ones."
        )
        return continuations_figure(text or example.PROMPTS[ending], dense, sparse, in_a_sentence(method), stamp)

    def unused(values: Values) -> list[str]:
        return [] if values["text"] == RECORDED else ["ending"]

    methods = {method: example.LABELS[method] for method in example.METHODS}
    controls = {
        "ending": choice("the text stops", example.PROMPTS, "before the number"),
        "method": choice("method", by_label(methods), "SAS"),
        "top_k": slider("top_k", example.TOP_KS, example.TOP_K),
    }
    presets: Presets = {"Fewest blocks": {"top_k": min(example.TOP_KS)}}
    return TextExplorer(
        plot, controls, presets, note="The example is recorded. Your own text runs live.", unused=unused
    )
