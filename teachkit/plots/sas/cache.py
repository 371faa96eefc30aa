"""The KV cache: what a decode step reads of it, and who shares it."""

from teachkit.experiments.sas.example import BLOCK_SIZE, GROUP, TOP_K, Example
from teachkit.plots import Box, Drawing, Picture, theme
from teachkit.plots.drawing import row
from teachkit.plots.sas.story import word

SHOWN_TOKENS = 10  # the last is still to be written
PROMPT = 4  # tokens
LAYER, HEAD = 5, 2


def cache_picture(example: Example, step: int) -> Picture:
    """One head at a decode step, with the attention weights that it really has there."""
    token = PROMPT + step - 1
    weights = example.attention(LAYER, HEAD, token)
    drawing = Drawing(900, 215)
    words = row(SHOWN_TOKENS, left=90, y=16, width=76, height=28, gap=5)
    entries = [box._replace(y=62, height=32) for box in words]
    query = Box(words[token].x, 190, 76, 30)
    for label, y in (("token", 16), ("<b>KV cache</b>", 62), ("attention", 92)):
        drawing.text(label, (0, y), anchor="left")
    for place, weight in enumerate(weights):
        is_new = place == token
        drawing.text(word(example.pieces[place]), words[place].centre, bold=is_new, size=13)
        border = theme.INK if is_new else None
        drawing.box(entries[place], "key, value", theme.tint(theme.DENSE, 0.18), border, size=13)
        drawing.text(f"{weight:.0%}", (words[place].x, 92), theme.DENSE, 13)
        drawing.line((words[place].x, 104), query.top(), colour=theme.DENSE, width=0.8 + 7 * weight)
    drawing.box(query, "query", fill=None, border=theme.INK)
    following = words[token + 1]
    drawing.box(following, "?", fill=None, border=theme.GREY, ink=theme.GREY, dash="dot")
    drawing.arrow(query.right(), (following.x, query.y), following.bottom())
    title = f"To write token {token + 2}, the model reads the keys and values of all {token + 1} before it"
    return Picture(title, [drawing], theme.measured(f"SmolLM2-135M on the story, layer {LAYER}, head {HEAD}."))


def groups_picture(example: Example, layer: int, token: int) -> Picture:
    """One layer's heads, the caches that they share, and the blocks that each group chose."""
    chosen = example.read_by("sas")[layer, :, token]  # [kv_heads, TOP_K]
    own = token // BLOCK_SIZE
    drawing = Drawing(800, 215)
    drawing.text("three heads", (150, 10), theme.GREY)
    chose = theme.coloured("the block that they chose together", theme.METHOD)
    drawing.text(f"all read block 0, their own block, and {chose}", (290, 10), theme.GREY, anchor="left")
    for group, blocks in enumerate(chosen):
        y = 55 + 62 * group
        drawing.text(f"group {group}", (0, y), anchor="left", bold=True)
        drawing.box(Box(150, y, 132, 46), fill=None, border=theme.LIGHT, radius=23)
        for number in range(GROUP):
            drawing.disc((110 + 40 * number, y), 16, str(GROUP * group + number), fill=None, border=theme.INK)
        drawing.arrow((218, y), (284, y))
        for block, box in enumerate(row(own + 1, left=290, y=y, width=500 / (own + 1) - 3, height=32, gap=3)):
            if block in (0, own):
                drawing.box(box, "own" if block else "0", theme.LIGHT, size=12)
            elif block in blocks:
                drawing.box(box, str(block), theme.METHOD, ink=theme.PAPER, bold=True)
            else:
                drawing.box(box, str(block), ink=theme.GREY, size=12)
    title = f"{GROUP * len(chosen)} heads make only {len(chosen)} choices: one for each group that shares a cache"
    stamp = theme.measured(f"SmolLM2-135M, layer {layer}, at top_k {TOP_K}, for the story's token {token + 1}.")
    return Picture(title, [drawing], stamp)
