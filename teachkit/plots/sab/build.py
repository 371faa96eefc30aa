"""The pictures of the lesson in which the reader builds SAB."""

import torch

from teachkit import sab
from teachkit.plots import Box, Drawing, Picture, theme
from teachkit.plots.drawing import row


def pieces_picture() -> Picture:
    memory = torch.tensor([0.7, 0.2, 0.5, 1.5])
    scores = torch.tensor([0.0, 1, 3, 4])
    weights = sab.threshold_weights(scores, 2)
    s = float(weights @ memory)
    sheet = Drawing(500, 255)
    rows = {"The stored states": memory, "<b>Piece 1</b> scores them": scores, "<b>Piece 2</b> weighs them": weights}
    for y, (words, values) in zip((20, 90, 160), rows.items(), strict=True):
        sheet.text(words, (0, y), anchor="left")
        for box, value, weight in zip(row(4, 170, y, 50, 32, 10), values.tolist(), weights.tolist(), strict=True):
            is_read = weight > 0 and values is weights
            sheet.box(
                box, f"{value:.1f}", theme.METHOD if is_read else theme.PALE, ink=theme.PAPER if is_read else theme.INK
            )
            if values is not weights or is_read:
                sheet.arrow(box.bottom(), (box.x, y + 52), colour=theme.METHOD if is_read else theme.LIGHT)
    sheet.text("<b>Piece 3</b> adds them to<br>the LSTM's state, here 1", (0, 230), anchor="left")
    read = " + ".join(f"{weight:.1f} × {value:g}" for weight, value in zip(weights, memory, strict=True) if weight)
    state = sheet.box(Box(285, 230, 230, 32), f"h = 1 + {read} = <b>{1 + s:g}</b>", theme.tint(theme.METHOD, 0.15))
    new = sheet.box(Box(435, 20, 50, 32), f"{1 + s:g}", None, theme.METHOD, theme.METHOD, bold=True, dash="dash")
    sheet.arrow(state.right(), (new.x, state.y), new.bottom(), colour=theme.METHOD)
    sheet.text("<b>Piece 4</b><br>stores h,<br>and<br>repeats", (446, 125), anchor="left")
    stamp = theme.schematic("a state is one number here, the scores are made up, and k_top = 2.")
    return Picture("Four small functions make the whole of SAB", [sheet], stamp)


def one_unit_model(k_top: int, w3: float = 2) -> sab.SAB:
    """A state is one number. W2 is 0.5, and every other parameter but W3 is 1."""
    with torch.random.fork_rng(devices=[]):
        model = sab.SAB(1, 1, 1, k_top=k_top, k_att=2, k_trunc=3).double()
    for name, parameter in model.named_parameters():
        torch.nn.init.constant_(parameter, {"score_query.weight": 0.5, "score_out.weight": w3}.get(name, 1))
    return model


def one_jump() -> tuple[sab.SAB, torch.Tensor]:
    """A model and 8 inputs. Its states rise and it prefers the lowest, so it always reads the memory from step 2."""
    return one_unit_model(k_top=1, w3=-1), torch.full([1, 8, 1], -1.5, dtype=torch.float64)
