"""The ideas inside the kernels: an online softmax, masked loads, tiles of queries, and bisection in place of a sort."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from teachkit.plots import Box, Chart, Drawing, Picture, bars, theme
from teachkit.plots.answers import addresses
from teachkit.plots.drawing import row

BLOCK = 4
LOGITS = torch.tensor([[0.0, 1, 0, 1], [1, 2, 0, 1], [1, 3, 2, 1], [0, 1, 2, 0]])  # [tiles, BLOCK]
VALUES = torch.tensor([[2.0, 1, 3, 2], [4, 3, 5, 4], [7, 8, 9, 7], [5, 6, 4, 5]])
QUERIES = 32
BLOCKS = 32
SCORE_LIMIT = 64  # the scores of the bisection are whole numbers below this


class Sums(NamedTuple):
    """All that an online softmax carries from one tile to the next."""

    peak: float = -math.inf
    total: float = 0
    mixed: float = 0

    def after(self, logits: Tensor, values: Tensor) -> "Sums":
        peak = max(self.peak, float(logits.max()))
        shrink = math.exp(self.peak - peak)
        terms = (logits - peak).exp()
        return Sums(peak, self.total * shrink + float(terms.sum()), self.mixed * shrink + float(terms @ values))


def tiles_of_tokens(logits: Tensor, bars_by_token: Tensor, captions: list[str], held: list[int], name: str) -> Drawing:
    """`bars_by_token` is [tiles so far, BLOCK]. A tile whose logits are minus infinity is not read."""
    tape = Drawing(600, 240)
    for words, y in {name: 100, "logit": 156, "value": 184}.items():
        tape.text(words, (0, y), theme.GREY, 13, "left")
    for tile, caption in enumerate(captions):
        is_read = tile < len(bars_by_token) and logits[tile, 0].isfinite()
        ink = theme.INK if is_read else theme.LIGHT
        colour = theme.METHOD if is_read and tile in held else theme.GREY
        frame = tape.box(Box(132 + 134 * tile, 104, 128, 200), fill=None, border=theme.tint(colour, 0.6))
        tape.text(f"<b>tile {tile + 1}</b><br>{caption}", (frame.x, 224), colour, 13)
        for place, box in enumerate(row(BLOCK, frame.x - 60, 156, 27, 24)):
            tape.box(box, f"{(logits if is_read else LOGITS)[tile, place]:g}", ink=ink)
            tape.box(box._replace(y=184), f"{VALUES[tile, place]:g}", ink=ink)
            if is_read:
                amount = float(bars_by_token[tile, place])
                height = 112 * amount / max(float(bars_by_token.max()), 0.4)
                tape.box(Box(box.x, 140 - height / 2, 23, height), fill=colour, radius=0)
                tape.text(f"{amount:.2f}".removeprefix("0"), (box.x, 131 - height), colour, 12)
    return tape


def arithmetic(old: Sums, new: Sums) -> Drawing:
    sheet = Drawing(300, 180)
    shrink = math.exp(old.peak - new.peak)
    sheet.text(f"<b>shrink</b> = exp({old.peak:g} − {new.peak:g}) = {shrink:.2f}", (10, 30), anchor="left")
    for y, name, before, now in [(66, "total", old.total, new.total), (102, "mixed", old.mixed, new.mixed)]:
        added = theme.coloured(f"{now - before * shrink:.2f}", theme.METHOD)
        sheet.text(f"<b>{name}</b> = {before:.2f} × {shrink:.2f} + {added} = {now:.2f}", (10, y), anchor="left")
    sheet.text(f"<b>output</b> = mixed / total = {new.mixed / new.total:.2f}", (10, 156), anchor="left")
    return sheet


def online_picture(tiles: int, log_gate: float, sums: bool, sparse: bool) -> Picture:
    """After the first `tiles` tiles. `sums` shows the arithmetic, and `sparse` drops a tile."""
    log_gates = torch.tensor([0, -math.inf if sparse else 0, log_gate, 0])
    logits = LOGITS + log_gates[:, None]
    old = new = Sums()
    for tile in range(tiles):
        old, new = new, new.after(logits[tile], VALUES[tile])
    terms = (logits[:tiles] - new.peak).exp()
    stamp = theme.schematic("one query and 16 tokens. Each value is one number.")
    held = [tiles - 1]
    captions = ["finished with"] * (tiles - 1) + ["held now"] + ["not yet loaded"] * (len(logits) - tiles)
    if sparse:
        held = list(range(tiles))
        captions = [f"log-gate {each:g} added" if each.isfinite() else "never loaded" for each in log_gates]
    if sums:
        title = f"Tile {tiles} leaves the peak at {new.peak:g}, so it simply adds to the sums"
        if new.peak > old.peak:
            title = f"Tile {tiles} raises the peak to {new.peak:g}, so the old sums must shrink"
        tape = tiles_of_tokens(logits, terms, captions, held, "exp(logit<br>− peak)")
        return Picture(title, [tape, arithmetic(old, new)], stamp)

    output = new.mixed / new.total
    whole = float(logits.flatten().softmax(0) @ VALUES.flatten())
    outputs = Drawing(300, 180)
    for y, words, number in [(60, "one tile at a time", output), (150, "all at once", whole)]:
        outputs.text(f"output, {words}", (150, y - 30), theme.GREY)
        outputs.text(f"{number:.2f}", (150, y), size=32, bold=True)
    title = f"After {tiles} of the 4 tiles, the output is {output:.2f}, and all the tokens at once give {whole:.2f}"
    if sparse:
        title = f"With a log-gate of {log_gate:g}, tile 3 gets {terms[2:3].sum() / new.total:.0%} of the attention"
    return Picture(
        title, [tiles_of_tokens(logits, terms / new.total, captions, held, "weight<br>so far"), outputs], stamp
    )


def loads_picture(program: int, dim: int) -> Picture:
    """One program of a kernel over 10 tokens: of `double_kernel` at a `dim` of 1, or else of the one for logits."""
    time = 10
    token = range(program * BLOCK, (program + 1) * BLOCK)
    tile = set(range(token.start * dim, token.stop * dim))
    real = {offset for offset in tile if offset < time * dim}
    if dim == 1:
        loads = addresses("It loads from x + token", {"x": (1, time)}, {"x": real}, {"x": tile - real}, cell=34)
        stores = addresses("It stores to out + token", {"out": (1, time)}, {"out": real}, {"out": tile - real}, cell=34)
    else:
        sizes = {"q": (1, dim), "k": (time, dim)}
        loads = addresses("It loads all of q, and a row of k for each token", sizes, {"q": set(range(dim)), "k": real},
                          {"k": tile - real})  # fmt: skip
        for each in token:
            loads.text(f"token {each}", (220, 32 + 21 * each), theme.METHOD if each < time else theme.GREY, 13, "right")
        stores = addresses("It stores one logit for each token", {"out": (3, BLOCK)}, {"out": set(token)})
    title = f"Program {program} looks after tokens {token[0]} to {token[-1]}"
    title += f", and its mask leaves out {time} and {time + 1}" if tile - real else ""
    values = f"token = {list(token)}, and exists = {[each < time for each in token]}."
    stamp = theme.schematic(
        f"time = {time} and BLOCK = {BLOCK}. A cell's number is its address, counted from its tensor's start."
    )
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
        f"A query chooses {top_k / BLOCKS:.1%} of the blocks, and its tile computes {computed.mean():.0%} of them",
        [grid, bars("Work, as a share of dense", work, shades, theme.HIDDEN, ".1%", width=0.8)],
        theme.schematic(
            f"random scores, of which the agreement is the shared part. {QUERIES} queries of 4,096 are drawn."
        ),
        f"top_k = {top_k}, a tile has {theme.count(tile, 'query', 'queries')}, and their agreement is {agreement:g}.",
    )


def bisection_picture(round_number: int, top_k: int, draw: int) -> Picture:
    """Top-K without a sort: guess a cut-off, count the scores that reach it, halve the range. `draw` is a seed."""
    scores = torch.randint(SCORE_LIMIT, [16], generator=torch.Generator().manual_seed(draw)).tolist()
    low, high = 0, SCORE_LIMIT  # the cut-off is at least `low`, and below `high`
    for number in range(1, round_number + 1):
        guess = (low + high) // 2
        reached = sum(score >= guess for score in scores)
        title = f"Round {number}: {theme.count(reached, 'score reaches', 'scores reach')} the guess of {guess}. "
        if reached == top_k:
            break
        low, high = (guess, high) if reached > top_k else (low, guess)
    if reached == top_k:
        title += "That is top_k, so the search is over"
    elif high - low == 1:
        title += f"Scores tie at {low}, and the earlier blocks win"
    else:
        title += f"We want {top_k}, so guess {'higher' if reached > top_k else 'lower'}"
    colours = {str(block): theme.METHOD if score >= guess else theme.LIGHT for block, score in enumerate(scores)}
    heights = theme.axis("score", range=[0, SCORE_LIMIT + 8], showgrid=False)
    chart = bars("", dict(zip(colours, scores, strict=True)), colours, heights, upright=True, height=170)
    chart.x |= theme.axis("block", range=[-0.5, 16.7])
    chart.rule(y=guess, colour=theme.INK)
    return Picture(title, [chart], theme.schematic(f"random whole numbers below {SCORE_LIMIT}, and top_k = {top_k}."))
