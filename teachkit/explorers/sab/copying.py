"""The explorer of the shipped model as it learns the copying task."""

from functools import cache

import plotly.graph_objects as go
import torch

from teachkit import sab
from teachkit.experiments.sab import results
from teachkit.explorers.explorer import Explorer, Presets, slider
from teachkit.explorers.sab.subject import SHIPPED
from teachkit.plots import theme
from teachkit.plots.sab.attention import Reads
from teachkit.plots.sab.copying import Answers, Learning, copying_figure
from teachkit.sab import credit


def through_training() -> Explorer:
    (recorded,) = results.load(SHIPPED).values
    accuracy = recorded.curve("accuracy")
    learning = Learning(list(accuracy), list(accuracy.values()), list(recorded.curve("early_share").values()))
    steps = sab.snapshots(SHIPPED)
    snapshot = cache(sab.pretrained)
    stamp = theme.measured(
        f"{SHIPPED} ({recorded.recipe.hidden_size} units) on a sequence that it has not seen. "
        f"The curves are from its recorded training, at delay {recorded.recipe.length}."
    )

    @torch.no_grad()
    def plot(step: int, example: int, delay: int, k_top: int, k_att: int) -> go.Figure:
        model = snapshot(SHIPPED, step)
        model.k_top = k_top
        model.k_att = k_att
        model.backend = "reference"  # which has nothing to compile
        x, target = sab.Copying(delay).example(example)
        run = model(x)
        reads = Reads(run.attention[0], credit.memory_steps(model, x.shape[1]))
        last = slice(-sab.Copying.SYMBOLS, None)
        answers = Answers(target[0, last].tolist(), run.outputs[0, last].argmax(-1).tolist())
        return copying_figure(reads, answers, learning, step, stamp)

    controls = {
        "step": slider("training step", steps, steps[-1]),
        "example": slider("example", range(20), 0),
        "delay": slider("delay", [1, 5, 10, 20, 30, 50, 75, 100, 150, 200, 250], 50),
        "k_top": slider("k_top", range(1, 11), 5),
        "k_att": slider("k_att", range(1, 7), 2),
    }
    presets: Presets = {
        "Untrained": {"step": 0},
        "Long delay": {"delay": 250},
        "One read": {"k_top": 1},
        "Store every step": {"k_att": 1},
    }
    return Explorer(plot, controls, presets, "The training step picks recorded weights, which run live.")
