"""A text as running text, shaded by what a model reads of it. The text may be a reader's, so it stays text."""

from textwrap import shorten

import numpy as np

from teachkit.experiments.sas.example import GROUP, SINK_LAYERS, Example
from teachkit.plots import Box, Drawing, Picture, theme
from teachkit.plots.drawing import flow
from teachkit.plots.text import width_of

NAMES = {"distillation": "distillation", "sas": "SAS", "yours": "your selector"}
LAYER_SETS = {
    "layers 3 to 10": slice(SINK_LAYERS.start, SINK_LAYERS.stop),
    "layer 20": slice(20, 21),
    "all the layers": slice(None),
}
FULL_PAGE = 1000  # characters that fit at full size
LONGEST_WORD = 16  # characters


def word(piece: str) -> str:
    """One token, for a title."""
    shown = piece.strip() or ("↵" if "\n" in piece else "␣")
    return theme.plain(shown if len(shown) <= LONGEST_WORD else f"{shown[: LONGEST_WORD - 1]}…")


def lead_up(example: Example, token: int) -> str:
    """The last few words, up to the query's."""
    text = " ".join("".join(example.pieces[max(0, token - 3) : token + 1]).split())
    return theme.plain(f"…{text[-26:]}")


class Page:
    """The text on a drawing. A longer text is set smaller, so that all of it stays on screen."""

    def __init__(self, example: Example, width: int, top: int, size: float, heading: str = "") -> None:
        self.pieces = example.pieces
        self.size = size * min(1, (FULL_PAGE / len("".join(self.pieces))) ** 0.5)
        self.boxes = flow(self.pieces, left=0, top=top, width=width, size=self.size, line_height=1.42 * self.size)
        self.drawing = Drawing(width, self.boxes[-1].bottom()[1] + 2, heading)

    def around(self, place: int) -> Box:
        """A token's box, moved so that it has half a space on each side."""
        box = self.boxes[place]
        return box._replace(x=box.x + self.size / 7) if self.pieces[place].startswith(" ") else box

    def shade(self, first: int, end: int, fill: str) -> None:
        for box in self.boxes[first:end] if end > first + 1 else [self.around(first)]:
            self.drawing.box(box, fill=fill, radius=0)

    def write(self, inks: list[str], token: int) -> None:
        """The tokens up to the query in these inks, and the later ones faintly. Each can be clicked."""
        for place, (piece, box) in enumerate(zip(self.pieces, self.boxes, strict=True)):
            self.drawing.token(piece, box, inks[place] if place <= token else theme.LIGHT, size=self.size)
            if place < len(self.pieces) - 1:
                self.drawing.target(box, token=place)
        self.drawing.box(self.around(token), fill=None, border=theme.INK, width=1.6, radius=3)


def sinks_in(example: Example, layers: slice, token: int) -> np.ndarray:
    """The places of the tokens, up to the query, that are sinks for most of these layers' head groups."""
    return np.flatnonzero(example.sinks[layers, :, : token + 1].mean((0, 1)) > 0.5)


def largest_gain(example: Example) -> int:
    """Of the tokens after which the dense model writes the true word, the one at which SAS gains most."""
    odds = {method: np.maximum(each.odds, 1e-4) for method, each in example.methods.items()}
    is_right = np.array(example.methods["dense"].guess) == np.array(example.pieces[1:])
    return int(np.argmax(np.where(is_right, odds["sas"] / odds["distillation"], 0)))


