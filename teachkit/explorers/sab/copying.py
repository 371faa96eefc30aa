"""Explorers of SAB on the copying task."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import ipywidgets as widgets
import plotly.graph_objects as go
import torch

from teachkit import sab
from teachkit.experiments import records
from teachkit.explorers.explorer import Explorer, registered, slider
from teachkit.plots import theme
from teachkit.plots.sab.copying import History, attention_figure
from teachkit.plots.sab.paths import paths_figure
from teachkit.sab import credit
from teachkit.sab.tasks import Batch

MODEL, SHORT_DELAY = "copy-100", 16


def labels(symbols: Sequence[int]) -> list[str]:
    return [{0: "·", sab.Copying.MARKER: "<b>go</b>"}.get(symbol, f"<b>{symbol}</b>") for symbol in symbols]


@registered
def gradient_paths() -> Explorer:
    model, (x, target) = sab.pretrained(MODEL), sab.Copying(SHORT_DELAY).example()
    time, symbols = x.shape[1], labels(x[0].argmax(-1).tolist())
    stamp = theme.measured(
        f"{MODEL}, by autograd. Credit is ‖∂y/∂x‖ for the right answer's logit y. BPTT uses its cell alone."
    )

    def plot(output_step: int, k_top: int, k_att: int, k_trunc: int, mental_updates: bool) -> go.Figure:
        output = (model, x[0], output_step, int(target[0, output_step - 1]))
        budgets: dict[str, Any] = {"k_top": k_top or None, "k_att": k_att, "k_trunc": k_trunc or None}
        bptt = credit.trace_bptt(*output, k_trunc or None), credit.trace_bptt(*output, None)
        return paths_figure(credit.trace(*output, **budgets, mental_updates=mental_updates), *bptt, symbols, stamp)

    numbers = [(str(number), number) for number in range(1, 11)]  # 0 stands for None, which a slider cannot hold
    controls = {
        "k_top": slider("k_top", [*numbers, ("all", 0)], 3),
        "k_att": slider("k_att", range(1, 9), 2),
        "k_trunc": slider("k_trunc", [*numbers, ("never", 0)], 3),
        "output_step": slider("output step", range(1, time + 1), 33, width=548),
        "mental_updates": widgets.Checkbox(True, description="mental updates", indent=False, layout={"width": "auto"}),
    }
    presets = {
        "Paper's diagram": {"k_top": 3, "k_trunc": 2},
        "Paper's copying run": {"k_top": 5, "k_trunc": 5},
        "Smallest budget": {"k_top": 1, "k_trunc": 1},
    }
    return Explorer(plot, controls, presets)


@torch.no_grad()
def show_attention(model: sab.SAB, example: Batch, history: History, step: int, how: str) -> go.Figure:
    return attention_figure(model(example.x), example.target, model.k_att, history, step, theme.measured(how))


@registered
def attention_maps() -> Explorer:
    record, steps = records.load(MODEL), sab.snapshots(MODEL)
    (run,), snapshot = record["values"], cache(sab.pretrained)
    how = f"{MODEL} ({run['recipe']['hidden_size']} units, seed {run['recipe']['seed']}) on a fresh sequence. "
    how += f"The curve is its recorded training, validated at delay {run['recipe']['length']}."

    def plot(step: int, example: int, delay: int, k_top: int, k_att: int) -> go.Figure:
        model = snapshot(MODEL, step)
        model.k_top, model.k_att, model.backend = k_top, k_att, "reference"  # which has nothing to compile
        return show_attention(model, sab.Copying(delay).example(example), run["history"], step, how)

    controls = {
        "step": slider("training step", steps, steps[-1], width=548),
        "example": slider("example", range(20), 0),
        "delay": slider("delay", [1, 5, 10, 20, 30, 50, 75, 100, 150, 200, 250], 50),
        "k_top": slider("k_top", range(1, 11), 5),
        "k_att": slider("k_att", range(1, 7), 2),
    }
    presets = {
        "Untrained": {"step": 0},
        "Long delay": {"delay": 250},
        "One read": {"k_top": 1},
        "Store all": {"k_att": 1},
    }
    return Explorer(plot, controls, presets, "The training step picks recorded weights; they run live.")
