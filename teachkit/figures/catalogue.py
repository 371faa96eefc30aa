"""Every slide figure by name: the ways to draw it, what they are drawn from, and what it stands in for."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from teachkit.experiments.bench import rows
from teachkit.experiments.sab import results as sab_results
from teachkit.experiments.sas import results as sas_results
from teachkit.figures import data
from teachkit.plots import Picture
from teachkit.plots.sab import tables as sab_tables
from teachkit.plots.sas import tables as sas_tables
from teachkit.plots.sas.results import budget_picture, recall_picture
from teachkit.plots.slides import decode, passes, sab, sas, scenes, schematics

SOURCES = {
    "paper": "the paper's numbers",
    "ours": "our measurement",
    "schematic": "a schematic",
    "both": "the paper's numbers beside ours",
}
WHOLE_SLIDE = (408, 174)  # points, between a 16:9 Beamer frame's title and its credit
SCENE = (408, 204)  # which has its stamp in place of a credit


@dataclass(frozen=True)
class Slide:
    """`views` has a plot function for each source. Those of our numbers first take what `read` makes of the data.

    The functions' other parameters are `room`, the figure's size in pixels, and its settings.
    """

    views: Mapping[str, Callable[..., Picture]]
    slot: tuple[int, int] | None = None  # in points. Without one, the figure keeps its title and its size
    data: str = ""  # the shipped record or model that our measurement is drawn from
    read: Callable[..., Any] = sas_results.parse
    suffix: str = "pdf"  # of its file, where nothing else decides
    numbers: str = ""  # where the paper's numbers stand, if not in the figure that this one replaces
    their_words: tuple[str, ...] = ()  # phrases that are true only of the authors' figure

    @property
    def sources(self) -> list[str]:
        has_both = "paper" in self.views and "ours" in self.views
        return [source for source in SOURCES if source in self.views or (source == "both" and has_both)]

    @property
    def defaults(self) -> dict[str, Any]:
        """The settings, with their default values."""
        functions = [self.read, *self.views.values()]
        parameters = [each for function in functions for each in inspect.signature(function).parameters.values()]
        return {each.name: each.default for each in parameters if each.default is not each.empty}

    @property
    def kind(self) -> str:
        """The kind of run that can stand in for ours, if any can."""
        return self.data and data.kind_of(self.data)


def sab_table(comparison: sab_tables.Comparison) -> Slide:
    views = {
        "paper": partial(sab_tables.reported_table, comparison),
        "ours": partial(sab_tables.measured_table, comparison),
        "both": partial(sab_tables.table_picture, comparison),
    }
    return Slide(views, data=comparison.study, read=sab_results.parse)


def speed_up(by: str) -> Slide:
    views = {"paper": partial(decode.reported_speed_up, by), "ours": partial(decode.measured_speed_up, by)}
    return Slide(views, (196, 114), "h200-bench-generate", lambda record: rows.parse(record, rows.SpeedRow))


SLIDES = {
    "sab/fig-01-forward": Slide({"ours": passes.forward_picture}, (376, 150), "copy-100", data.traced, "png"),
    "sab/fig-02-backward": Slide({"ours": passes.backward_picture}, (376, 150), "copy-100", data.traced, "png"),
    "sab/transfer-accuracy": Slide(
        {"paper": sab.reported_transfer, "ours": sab.measured_transfer, "both": sab.measured_transfer},
        (364, 150),
        "transfer",
        sab_results.parse,
        their_words=("OOM is not a zero-accuracy point",),
    ),
    "sab/attention-map": Slide(
        {"ours": sab.snapshots_picture},
        (236, 159),
        "copy-200",
        data.snapshots,
        their_words=("within the first training epoch",),
    ),
    "sab/scene-digits": Slide({"ours": scenes.digits_picture}, SCENE),
    **{f"sab/table-{name}": sab_table(each) for name, each in sab_tables.TABLES.items()},
    "sas/fig1-method": Slide({"schematic": schematics.method_picture}, (396, 150)),
    "sas/fig5a-mass": Slide(
        {"ours": sas.mass_picture, "schematic": schematics.coverage_picture},
        (396, 128),
        "sas-at-scale",
        their_words=("Coverage weights", "Across early, middle and late layers", "NTP = SAS"),
    ),
    "sas/fig5b-recall": Slide(
        {"ours": recall_picture, "schematic": schematics.union_picture}, (396, 104), "sas-at-scale"
    ),
    "sas/fig6-generation": Slide(
        {"paper": sas.reported_generation, "ours": sas.measured_generation}, (392, 130), "smollm2-135m"
    ),
    "sas/fig7a-latency": speed_up("context"),
    "sas/fig7b-budget": speed_up("batch"),
    "sas/fig7c-breakdown": Slide(
        {"paper": decode.reported_stages, "ours": decode.measured_stages},
        (200, 150),
        "h200-bench-decode",
        lambda record: rows.parse(record, rows.DecodeRow),
    ),
    "sas/fig8a-loss": Slide(
        {"paper": sas.reported_ranking, "ours": sas.measured_ranking},
        (376, 120),
        "sas-ablations",
        numbers="the ablation table",
        their_words=("can lower loss by approaching ungated attention",),
    ),
    "sas/fig8b-grad": Slide(
        {"ours": sas.gradients_picture, "schematic": schematics.gradient_picture},
        (376, 136),
        "sas-ablations",
        their_words=("Panel III",),
    ),
    "sas/scene-story": Slide({"ours": scenes.story_picture}, SCENE),
    "sas/scene-gate": Slide({"schematic": scenes.gate_picture}, SCENE),
    "sas/loss-against-budget": Slide({"ours": budget_picture}, data="sas-at-scale"),
    **{f"sas/table-{name}": Slide({"paper": partial(sas_tables.table_picture, name)}) for name in sas_tables.TABLES},
    "sas/table-ablations": Slide(
        {
            "paper": sas_tables.reported_ablations,
            "ours": sas_tables.measured_ablations,
            "both": lambda record: sas_tables.reported_ablations().beside(sas_tables.measured_ablations(record)),
        },
        data="sas-ablations",
    ),
}


def listing() -> str:
    """A line for each slide figure, and for each explorer."""
    from teachkit.explorers import EXPLORERS

    lines = [f"{'figure':25}{'--source':19}{'--run':29}--set"]
    for name, slide in SLIDES.items():
        settings = " ".join(f"{setting}={value}" for setting, value in slide.defaults.items())
        lines.append(f"{name:25}{', '.join(slide.sources):19}{slide.kind:29}{settings}".rstrip())
    return "\n".join([*lines, *(f"explorer/{name}" for name in EXPLORERS)])


def expand(name: str) -> list[str]:
    """The slide figures that a name stands for. It is that of a figure or a paper, or "all"."""
    found = [each for each in SLIDES if name in ("all", each, *each.split("/"))]
    if not found:
        raise ValueError(f"there is no slide figure {name!r}: `teachkit figures` lists them")
    return found