def reading_page(example: Example, method: str, token: int, layers: slice, sinks: bool) -> Drawing:
    """What one selector reads. A block's colour is stronger the more head groups chose it."""
    colour = theme.RIVAL if method == "distillation" else theme.METHOD
    page = Page(example, 450, top=34, size=13.5)
    own = token // example.block_size
    chosen = example.read_by(method)[layers, :, token]  # [layers, kv_heads, top_k]
    shares = [float((chosen == block).any(-1).mean()) for block in range(own)]
    always = [0, own] if shares[:1] == [1] else [own]
    favourite = max((share for block, share in enumerate(shares) if block not in always), default=0)
    inks = [theme.INK] * (token + 1)
    for block in range(own + 1):
        first, end = block * example.block_size, min((block + 1) * example.block_size, token + 1)
        if block in always:
            page.shade(first, end, theme.tint(theme.GREY, 0.2))
        elif shares[block] > favourite / 2:
            page.shade(first, end, theme.tint(colour, round(0.2 + 0.35 * shares[block], 2)))
        else:
            inks[first:end] = [theme.GREY] * (end - first)
    for place in sinks_in(example, layers, token) if sinks else ():
        page.shade(place, place + 1, theme.SINK)
        inks[place] = theme.PAPER
    page.write(inks, token)

    page.drawing.text(f"With {NAMES[method]}", (0, 14), colour, size=15, anchor="left", bold=True)
    guess = example.methods[method].guess[token]
    ink = theme.INK if guess == example.pieces[token + 1] else theme.WRONG
    width = width_of(word(guess), 16) + 26
    written = Box(448 - width / 2, 14, width, 25)
    page.drawing.box(written, word(guess), fill=None, border=colour, ink=ink, size=16, bold=True, width=2)
    page.drawing.text(lead_up(example, token), (written.left()[0] - 6, 14), anchor="right")
    return page.drawing


def story_picture(example: Example, token: int, layers: str = "layers 3 to 10", sinks: bool = False) -> Picture:
    """What distillation reads beside what SAS reads."""
    guess = {method: word(each.guess[token]) for method, each in example.methods.items()}
    first, last = example.selectors[0], example.selectors[-1]
    title = f"With {NAMES[first]} the model writes “{guess[first]}”"
    if guess[first] != guess[last]:
        title += f", and with {NAMES[last]} it writes “{guess[last]}”"
    elif first != last:
        title = f"With either selector, the model writes “{guess[last]}”"
    subtitle = "Each method picks what to reread (in colour), besides the lines shaded grey. "
    subtitle += f"If the model rereads everything, it writes “{guess['dense']}”."
    if sinks:
        subtitle = f"{theme.coloured('Purple', theme.SINK)} marks a sink. Is there one in the line that a method chose?"
    losses = " and ".join(f"{example.methods[each].loss:.2f} with {NAMES[each]}" for each in example.selectors)
    stamp = theme.measured(f"{example.model}, top_k {example.top_k}, commonest picks in {layers}. Mean loss: {losses}.")
    pages = [reading_page(example, method, token, LAYER_SETS[layers], sinks) for method in example.selectors]
    return Picture(title, pages, stamp, subtitle)


def attention_page(example: Example, layer: int, weights: np.ndarray, width: int, size: float) -> Drawing:
    token = len(weights) - 1
    page = Page(example, width, top=4, size=size)
    sinks = sinks_in(example, slice(layer, layer + 1), token)
    inks = [theme.GREY] * (token + 1)
    for place in np.flatnonzero(weights > 0.005).tolist():
        strength = round(min(1.0, 1.5 * weights[place] ** 0.5), 2)
        page.shade(place, place + 1, theme.tint(theme.SINK if place in sinks else theme.DENSE, strength))
        page.drawing.target(page.boxes[place], hover=f"{weights[place]:.0%} of the attention", token=place)
        inks[place] = theme.PAPER if strength > 0.6 else theme.INK
    page.write(inks, token)
    return page.drawing


