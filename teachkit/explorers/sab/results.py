"""Explorers of SAB's recorded results."""

from teachkit.experiments import records
from teachkit.explorers.explorer import RECORDED, Explorer, Presets, choice, registered, slider
from teachkit.plots.sab import reproduction, tables


def table_explorer(presets: Presets) -> Explorer:
    names = list(tables.TABLES)
    controls = {"table": choice("table", names, names[0])}
    return Explorer(lambda table: tables.table_figure(table), controls, presets, RECORDED)


@registered
def sab_tables() -> Explorer:
    return table_explorer({"Mental updates": {"table": "ablations"}, "Where SAB loses": {"table": "language"}})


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
