"""Explorers of SAS's recorded results."""

from typing import Any

import plotly.graph_objects as go

from teachkit.experiments.sas import methods, runs, studies
from teachkit.explorers.explorer import RECORDED, Explorer, Presets, choice, registered, slider
from teachkit.plots.sas import ablations, budget, selectors, tables

CONTROLS_OF_VIEW = {
    "loss": ("top_k", "length", "trained_at"),
    "mass covered": ("top_k",),
    "union recall": (),
    "generation": (),
}


@registered
def selector_results() -> Explorer:
    """SAS against distillation and the baselines."""
    at_scale = runs.load("sas-at-scale")
    shipped = runs.load("smollm2-135m")

    def plot(view: str, length: int, trained_at: int, top_k: int) -> go.Figure:
        if view == "loss":
            return budget.budget_figure(at_scale, length, trained_at, top_k)
        if view == "mass covered":
            return selectors.mass_figure(at_scale, top_k)
        if view == "union recall":
            return selectors.recall_figure(at_scale)
        return selectors.generation_figure(shipped)

    def unused(values: dict[str, Any]) -> list[str]:
        return [name for name in CONTROLS_OF_VIEW["loss"] if name not in CONTROLS_OF_VIEW[values["view"]]]

    controls = {
        "view": choice("view", CONTROLS_OF_VIEW, "loss"),
        "length": choice("test length", budget.PAIRS, 1024),
        "trained_at": choice("training length", budget.PAIRS, 1024),
        "top_k": choice("top_k", selectors.coverage_top_ks(at_scale), 3),
    }
    presets: Presets = {
        "Four times longer": {"length": 4096},
        "Trained at 4,096": {"length": 4096, "trained_at": 4096},
        "Paper's Fig. 5(a)": {"view": "mass covered", "top_k": 7},
        "Paper's Fig. 5(b)": {"view": "union recall"},
    }
    return Explorer(plot, controls, presets, RECORDED, unused=unused)


@registered
def needles() -> Explorer:
    """How many hidden numbers the shipped gates find, by the length of the text."""
    record = runs.load("smollm2-135m")
    top_ks = sorted({trial.top_k for trial in runs.trials_of(record, "needles") if trial.text == "prose"})
    controls = {"top_k": slider("top_k", top_ks, top_ks[0])}
    presets: Presets = {"The default budget": {"top_k": studies.SHIPPED_TOP_K}}
    return Explorer(lambda top_k: selectors.needles_figure(record, top_k), controls, presets, RECORDED)


@registered
def ablation_runs() -> Explorer:
    """The training of each variant in the paper's Table 1, on SmolLM2-135M."""
    record = runs.load("sas-ablations")
    keys = {run.label: method for method, run in ablations.trained_runs(record).items()}
    controls = {"variant": choice("variant", keys, methods.LABELS[methods.RAW])}
    presets: Presets = {
        "SAS": {"variant": methods.LABELS[methods.SPARSE_SCOPE]},
        "Largest gradients": {"variant": ablations.largest_gradients(record).label},
    }
    return Explorer(lambda variant: ablations.training_figure(record, keys[variant]), controls, presets, RECORDED)


@registered
def sas_tables() -> Explorer:
    """The paper's tables, as charts."""
    controls = {"table": choice("table", tables.TABLES, "ablations")}
    presets: Presets = {"The headline": {"table": "gpqa"}, "The limit": {"table": "ruler"}}
    return Explorer(lambda table: tables.table_figure(table), controls, presets, RECORDED)
