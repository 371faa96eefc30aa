"""Explorers of SAB's recorded results."""

from functools import partial

import plotly.graph_objects as go

from teachkit.experiments import records
from teachkit.experiments.sab import mechanism, results
from teachkit.explorers.explorer import RECORDED, Explorer, Presets, choice, registered, slider
from teachkit.plots.sab import reproduction, tables
from teachkit.plots.sab.mechanism import swap_figure


@registered
def sab_tables() -> Explorer:
    controls = {"table": choice("table", tables.TABLES, "copying")}
    presets: Presets = {"Mental updates": {"table": "ablations"}, "Text": {"table": "language"}}
    return Explorer(lambda table: tables.table_figure(table), controls, presets, RECORDED)


@registered
def length_transfer() -> Explorer:
    record = results.load("transfer")
    methods = [(runs[0].label, method) for method, runs in results.by_method(record.values).items()]

    def plot(method: str) -> go.Figure:
        return reproduction.transfer_figure(record, None if method == "all" else [method])

    controls = {"method": choice("our models", [("all", "all"), *methods], "all")}
    return Explorer(plot, controls, {"Full attention": {"method": "full-attention"}}, RECORDED)


@registered
def failed_seeds() -> Explorer:
    record = results.load("lock-in")
    runs = {(run.method, run.recipe.seed): run for run in record.values}
    starts = [(group[0].label, method) for method, group in results.by_method(record.values).items()]
    controls = {
        "seed": slider("seed", range(10, 15), 13),
        "start": choice("start", starts, "novelty-start-sign-reversed"),
    }
    presets: Presets = {
        "The same seed, our start": {"start": "novelty-start"},
        "Our start failing": {"start": "novelty-start", "seed": 14},
    }
    return Explorer(lambda seed, start: reproduction.seed_figure(runs[start, seed]), controls, presets, RECORDED)


@registered
def every_seed() -> Explorer:
    record = results.load("floor")
    controls = {"rates": choice("rates", reproduction.RATES, "slow"), "delay": choice("delay", [100, 300], 100)}
    presets: Presets = {"Fast rates": {"rates": "fast"}, "Fast rates, delay 300": {"rates": "fast", "delay": 300}}
    return Explorer(partial(reproduction.floor_figure, record), controls, presets, RECORDED)


@registered
def memory_swap() -> Explorer:
    record = mechanism.parse(records.load(mechanism.NAME))
    parts = [("a memory", "memory"), ("one answer's read", "read"), ("hidden state h", "h"), ("cell state c", "c")]
    controls = {"part": choice("swap", parts, "memory"), "number": slider("which one", mechanism.ANSWERS, 2)}
    presets: Presets = {
        "The first memory": {"number": 1},
        "The read at answer 4": {"part": "read", "number": 4},
        "h before answer 4": {"part": "h", "number": 4},
    }
    return Explorer(partial(swap_figure, record), controls, presets, RECORDED)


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