def attention_picture(example: Example, layer: int, head: int, token: int) -> Picture:
    """One query's dense attention."""
    weights = example.attention(layer, head, token)
    best = np.argsort(-weights)[:4]
    best = best[: max(1, (weights[best] >= 0.05).sum())]
    title = f"This head gives {weights[best].sum():.0%} of its attention to {theme.count(len(best), 'token', 'tokens')}"
    sinks = sinks_in(example, slice(layer, layer + 1), token)
    if len(best) > 1 and np.isin(best, sinks).all():
        title = f"This head parks {weights[sinks].sum():.0%} of its attention on sinks: tokens that hold nothing"
    shares = [
        theme.coloured(f"“{word(example.pieces[place])}”", theme.SINK if place in sinks else theme.DENSE)
        + f" {weights[place]:.0%}"
        for place in best
    ]
    subtitle = f"The query is the boxed token, number {token + 1}. It attends most to {', '.join(shares)}."
    stamp = theme.measured(f"{example.model}, dense, layer {layer}, head {head}. Purple tokens have values near 0.")
    narrow = [attention_page(example, layer, weights, 450, 14)]
    return Picture(title, [attention_page(example, layer, weights, 900, 16)], stamp, subtitle, narrow)


def block_rows(
    example: Example, scores: np.ndarray, chosen: list[int], held: np.ndarray, token: int, letters: int
) -> Drawing:
    """A line for each block: its text, cut to so many letters, its score, and the attention that it holds."""
    own = len(scores)
    left = 110 + 6.2 * letters  # of the scores' bars
    drawing = Drawing(left + 250, 20 * (own + 1) + 22)
    drawing.text("the selector's score", (left, 8), theme.GREY, 13, "left")
    drawing.text("dense attention", (left + 135, 8), theme.GREY, 13, "left")
    for block in range(own + 1):
        y = 32 + 20 * block
        is_always_read = block in (0, own)
        colour = theme.METHOD if block in chosen else theme.GREY
        first, end = block * example.block_size, min((block + 1) * example.block_size, token + 1)
        line = shorten("".join(example.pieces[first:end]), letters, placeholder="…")
        is_read = is_always_read or block in chosen
        if is_read:
            drawing.box(Box(left / 2 + 12, y, left - 100, 18), fill=theme.tint(colour, 0.2), radius=3)
        drawing.text("own block" if block == own else f"block {block}", (0, y), colour, 13, "left")
        drawing.text(theme.plain(line), (66, y), theme.INK if is_read else theme.GREY, 13, "left")
        if is_always_read:
            drawing.text("always read" if block else "always chosen", (left, y), theme.GREY, 13, "left")
        else:
            length = 4 + 110 * (scores[block] - scores.min()) / np.ptp(scores)
            drawing.text(f"{scores[block]:.1f}", (left - 6, y), colour, 13, "right", bold=block in chosen)
            drawing.box(Box(left + length / 2, y, length, 11), fill=colour if is_read else theme.LIGHT, radius=2)
    for block in np.flatnonzero(held >= 0.005).tolist():
        bar = Box(left + 135 + 50 * held[block], 32 + 20 * block, 100 * held[block], 11)
        drawing.box(bar, fill=theme.DENSE, radius=2)
        drawing.text(f"{held[block]:.0%}", (bar.right()[0] + 5, bar.y), theme.DENSE, 13, "left")
    return drawing


def blocks_picture(example: Example, layer: int, head: int, token: int, top_k: int) -> Picture:
    """The text with a block to a line, each block's score, and the attention that it really holds."""
    scores = example.scores(layer, head // GROUP, token)
    chosen = (1 + np.argsort(-scores[1:], kind="stable")[: top_k - 1]).tolist()  # beside the pinned block
    held = np.bincount(np.arange(token + 1) // example.block_size, example.attention(layer, head, token))
    read = top_k * example.block_size + token % example.block_size + 1
    title = f"With top_k {top_k}, the query reads {read} of {token + 1} tokens"
    title += f", which hold {held[[0, *chosen, len(scores)]].sum():.0%} of its attention"
    wide, narrow = (block_rows(example, scores, chosen, held, token, letters) for letters in (86, 22))
    stamp = theme.measured(f"SmolLM2-135M, layer {layer}, head {head}, with a selector that SAS trained.")
    return Picture(title, [wide], stamp, narrow=[narrow])
