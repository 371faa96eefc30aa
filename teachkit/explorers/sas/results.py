"""Explorers of SAS's recorded results."""

from teachkit.experiments.sas import results, why
from teachkit.explorers.explorer import Explorer, Presets, Values, choice, registered
from teachkit.plots import Picture
from teachkit.plots.sas import results as plots
from teachkit.plots.sas import tables
from teachkit.plots.sas import why as why_plots
from teachkit.plots.slides.sas import measured_ranking

CONTROLS_OF_VIEW = {"loss": ("length", "trained_at"), "mass covered": ("top_k",), "union recall": ()}


@registered
def selector_results() -> Explorer:
    """SAS against distillation and the baselines."""
    record = results.load("sas-at-scale")

    def plot(view: str, length: int, trained_at: int, top_k: int) -> Picture:
        if view == "loss":
            return plots.budget_picture(record, length, trained_at)
        return plots.mass_picture(record, top_k) if view == "mass covered" else plots.recall_picture(record)

    def unused(values: Values) -> list[str]:
        return [name for name in ("length", "trained_at", "top_k") if name not in CONTROLS_OF_VIEW[values["view"]]]

    controls = {
        "view": choice("view", CONTROLS_OF_VIEW, "loss"),
        "length": choice("test length", plots.PAIRS, 1024),
        "trained_at": choice("training length", plots.PAIRS, 1024),
        "top_k": choice("top_k", plots.coverage_top_ks(record), 3),
    }
    presets: Presets = {"Four times longer": {"length": 4096}, "Trained at 4,096": {"length": 4096, "trained_at": 4096}}
    return Explorer(plot, controls, presets, unused=unused)


@registered
def why_sas_wins() -> Explorer:
    """Where SAS's lead comes from, and what distillation gains if it may not read the sinks."""
    return Explorer(lambda: why_plots.gains_picture(why.recorded()), {})


@registered
def needles() -> Explorer:
    """How many hidden numbers the shipped selectors find, with and without a few dense layers."""
    return Explorer(lambda: why_plots.needles_picture(results.load("dense-layers")), {})


@registered
def ablation_runs() -> Explorer:
    """Sigmoid gates and raw scores beside softmax gates on SmolLM2-135M, in training and in use."""
    return Explorer(lambda: measured_ranking(results.load("sas-ablations")), {})


@registered
def sas_tables() -> Explorer:
    """The paper's tables, as charts."""

    def plot(table: str) -> Picture:
        if table == "our ablations":
            return tables.measured_ablations(results.load("sas-ablations"))
        return tables.table_picture(table)

    return Explorer(plot, {"table": choice("table", [*tables.TABLES, "our ablations"], "ablations")})
