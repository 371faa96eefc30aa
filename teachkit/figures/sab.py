"""The figures of the SAB deck."""

from collections.abc import Callable
from functools import partial

import plotly.graph_objects as go
import torch

from teachkit import checks, sab
from teachkit.experiments.records import Load
from teachkit.experiments.sab import results
from teachkit.figures.slide import BARE, MEASURED, REPORTED, Slide
from teachkit.plots import theme
from teachkit.plots.sab import copying, passes, reproduction, tables
from teachkit.sab import credit

TRACED_DELAY = 8  # the blanks are not read, so credit visibly jumps over them


def sab_pass(
    draw: Callable[..., go.Figure], load: Load, k_top: int = 3, k_att: int = 2, k_trunc: int = 2, output_step: int = 16
) -> go.Figure:
    """One pass of copy-100, drawn from a trace."""
    checks.at_least(1, output_step=output_step)
    x, target = sab.Copying(TRACED_DELAY).example()
    checks.between(1, x.shape[1], output_step=output_step)
    model = sab.pretrained("copy-100")
    output = int(target[0, output_step - 1])
    trace = credit.trace(model, x[0], output_step, output, k_top=k_top, k_att=k_att, k_trunc=k_trunc)
    return draw(trace, theme.measured("copy-100, by autograd."))


@torch.no_grad()
def attention_map(load: Load, delay: int = 200, k_top: int = 5) -> go.Figure:
    checks.between(1, 2000, delay=delay)
    maps = {}
    for step in sab.snapshots("copy-200"):
        model = sab.pretrained("copy-200", step)
        model.backend = "reference"
        model.k_top = k_top
        maps[step] = model(sab.Copying(delay).example().x).attention[0, -sab.Copying.SYMBOLS :]
    return copying.snapshots_figure(maps, model.k_att, theme.measured("copy-200."))


def transfer_accuracy(load: Load) -> go.Figure:
    """The paper's number comes first. Beside it is the one method of ours that follows the paper's protocol."""
    return reproduction.transfer_figure(results.parse(load("transfer")), ["fixed-delay"]).update_layout(
        showlegend=False
    )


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
        transfer_accuracy,
        "Left: Table 5. Right: teachkit's own recipe, with the mean and range of its seeds.",
        (364, 166),
        f"{REPORTED} Table 5, p. 8. {MEASURED} mean and range of seeds.",
        margin={"l": 62, "r": 20, "t": 28},
    ),
    "sab/attention-map": Slide(
        attention_map,
        "teachkit's model with a random initial scorer, trained on a curriculum, at three points of training.",
        (236, 159),
        f"{MEASURED} copy-200 (curriculum) at delay {{delay}}.",
        margin={"l": 42, "t": 20},
    ),
} | {
    f"sab/table-{name}": Slide(partial(tables.table_figure, name), f"{each.table.source}, beside teachkit's runs.")
    for name, each in tables.TABLES.items()
}
