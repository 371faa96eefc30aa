"""Explorers of recorded results: the papers' tables, SAB's reproduction, and SAS's trained selectors."""

import plotly.graph_objects as go

from teachkit.experiments import records
from teachkit.experiments.studies_sas import VARIANTS
from teachkit.explorers.explorer import RECORDED, Explorer, Presets, choice, registered, slider
from teachkit.plots import reproduction, selectors, tables


def table_explorer(paper: str, presets: Presets) -> Explorer:
    names = [name.removeprefix(f"{paper}/") for name in tables.TABLES if name.startswith(paper)]
    controls = {"table": choice("table", names, names[0])}
    return Explorer(lambda table: tables.table_figure(f"{paper}/{table}"), controls, presets, RECORDED)


@registered
def sab_tables() -> Explorer:
    return table_explorer("sab", {"Mental updates": {"table": "ablations"}, "Where SAB loses": {"table": "language"}})


@registered
def sas_tables() -> Explorer:
    return table_explorer("sas", {"The headline": {"table": "gpqa"}, "The limit": {"table": "ruler"}})


@registered
def length_transfer() -> Explorer:
    record = records.load("transfer")
    seeds = sorted({run["recipe"]["seed"] for run in record["values"]})
    controls = {"seed": slider("seed", [("all", 0), *((str(seed), seed) for seed in seeds)], 0)}
    presets: Presets = {"A seed that never learned": {"seed": seeds[-1]}}
    return Explorer(lambda seed: reproduction.transfer_figure(record, seed or None), controls, presets, RECORDED)


@registered
def failed_seeds() -> Explorer:
    runs = {(run["label"], run["recipe"]["seed"]): run for run in records.load("lock-in")["values"]}
    starts = dict.fromkeys(label for label, _ in runs)
    controls = {
        "seed": slider("seed", range(10, 15), 13),
        "start": choice("start", starts, "novelty start, sign reversed"),
    }
    presets: Presets = {
        "The same seed, our start": {"start": "novelty start"},
        "Ours failing": {"start": "novelty start", "seed": 14},
    }
    return Explorer(lambda seed, start: reproduction.seed_figure(runs[start, seed]), controls, presets, RECORDED)


@registered
def released_code() -> Explorer:
    controls = {
        "angle": slider("query (degrees)", range(0, 360, 15), 120, width=420),
        "k_top": slider("k_top", range(1, 8), 3),
    }
    return Explorer(reproduction.query_figure, controls, {"Paper's k_top": {"k_top": 5}, "k_top = 1": {"k_top": 1}})


@registered
def memory_cost() -> Explorer:
    controls = {"k_top": slider("k_top", range(1, 21), 5), "k_att": slider("k_att", [1, 2, 5, 10, 20], 2)}
    return Explorer(reproduction.cost_figure, controls, {"Paper's language model": {"k_top": 10, "k_att": 20}})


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
