"""The course's three scenes, each built up in four frames. A caption takes the place of the lesson's controls."""

from dataclasses import replace

from teachkit import checks
from teachkit.experiments.sas import example
from teachkit.plots import Drawing, Picture, theme
from teachkit.plots.sab import answering, scene
from teachkit.plots.sas import geometry, story

ANSWER = 7  # whose reads are shown
GATE_FRAMES = (("hard", False), ("hard", True), ("softmax", False), ("softmax", True))  # the gate, and the loss's arrow


def captioned(picture: Picture, caption: str) -> Picture:
    line = Drawing(924, 20)
    line.text(caption, (0, 10), size=18, anchor="left", bold=True)
    return replace(picture, panels=[[line], *picture.rows()], narrow=None)


def digits_picture(delay: int = 5000, frame: int = 4) -> Picture:
    """SAB's answers, then each LSTM's, and last what one of SAB's answers read."""
    checks.at_least(1, delay=delay)
    checks.between(1, max(answering.DELAYS), delay=delay)
    run = answering.answering(answering.shipped("copy-100"), answering.DIGITS, delay)
    rivals = answering.rivals(answering.DIGITS, delay)
    drawing = scene.wide_scene(run, dict(list(rivals.items())[: frame - 1]), ANSWER if frame == 4 else 0)
    drawing.height = scene.wide_scene(run, rivals, 0).height
    stamp = theme.measured("one model of each kind, trained at delays up to 100. SAB has 64 units, and the LSTMs 128.")
    return Picture(f"Ten digits, repeated after {delay:,} steps", [drawing], stamp)


def story_picture(frame: int = 4) -> Picture:
    """The text, then what each selector reads, and last the word that each writes."""
    recorded = example.recorded()
    picture = story.story_picture(recorded, story.largest_gain(recorded), stage=frame - 1)
    return replace(picture, stamp=f"{picture.stamp} The word was picked to show the effect.")


def gate_picture(frame: int = 4) -> Picture:
    """Hard Top-K and then SAS's gate, each first without the loss."""
    gate, with_loss = GATE_FRAMES[frame - 1]
    picture = geometry.geometry_picture(gate, with_loss=with_loss)
    _, tracks = picture.panels
    assert isinstance(tracks, Drawing)
    tracks.words[0] = tracks.words[0]._replace(text="the selector's scores")  # in the lesson, "Drag a score"
    finding = picture.title if with_loss else "The output is the centre of mass of the values"
    return captioned(picture, f"{'Hard Top-K' if gate == 'hard' else 'With gates'}. {finding}")
