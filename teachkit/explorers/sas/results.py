"""Explorers of SAS's recorded results."""

import plotly.graph_objects as go

from teachkit.experiments import records
from teachkit.experiments.sas.studies import VARIANTS
from teachkit.explorers.explorer import RECORDED, Explorer, Presets, choice, registered, slider
from teachkit.plots.sas import selectors, tables


def table_explorer(presets: Presets) -> Explorer:
    names = list(tables.TABLES)
    controls = {"table": choice("table", names, names[0])}
    return Explorer(lambda table: tables.table_figure(table), controls, presets, RECORDED)


@registered
def sas_tables() -> Explorer:
    return table_explorer({"The headline": {"table": "gpqa"}, "The limit": {"table": "ruler"}})


@registered
def ablation_runs() -> Explorer:
    record = records.load("sas-ablations")
    runs = {run["label"]: run for run in record["values"]}

    def plot(variant: str) -> go.Figure:
        shown = [runs[label] for label in dict.fromkeys([selectors.SOFTMAX, variant])]
        return selectors.training_figure(shown, record["settings"]["steps"], selectors.setting(record))

    controls = {"variant": choice("variant", VARIANTS, "raw logits")}
    presets: Presets = {"SAS": {"variant": "sparse scope (SAS)"}, "Largest gradients": {"variant": "straight-through"}}
    return Explorer(plot, controls, presets, RECORDED)


@registered
def selector_results() -> Explorer:
    record = records.load("smollm2-135m")
    views = {
        "loss": lambda top_k: selectors.budget_figure(record, top_k),
        "mass covered": lambda top_k: selectors.mass_figure(record, top_k),
        "union recall": lambda _: selectors.recall_figure(record),
        "generation": lambda _: selectors.generation_figure(record),
    }
    controls = {"top_k": slider("top_k", selectors.BUDGETS, 7), "view": choice("view", views, "loss")}
    presets: Presets = {"Paper's Fig. 5(a)": {"view": "mass covered"}, "Paper's Fig. 5(b)": {"view": "union recall"}}
    return Explorer(lambda top_k, view: views[view](top_k), controls, presets, RECORDED)


@registered
def needles() -> Explorer:
    record, controls = records.load("smollm2-135m"), {"length": slider("tokens", [256, 512, 1024], 1024)}
    return Explorer(
        lambda length: selectors.needles_figure(record, length), controls, {"Short": {"length": 256}}, RECORDED
    )
