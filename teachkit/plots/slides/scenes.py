"""The course's three scenes, set so that a room can read them, and each built up in four frames."""

from dataclasses import replace

import numpy as np

from teachkit import checks
from teachkit.experiments.sas import example
from teachkit.plots import Drawing, Picture, theme
from teachkit.plots.sab import scene, tape
from teachkit.plots.sab.answering import DELAYS, DIGITS, FOLLOWED, answering, rivals, shipped
from teachkit.plots.sas import geometry, story

GATE_FRAMES = (("hard", False), ("hard", True), ("softmax", False), ("softmax", True))  # the gate, and the loss's arrow
LAYERS = "layers 3 to 10"  # whose choices are shown


def digits_picture(delay: int = 5000, frame: int = 4) -> Picture:
    """The digits, then the LSTMs' answers, then SAB's, and last what one of SAB's answers read."""
    checks.at_least(1, delay=delay)
    checks.between(1, max(DELAYS), delay=delay)
    run = answering(shipped("copy-100"), DIGITS, delay)
    drawing = Drawing(680, 290)
    drawing.text("See ten digits,", (2, 10), size=16, anchor="left", bold=True)
    drawing.text(f"wait {delay:,} steps, and repeat them.", (360, 10), size=16, anchor="left", bold=True)
    tape.draw_digits(drawing, run.digits, left=2, y=44, marked=[FOLLOWED - 1] * (frame == 4))
    for row, (name, said) in enumerate(rivals(run.digits, delay).items() if frame >= 2 else []):
        tape.draw_answers(drawing, theme.coloured(name, scene.COLOURS[name]), said, run.digits, 360, 44 + 68 * row)
    if frame >= 3:
        chosen = FOLLOWED * (frame == 4)
        weights = [weight * (frame == 4) for weight in run.pooled(FOLLOWED)[:-1]]
        memories = tape.draw_memories(drawing, run, weights, left=2, y=250)
        drawing.text(f"SAB's first {run.holders} memories, of {len(run.memory):,}", (4, 278), anchor="left")
        answers = tape.draw_answers(
            drawing, theme.coloured("SAB", theme.METHOD), run.said, run.digits, 360, 250, chosen
        )
    if frame == 4:
        _, y = drawing.arc(
            memories[np.argmax(weights)].top(), answers[FOLLOWED - 1].top(), 36, colour=theme.METHOD, width=4
        )
        drawing.text(scene.caption(run, FOLLOWED), (340, y - 18), theme.METHOD, bold=True)
    stamp = theme.measured("one example. No training past delay 100. SAB has 64 units, LSTMs 128.")
    return Picture(f"Ten digits, repeated after {delay:,} steps", [drawing], stamp)


def story_picture(frame: int = 4) -> Picture:
    """The text, then the block that each selector picks most often, and last the word that the model writes."""
    text = example.recorded()
    token = story.largest_gain(text)
    title = "What is the next word? The model may read only a few blocks of this text."
    page = story.Page(replace(text, pieces=[*text.pieces[: token + 1], " _____"]), 637, top=0, size=14, heading=title)
    inks = [theme.INK] * len(page.pieces)
    for row, (method, colour) in enumerate([("distillation", theme.RIVAL), ("sas", theme.METHOD)][: frame - 1]):
        chosen = text.read_by(method)[story.LAYER_SETS[LAYERS], :, token]  # [layers, kv_heads, top_k]
        first = text.block_size * int(np.bincount(chosen[chosen > 0]).argmax())  # block 0 is always read
        page.shade(first, first + text.block_size, colour)
        inks[first : first + text.block_size] = [theme.PAPER] * text.block_size
        guess = text.methods[method].guess[token]
        mark = "right" if guess == text.pieces[token + 1] else "wrong"
        verdict = f", and the model writes “{story.word(guess)}”: {mark}" if frame == 4 else ""
        line = f"■ With {story.NAMES[method]}, this block is read most{verdict}."
        page.drawing.text(line, (0, page.drawing.height + 16 + 22 * row), colour, anchor="left", bold=True)
    for piece, box, ink in zip(page.pieces, page.boxes, inks, strict=True):
        page.drawing.token(piece, box, ink, page.size)
    page.drawing.height += 50
    losses = " and ".join(f"{text.methods[each].loss:.2f} with {story.NAMES[each]}" for each in text.selectors)
    how = f"{text.model}, {LAYERS}. We picked the word at which SAS gains most. The whole text's loss is {losses}."
    return Picture(title, [page.drawing], theme.measured(how))


def gate_picture(frame: int = 4) -> Picture:
    """Hard Top-K and then SAS's gate, each first without the loss. The lesson's words are enlarged."""
    gate, with_loss = GATE_FRAMES[frame - 1]
    picture = geometry.geometry_picture(gate, with_loss=with_loss)
    plane, tracks = (panel for panel in picture.panels if isinstance(panel, Drawing))
    tracks.words[0] = tracks.words[0]._replace(text="the selector's score for each block")  # and not "Drag a score"
    for panel in (plane, tracks):
        panel.words = [each._replace(size=16) for each in panel.words]
    name = "Hard Top-K" if gate == "hard" else "With gates"
    weighs = "The output is the values' centre of mass" if gate == "hard" else "Each score now changes the weights"
    caption = Drawing(637, 16)
    caption.text(f"{name}. {picture.title if with_loss else weighs}.", (0, 8), anchor="left", bold=True)
    stamp = theme.schematic(
        "a disc is a value, sized by its weight. The query's own block is always read, with gate 1."
    )
    return Picture(picture.title, [[caption], [replace(plane, heading=""), tracks]], stamp)
