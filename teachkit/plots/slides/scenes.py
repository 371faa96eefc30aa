"""The course's three scenes, each built up in four frames. A caption takes the place of the lesson's controls."""

from dataclasses import replace

import numpy as np

from teachkit import checks
from teachkit.experiments.sas import example
from teachkit.plots import Drawing, Picture, theme
from teachkit.plots.sab import answering, scene
from teachkit.plots.sas import geometry, story

ANSWER = 7  # whose reads are shown
GATE_FRAMES = (("hard", False), ("hard", True), ("softmax", False), ("softmax", True))  # the gate, and the loss's arrow
LAYERS = "layers 3 to 10"  # whose choices are shown


def enlarged(drawing: Drawing, heading: str = "") -> Drawing:
    """A lesson's drawing, with words that can still be read once a slide has shrunk it."""
    words = [each._replace(size=max(18, 1.25 * each.size)) for each in drawing.words]
    return replace(drawing, words=words, heading=heading)


def digits_picture(delay: int = 5000, frame: int = 4) -> Picture:
    """SAB's answers, then each LSTM's, and last what one of SAB's answers read."""
    checks.at_least(1, delay=delay)
    checks.between(1, max(answering.DELAYS), delay=delay)
    run = answering.answering(answering.shipped("copy-100"), answering.DIGITS, delay)
    rivals = answering.rivals(answering.DIGITS, delay)
    drawing = scene.wide_scene(run, dict(list(rivals.items())[: frame - 1]), ANSWER if frame == 4 else 0)
    drawing.height = scene.wide_scene(run, rivals, 0).height
    stamp = theme.measured("one model of each kind, trained at delays up to 100. SAB has 64 units, the LSTMs 128.")
    task = f"The task: see ten digits, wait {delay:,} steps, and repeat them"
    return Picture(task, [enlarged(drawing, task)], stamp)


def story_picture(frame: int = 4) -> Picture:
    """The text, then the block that each selector picks most often, and last the word that the model writes."""
    text = example.recorded()
    token = story.largest_gain(text)
    page = story.Page(replace(text, pieces=[*text.pieces[: token + 1], " ___?"]), width=637, top=0, size=14)
    for piece, box in zip(page.pieces, page.boxes, strict=True):
        page.drawing.token(piece, box, size=page.size)
    for row, (method, colour) in enumerate([("distillation", theme.RIVAL), ("sas", theme.METHOD)][: frame - 1]):
        chosen = text.read_by(method)[story.LAYER_SETS[LAYERS], :, token]  # [layers, kv_heads, top_k]
        first = text.block_size * int(np.bincount(chosen[chosen > 0]).argmax())  # block 0 is always read
        page.shade(first, first + text.block_size, theme.tint(colour, 0.4))
        guess = text.methods[method].guess[token]
        verdict = f"The model writes “{story.word(guess)}”: {'right' if guess == text.pieces[token + 1] else 'wrong'}."
        line = f"With {story.NAMES[method]}, the usual pick is the block in this colour. {verdict * (frame == 4)}"
        page.drawing.text(line, (0, page.drawing.height + 16 + 22 * row), colour, anchor="left", bold=True)
    page.drawing.height += 50
    stamp = theme.measured(f"{text.model}, {LAYERS}. We picked the word at which SAS gains most.")
    return Picture("Which words should the model read again?", [page.drawing], stamp)


def gate_picture(frame: int = 4) -> Picture:
    """Hard Top-K and then SAS's gate, each first without the loss."""
    gate, with_loss = GATE_FRAMES[frame - 1]
    picture = geometry.geometry_picture(gate, with_loss=with_loss)
    plane, tracks = (panel for panel in picture.panels if isinstance(panel, Drawing))
    del tracks.words[0]  # the lesson's "Drag a score"
    finding = picture.title if with_loss else "The output is the centre of mass of the values"
    caption = Drawing(637, 16)
    caption.text(f"{'Hard Top-K' if gate == 'hard' else 'With gates'}. {finding}", (0, 8), anchor="left", bold=True)
    tracks.text("the selector's scores", (tracks.width / 2, 20))
    stamp = theme.schematic("a disc is a block's value, and its area is the block's attention weight.")
    return Picture(picture.title, [[caption], [enlarged(plane), enlarged(tracks)]], stamp)
