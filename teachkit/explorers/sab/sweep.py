"""The explorer of recorded runs with other budgets."""

from teachkit.experiments import records
from teachkit.explorers.explorer import RECORDED, Explorer, registered, slider
from teachkit.plots.sab.sweep import sweep_figure


@registered
def budget_sweep() -> Explorer:
    record = records.load("sweep")
    controls = {
        name: slider(name, sorted({run["recipe"][name] for run in record["values"]}), value)
        for name, value in {"k_top": 5, "k_att": 2, "k_trunc": 5}.items()
    }
    presets = {"Smallest budget": {"k_top": 1, "k_trunc": 1}}
    return Explorer(lambda **budgets: sweep_figure(record, **budgets), controls, presets, RECORDED)
