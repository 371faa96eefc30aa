"""The ideas inside the kernels: an online softmax, masked loads, and tiles of queries."""

import torch
from torch import Tensor

from teachkit.plots import Box, Chart, Drawing, Picture, bars, theme
from teachkit.plots.answers import addresses
from teachkit.plots.drawing import row

BLOCK = 4
LOGITS = torch.tensor([[0.0, 1, 0, 1], [1, 2, 0, 1], [1, 3, 2, 1], [0, 1, 2, 0]])  # [blocks, BLOCK]
VALUES = torch.tensor([[2.0, 1, 3, 2], [4, 3, 5, 4], [7, 8, 9, 7], [5, 6, 4, 5]])
GATES = torch.tensor([0.7, 0, 0.2, 1])  # the second block is dropped with its 0.1, and the last is the own block
QUERIES = 32
BLOCKS = 32


def tape(heights: Tensor, captions: list[str], across: int) -> Drawing:
    """The blocks, `across` to a row. `heights` is [blocks so far, BLOCK], and is 0 in a block that is not read."""
    drawing = Drawing(64 + 134 * across, 250 * len(LOGITS) / across - 10)
    for block, caption in enumerate(captions):
        top = 250 * (block // across)
        if block % across == 0:
            for words, y in {"weight<br>so far": 100, "logit z": 156, "value": 184}.items():
                drawing.text(words, (0, top + y), theme.GREY, 13, "left")
        is_read = block < len(heights) and heights[block].any()
        ink = theme.INK if is_read else theme.LIGHT
        colour = theme.METHOD if is_read and block == len(heights) - 1 else theme.GREY
        frame = Box(132 + 134 * (block % across), top + 104, 128, 200)
        drawing.box(frame, fill=None, border=theme.tint(colour, 0.6))
        drawing.text(f"<b>block {block + 1}</b><br>{caption}", (frame.x, top + 224), colour, 13)
        for place, box in enumerate(row(BLOCK, frame.x - 60, top + 156, 27, 24)):
            drawing.box(box, f"{LOGITS[block, place]:g}", ink=ink)
            drawing.box(box._replace(y=top + 184), f"{VALUES[block, place]:g}", ink=ink)
            if is_read:
                height = 112 * float(heights[block, place]) / max(float(heights.max()), 0.4)
                drawing.box(Box(box.x, top + 140 - height / 2, 23, height), fill=colour, radius=0)
                drawing.text(f"{heights[block, place]:.2f}".removeprefix("0"), (box.x, top + 131 - height), colour, 12)
    return drawing


def merging(terms: Tensor, sparse: bool) -> Drawing:
    """The last block joins the earlier ones. `terms` is gate × exp(logit), [blocks so far, BLOCK]."""
    table = [["", f"sum of {'gate × ' * sparse}e<sup>z</sup>", "share", "output"]]
    for name, part in {"earlier": slice(-1), f"block {len(terms)}": slice(-1, None), "merged": slice(None)}.items():
        total = terms[part].sum()
        output = f"{(terms * VALUES[: len(terms)])[part].sum() / total:.2f}" if total else "none"
        table.append([name, f"{total:.1f}", f"{total / terms.sum():.0%}", output])
    sheet = Drawing(300, 200)
    parts = " + ".join(f"{share} × {output}" for _, _, share, output in table[1:3] if output != "none")
    sheet.text(f"{parts} ≈ {table[3][3]}", (296, 188), size=15, anchor="right")
    for line, colour in enumerate([theme.GREY, theme.GREY, theme.METHOD, theme.INK]):
        for words, x in zip(table[line], (62, 166, 230, 296), strict=True):
            sheet.text(words, (x, 40 + 38 * line), colour, 15, "right", bold=line == 3)
    sheet.line((0, 135), (300, 135), width=1)
    return sheet


def online_picture(tiles: int, sparse: bool) -> Picture:
    """After the first `tiles` blocks. `sparse` applies `GATES`."""
    gates = GATES if sparse else torch.ones(len(LOGITS))
    logits = (LOGITS + gates.log()[:, None])[:tiles]
    captions = ["done"] * (tiles - 1) + ["held now"] + ["not yet loaded"] * (len(LOGITS) - tiles)
    if sparse:
        captions = [f"gate {gate:.2g}" if gate else "dropped" for gate in gates]
    terms = logits.exp()
    weights = terms / terms.sum()
    output = (weights * VALUES[:tiles]).sum()
    gate = float(gates[tiles - 1])
    gated = f", with its gate of {gate:.2g}," if 0 < gate < 1 else ""
    title = f"Attention, one block at a time: block {tiles}{gated} gets {weights[-1].sum():.0%} of the weight so far"
    wide, narrow = ([tape(weights, captions, across), merging(terms, sparse)] for across in (4, 2))
    subtitle = f"Each block's output is a weighted mean of its own values. Merged, they give {output:.2f}."
    return Picture(title, wide, theme.schematic("one query and 16 tokens. Sums are rounded."), subtitle, narrow)


def loads_picture(program: int, dim: int) -> Picture:
    """One program of a kernel over 10 tokens: of `double_kernel` at a `dim` of 1, or else of the one for logits."""
    time = 10
    token = range(program * BLOCK, (program + 1) * BLOCK)
    tile = set(range(token.start * dim, token.stop * dim))
    real = {offset for offset in tile if offset < time * dim}
    masked = tile - real
    if dim == 1:
        loads = addresses("It loads from these addresses", {"x": (1, time)}, {"x": real}, {"x": masked}, cell=34)
        stores = addresses("It stores to these addresses", {"out": (1, time)}, {"out": real}, {"out": masked}, cell=34)
    else:
        sizes = {"q": (1, dim), "k": (time, dim)}
        loads = addresses("A key starts at token × DIM", sizes, {"q": set(range(dim)), "k": real}, {"k": masked})
        for each in token:
            loads.text(f"token {each}", (220, 32 + 21 * each), theme.METHOD if each < time else theme.GREY, 13, "right")
        stores = addresses("It stores 4 logits, with −∞ for no token", {"out": (3, BLOCK)}, {"out": set(token)})
    title = f"Program {program} {'looks after' if dim == 1 else 'loads the keys of'} tokens {token[0]} to {token[-1]}"
    title += f". Its mask skips {time} and {time + 1}, which do not exist" if masked else ""
    exists = [each < time for each in token]
    values = f"A program is one copy of a kernel. Here token = {list(token)}, and exists = {exists}."
    stamp = theme.schematic(f"time = {time} and BLOCK = {BLOCK}. A cell's number is its offset in its tensor.")
    return Picture(title, [loads, stores], stamp, values)


def tiles_picture(tile: int, top_k: int, agreement: float) -> Picture:
    """A query's scores mix shared scores with its own. The work is counted in pairs of a query and a block."""
    noise = torch.randn(128 * QUERIES + 1, BLOCKS, generator=torch.Generator().manual_seed(0))
    scores = agreement * noise[0] + (1 - agreement) * noise[1:]  # [queries, blocks]
    chosen = (scores >= scores.topk(top_k).values[:, -1:]).float()
    computed = chosen.view(-1, tile, BLOCKS).amax(1).repeat_interleave(tile, 0)
    wasted = theme.tint(theme.DENSE, 0.4)
    colours = [[0, theme.PALE], [0.5, wasted], [1, theme.METHOD]]
    cells = {"type": "heatmap", "z": (computed + chosen)[:QUERIES].tolist(), "zmin": 0, "zmax": 2, "xgap": 1, "ygap": 1}
    cells |= {"colorscale": colours, "showscale": False, "hoverinfo": "skip"}
    key = {"chosen": theme.METHOD, "computed and thrown away": wasted, "skipped": theme.PALE}
    queries = theme.axis(f"queries, in tiles of {tile}", range=[QUERIES - 0.5, -0.5], **theme.BARE)
    grid = Chart("", [cells], theme.axis("block of keys", **theme.BARE), queries, key=key, height=224, width=1.3)
    for first in range(tile, QUERIES if tile > 1 else 0, tile):
        grid.rule(y=first - 0.5, colour=theme.INK)
    work = {"dense": 1.0, "the tiles": float(computed.mean()), "the chosen blocks": float(chosen.mean())}
    shades = dict(zip(work, (theme.DENSE, wasted, theme.METHOD), strict=True))
    return Picture(
        f"A query chooses {top_k / BLOCKS:.1%} of the blocks, and its tile computes {computed.mean():.1%}",
        [grid, bars("Work, as a share of dense", work, shades, theme.HIDDEN, ".1%", width=0.8)],
        theme.schematic(f"random scores with agreement {agreement:g}, and top_k {top_k}, for 4,096 queries."),
        f"A tile is {theme.count(tile, 'query', 'queries')}. If any of them chose a block, all must compute it.",
    )
