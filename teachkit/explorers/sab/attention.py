"""The explorer of what a model reads."""

from typing import Any

import plotly.graph_objects as go
import torch
from torch import Tensor

from teachkit import sab
from teachkit.explorers.explorer import Explorer, Presets, Values, registered, slider
from teachkit.explorers.picture import Click
from teachkit.explorers.sab.copying import through_training
from teachkit.explorers.sab.subject import Subject, budget_slider, subject_of
from teachkit.plots import theme
from teachkit.plots.sab.attention import Reads, attention_figure
from teachkit.sab import credit


@torch.no_grad()
def attention_of(subject: Subject, reading_step: int, **budgets: Any) -> go.Figure:
    model = credit.with_settings(subject.model, **budgets)
    reads = Reads(model(subject.x[None]).attention[0], credit.memory_steps(model, len(subject.x)))
    return attention_figure(reads, reading_step, theme.measured(f"{subject.name}, on one sequence."))


@registered
def attention_maps(model: sab.SAB | None = None, x: Tensor | None = None) -> Explorer:
    """Which memories each step reads, in any SAB. With no arguments, the shipped model as it learns to copy."""
    if model is None and x is None:
        return through_training()
    subject = subject_of(model, x)
    time = len(subject.x)

    def plot(k_top: int, k_att: int, reading_step: int) -> go.Figure:
        return attention_of(subject, reading_step, k_top=k_top or None, k_att=k_att)

    def on_click(click: Click) -> Values:
        return {"reading_step": round(click.y)} if click.trace == "attention" else {}

    controls = {
        "k_top": budget_slider("k_top", subject.model.k_top),
        "k_att": budget_slider("k_att", subject.model.k_att),
        "reading_step": slider("step that reads", range(1, time + 1), time, 412),
    }
    presets: Presets = {"One read": {"k_top": 1}, "Store every step": {"k_att": 1}}
    return Explorer(plot, controls, presets, "Click a row to choose its step.", on_click=on_click)
