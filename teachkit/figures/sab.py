"""The figures of the SAB deck."""

from collections.abc import Callable
from functools import partial

import plotly.graph_objects as go
import torch

from teachkit import checks, sab
from teachkit.experiments.records import Load
from teachkit.figures.slide import BARE, MEASURED, REPORTED, Slide
from teachkit.plots import theme
from teachkit.plots.sab import copying, passes, reproduction, tables
from teachkit.sab import credit


def sab_pass(
    draw: Callable[..., go.Figure], load: Load, k_top: int = 3, k_att: int = 2, k_trunc: int = 2, output_step: int = 14
) -> go.Figure:
    checks.at_least(1, output_step=output_step)
    x, target = sab.Copying(delay=1).example()
    checks.between(1, x.shape[1], output_step=output_step)
    output = (sab.pretrained("copy-100"), x[0], output_step, int(target[0, output_step - 1]))
    return draw(
        credit.trace(*output, k_top=k_top, k_att=k_att, k_trunc=k_trunc), theme.measured("copy-100, by autograd.")
    )


@torch.no_grad()
def attention_map(load: Load, delay: int = 200, k_top: int = 5) -> go.Figure:
    checks.between(1, 2000, delay=delay)
    maps = {}
    for step in sab.snapshots("copy-200"):
        model = sab.pretrained("copy-200", step)
        model.backend, model.k_top = "reference", k_top
        maps[step] = model(sab.Copying(delay).example().x).attention[0, -sab.Copying.SYMBOLS :]
    return copying.snapshots_figure(maps, model.k_att, theme.measured("copy-200."))


TRACE = f"{MEASURED} a trace of copy-100 at k_top {{k_top}}, k_att {{k_att}}, k_trunc {{k_trunc}}."

SLIDES = {
    "sab/fig-01-forward": Slide(
        partial(sab_pass, passes.forward_figure),
        "Redrawn after Fig. 1, from a trace of a trained model.",
        (372, 164),
        TRACE,
        margin=BARE,
        suffix="png",
    ),
    "sab/fig-02-backward": Slide(
        partial(sab_pass, passes.backward_figure),
        "Redrawn after Fig. 2; the blue paths are autograd's.",
        (376, 164),
        TRACE,
        margin=BARE,
        suffix="png",
    ),
    "sab/transfer-accuracy": Slide(
        lambda load: reproduction.transfer_figure(load("transfer")),
        "The diamond is Table 5's 41%. The lines are teachkit's runs, with their range over seeds.",
        (364, 166),
        f"{MEASURED} 64 units; mean and range of seeds. {REPORTED} Table 5, p. 8.",
        margin={"l": 62, "r": 42, "t": 28},
    ),
    "sab/attention-map": Slide(
        attention_map,
        "teachkit's model with a random initial scorer, trained on a curriculum, at three points of training.",
        (236, 159),
        f"{MEASURED} copy-200 (curriculum) at delay {{delay}}.",
        margin={"l": 42, "t": 20},
    ),
} | {
    f"sab/table-{name}": Slide(
        partial(tables.table_figure, name), f"{table.source}, beside teachkit's runs." if ours else table.source
    )
    for name, (table, ours, _) in tables.TABLES.items()
}
