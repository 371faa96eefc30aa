"""Diagrams of the KV cache, of one query's choice of blocks, and of the AttnGate selector."""

import plotly.graph_objects as go
import torch

from teachkit import sas
from teachkit.plots import theme
from teachkit.plots.diagram import ACTIVE, CHOSEN, FADED, PLAIN, Box, Diagram, Look, row

WORDS = ["The", "cat", "is", "in", "the", "box", "behind", "the", "old", "stove", "."]
PROMPT = 5  # tokens


def cache_figure(step: int) -> go.Figure:
    """One layer while a sentence is generated. Step 0 is prefill, and each later step decodes one token."""
    cached = PROMPT + step
    first_new = cached - 1 if step else 0
    tokens = row(len(WORDS), 16, 100, y=35, height=5, gap=0.8)
    entries = row(len(WORDS), 16, 100, y=24, height=6, gap=0.8)

    diagram = Diagram()
    diagram.text("tokens", (0, 35), anchor="left")
    diagram.text("<b>KV cache</b> of<br>one layer", (0, 24), anchor="left")
    diagram.text("new queries", (0, 6), anchor="left")
    for index in range(cached):
        new = index >= first_new
        diagram.box(WORDS[index], tokens[index], ACTIVE if new else PLAIN)
        diagram.box(f"k<sub>{index}</sub> v<sub>{index}</sub>", entries[index], ACTIVE if new else PLAIN)
        if new:
            diagram.arrow(tokens[index].bottom(), entries[index].top())
            query = diagram.box(f"q<sub>{index}</sub>", entries[index]._replace(y=6, height=5), ACTIVE)
            for entry in entries[: index + 1]:
                diagram.line(entry.bottom(), query.top(), colour=theme.TEAL, width=1.3)
    predicted = diagram.box(WORDS[cached], tokens[cached], FADED)
    diagram.arrow(query.right(), (predicted.x, 6), predicted.bottom(), colour=theme.GREY)
    diagram.text("predicts the next token", (query.right()[0] + 4, 1.6), theme.GREY, "right" if step > 3 else "center")
    title = f"Prefill: all {PROMPT} tokens of the prompt go through the model together, and fill the cache"
    if step:
        title = f"Decode step {step}: one new query reads all {cached} keys and values in the cache"
    return diagram.figure(title, "gold is computed in this step, and each teal line is a query reading a key.", 380)


BLOCK_SIZE = 4
BLOCK_SCORES = [1.2, -0.5, 2.1, 0.3, -1.0, 0.8, 0.1, 0.0]


def blocks_figure(position: int, top_k: int) -> go.Figure:
    """The tokens that one query reads under block-sparse attention."""
    own = position // BLOCK_SIZE
    chosen = sas.top_blocks(torch.tensor(BLOCK_SCORES[:own]), top_k).tolist() if own else []
    blocks = row(len(BLOCK_SCORES), 9, 100, y=20, height=6, gap=1.2)

    diagram = Diagram()
    diagram.text("block", (0, 35), anchor="left")
    diagram.text("score", (0, 29), anchor="left")
    diagram.text("tokens", (0, 20), anchor="left")
    for number, block in enumerate(blocks[: own + 1]):
        diagram.text(str(number), (block.x, 35))
        if number < own:
            diagram.box(f"{BLOCK_SCORES[number]:.1f}", Box(block.x, 29, 6, 4.5), CHOSEN if number in chosen else FADED)
        tokens = row(BLOCK_SIZE, block.left()[0], block.right()[0], block.y, block.height, gap=0)
        for index, box in enumerate(tokens, number * BLOCK_SIZE):
            if index == position:
                diagram.box(f"<b>{index}</b>", box, ACTIVE, size=12)
            elif index < position:
                diagram.box(str(index), box, CHOSEN if number in (*chosen, own) else FADED, size=12)
    if own:
        diagram.bracket("history", blocks[0], blocks[own - 1])
    diagram.bracket("own block", blocks[own], blocks[own])
    diagram.text(
        "The query's token is outlined in gold. It reads itself and the teal tokens.", (9, 5), theme.GREY, "left"
    )
    read = len(chosen) * BLOCK_SIZE + position % BLOCK_SIZE + 1
    title = (
        f"The query at position {position} reads {read} of the {position + 1} tokens that dense attention would read"
    )
    return diagram.figure(title, f"blocks of {BLOCK_SIZE} tokens, with made-up scores.", 330)


STAGES = {
    "pool": "Stage 1: a block's keys are pooled into their maximum, minimum and mean",
    "summary": "Stage 2: a learned matrix turns the pooled keys into the block's summary",
    "gate query": "Stage 3: a second learned matrix turns a head group's queries into one gate query",
    "score": "Stage 4: the block's score is the dot product of the gate query and the summary",
}


def attn_gate_figure(stage: str) -> go.Figure:
    """AttnGate's score for one query and one block, built up a stage at a time."""
    diagram = Diagram()
    shown = list(STAGES)[: list(STAGES).index(stage) + 1]

    def look(part: str) -> Look:
        return ACTIVE if part == stage else PLAIN

    keys = diagram.box("the keys of<br>one block<br>[block_size, dim]", Box(7.5, 30, 14, 13))
    pooled = [Box(25, y, 8, 4.3) for y in (34.3, 30, 25.7)]
    for name, box in zip(("max", "min", "mean"), pooled, strict=True):
        diagram.box(name, box, look("pool"))
        diagram.arrow(keys.right(box.y - keys.y), box.left())
    diagram.text("joined: [3 × dim]", (25, 21), theme.GREY)

    def project(source: Box, y: float, matrix: str, result: str, part: str) -> Box:
        """The steps that both rows share: a learned matrix, a normalization, and the position."""
        learned = diagram.box(f"multiply by {matrix}<br>(learned)", Box(41, y, 14, 8), look(part))
        placed = diagram.box("normalize, and<br>rotate (RoPE)", Box(59, y, 14, 8), look(part))
        vector = diagram.box(f"<b>{result}</b><br>[dim]", Box(76, y, 12, 8), CHOSEN)
        diagram.arrow((source.right()[0], y), learned.left())
        diagram.arrow(learned.right(), placed.left())
        diagram.arrow(placed.right(), vector.left())
        return vector

    if "summary" in shown:
        summary = project(pooled[1], 30, "W<sub>k</sub>", "summary", "summary")
        diagram.text("made once for each block, and kept", (59, 37), theme.GREY)
    if "gate query" in shown:
        queries = diagram.box("the queries of<br>one head group<br>[group size, dim]", Box(7.5, 10, 14, 13))
        joined = diagram.box("join", Box(25, 10, 8, 4.3), look("gate query"))
        diagram.arrow(queries.right(), joined.left())
        diagram.text("[group size × dim]", (25, 5), theme.GREY)
        gate_query = project(joined, 10, "W<sub>q</sub>", "gate query", "gate query")
        diagram.text("made once for each new token", (59, 3), theme.GREY)
    if "score" in shown:
        score = diagram.box("dot product<br>÷ √dim<br>= <b>score</b>", Box(93, 20, 12, 11), look("score"))
        diagram.arrow(summary.right(), (93, 30), score.top())
        diagram.arrow(gate_query.right(), (93, 10), score.bottom())
    return diagram.figure(STAGES[stage], "AttnGate, as in the code of SAS's authors. Shapes are in brackets.")
