"""Explorers of SAB's recorded results."""

from functools import partial

from teachkit.experiments import records
from teachkit.experiments.sab import mechanism, results
from teachkit.explorers.explorer import Explorer, Presets, choice, registered, slider
from teachkit.plots import Picture
from teachkit.plots.sab import reproduction, sweep, tables
from teachkit.plots.sab.mechanism import swap_picture


@registered
def sab_tables() -> Explorer:
    """One of the paper's tables, beside our runs."""

    def plot(table: str) -> Picture:
        return tables.table_picture(tables.TABLES[table], results.load(tables.TABLES[table].study))

    return Explorer(plot, {"table": choice("table", tables.TABLES, "copying")})


@registered
def length_transfer() -> Explorer:
    """Accuracy at longer delays than in training."""
    record = results.load("transfer")
    methods = [(name, method) for method, (name, _) in reproduction.TRANSFERS.items()]

    def plot(method: str) -> Picture:
        return reproduction.transfer_picture(record, reproduction.HEADLINE if method == "all" else [method])

    return Explorer(plot, {"method": choice("our models", [("SAB and its rivals", "all"), *methods], "all")})


@registered
def memory_swap() -> Explorer:
    """Which answers change when one part of the state comes from another sequence."""
    record = mechanism.parse(records.load(mechanism.NAME))
    parts = [("a memory", "memory"), ("one answer's read", "read"), ("hidden state h", "h"), ("cell state c", "c")]
    controls = {"part": choice("swap", parts, "memory"), "number": slider("which one", mechanism.ANSWERS, 2)}
    presets: Presets = {
        "The read at answer 4": {"part": "read", "number": 4},
        "h before answer 4": {"part": "h", "number": 4},
    }
    return Explorer(partial(swap_picture, record), controls, presets)


@registered
def budget_sweep() -> Explorer:
    """What each budget does to learning."""
    record = results.load("sweep")
    opening = {"k_top": 5, "k_att": 2, "k_trunc": 5}
    controls = {name: slider(name, sweep.values_of(record, name), value) for name, value in opening.items()}
    return Explorer(lambda **budgets: sweep.sweep_picture(record, budgets), controls)
