"""One step of SAB, a stage at a time, with the numbers that a trained model computes."""

from torch import Tensor

from teachkit.plots import Box, Drawing, Picture, theme
from teachkit.plots.sab.answering import Answering
from teachkit.plots.sab.tape import shade

STAGES = {
    "LSTM": "1. The LSTM makes a provisional state ĥ",
    "score": "2. Score every memory against ĥ",
    "weigh": "3. Weigh",
    "read": "4. Read: add the weighted memories to ĥ",
    "output": "5. Output: the chance of each digit, from h and s",
    "store": "6. Store",
}
STEP_DELAY = 3  # so short that every memory fits
SHOWN = 3  # numbers of each vector
HEIGHT = 330


class Sheet(Drawing):
    """Half of the step. It knows the stage that the reader has reached."""

    def __init__(self, stage: str) -> None:
        super().__init__(450, HEIGHT)
        self.stage = stage

    def begin(self, stage: str, at: tuple[float, float]) -> bool:
        """Writes a stage's heading, and says whether the reader has reached that stage."""
        reached = list(STAGES).index(stage) <= list(STAGES).index(self.stage)
        self.text(STAGES[stage], at, theme.INK if reached else theme.LIGHT, anchor="left", bold=True)
        return reached

    def vector(self, values: Tensor, left: float, y: float, colour: str = theme.GREY) -> None:
        self.box(Box(left + 85, y, 170, 20), fill=theme.tint(colour, 0.14), radius=3)
        for place, value in enumerate(values.flatten()[:SHOWN].tolist(), 1):
            self.text(signed(value, 2), (left + 47 * place, y), size=13, anchor="right")
        self.text("…", (left + 156, y), theme.GREY, 13)


def signed(value: float, digits: int) -> str:
    return f"{value:z.{digits}f}".replace("-", "−")


def step_picture(run: Answering, answer: int, stage: str, stamp: str) -> Picture:
    step = run.steps[answer - 1]
    best = run.name(int(step.weights.argmax()))
    title = f"Answer {answer} looks through {step.scores.shape[1]} memories, reads mostly “{best}”, "
    title += f"and says {run.said[answer - 1]}"
    subtitle = (
        f"The digits were {' '.join(map(str, run.digits))}. This is step {run.step_of(answer)}. A “·” is a blank."
    )
    return Picture(title, [choosing(run, answer, stage), reading(run, answer, stage)], stamp, subtitle)


def choosing(run: Answering, answer: int, stage: str) -> Drawing:
    step = run.steps[answer - 1]
    sheet = Sheet(stage)
    sheet.begin("LSTM", (0, 10))
    sheet.text("ĥ", (60, 36), anchor="right", bold=True)
    sheet.vector(step.h - step.s, 70, 36)
    scored = sheet.begin("score", (0, 72))
    weighed = sheet.begin("weigh", (345, 72))
    for words, x in {"memory": 30, "its stored state m": 155, "score a": 290, "weight α": 376}.items():
        sheet.text(words, (x, 95), theme.GREY, 13)
    pitch = min(24, (HEIGHT - 108) / step.scores.shape[1])
    for memory, (score, weight) in enumerate(zip(step.scores[0].tolist(), step.weights[0].tolist(), strict=True)):
        y = 118 + pitch * memory
        is_read = weighed and weight > 0
        fill, ink = shade(weight * weighed)
        sheet.box(Box(30, y, 56, 20), run.name(memory), fill=fill, ink=ink, size=13, bold=True)
        sheet.vector(run.memory[memory], 70, y, theme.METHOD if is_read else theme.GREY)
        if scored:
            sheet.arrow((243, y), (263, y), colour=theme.LIGHT)
            sheet.text(signed(score, 3), (312, y), size=13, anchor="right", bold=score == step.scores.max())
        if weighed:
            sheet.arrow((319, y), (341, y), colour=theme.LIGHT)
            sheet.box(Box(376, y, 62, 20), f"{weight:.2f}" if weight else "0", fill=fill, ink=ink, size=13, bold=True)
    return sheet


def reading(run: Answering, answer: int, stage: str) -> Drawing:
    step = run.steps[answer - 1]
    sheet = Sheet(stage)
    if sheet.begin("read", (0, 10)):
        rows = {"s = Σ α m": (step.s, theme.METHOD), "+ ĥ": (step.h - step.s, theme.GREY), "= h": (step.h, theme.INK)}
        for number, (name, (values, colour)) in enumerate(rows.items()):
            sheet.text(name, (80, 36 + 26 * number), anchor="right", bold=True)
            sheet.vector(values, 90, 36 + 26 * number, colour)
        sheet.text("the summary", (270, 36), theme.GREY, 13, "left")
        sheet.text("goes on to the next step", (270, 88), theme.GREY, 13, "left")
    if sheet.begin("output", (0, 128)):
        for digit, chance in enumerate(run.logits[answer - 1].softmax(-1)[1:9].tolist(), 1):
            x = 44 * digit - 10
            colour = theme.METHOD if digit == run.digits[answer - 1] else theme.GREY
            sheet.box(Box(x, 226 - 32 * chance, 28, 1 + 64 * chance), fill=colour, radius=0)
            sheet.text(f"{chance:.0%}", (x, 215 - 64 * chance), colour, 12)
            sheet.text(str(digit), (x, 240), colour, 15, bold=True)
    if sheet.begin("store", (0, 280)):
        now = run.step_of(answer)
        outcome = (
            "is not a multiple of k_att, so h is not stored"
            if now % run.k_att
            else "is a multiple of k_att, so h becomes a new memory"
        )
        sheet.text(f"Step {now} {outcome}.", (0, 304), anchor="left")
    return sheet
