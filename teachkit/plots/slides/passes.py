"""SAB's forward and backward pass, from a real trace. The colours are those of the paper's Figs. 1 and 2."""

from itertools import groupby, pairwise
from typing import NamedTuple

from teachkit.plots import Box, Drawing, Picture, theme
from teachkit.sab.credit import Edge, Trace

BLUE = theme.DENSE
AROUND = 2  # steps that are drawn on each side of those that matter, when not all fit
GAP = 3  # places that stand for a stretch that is left out
CAPTIONS = (
    "Forward: step {now:,} gives most weight to step {source:,}. Squares are stored memories",
    "Backward: along the chain, credit stops at the nearest cut (×)",
    "Credit also jumps, back along the read",
    "Credit jumps to step {source:,}, and walks back from there to the nearest cut",
)


class Traced(NamedTuple):
    trace: Trace
    example: str  # for the stamp: the model and its input,
    budgets: str  # and its settings


def reads_of(trace: Trace) -> list[Edge]:
    """The output's own reads, the heaviest last."""
    reads = [edge for edge in trace.reads if edge.step == trace.output_step and edge.source > 0]
    return sorted(reads, key=lambda edge: edge.weight)


class Timeline(Drawing):
    """The steps up to the output in a row. If they do not all fit, long stretches far from `reads` are left out."""

    def __init__(self, trace: Trace, reads: list[Edge], room: tuple[float, float], least_pitch: int) -> None:
        super().__init__(*room)
        self.trace = trace
        self.level = self.height - 52
        steps = range(1, trace.output_step + 1)
        ends = {1, trace.output_step, *(edge.source for edge in reads)}
        matter = {*ends, *(trace.local_steps(end)[0] for end in ends)}
        fits = least_pitch * len(steps) <= self.width

        places: list[int | None] = []
        for is_near, run in groupby(steps, lambda step: fits or any(abs(step - each) <= AROUND for each in matter)):
            stretch = list(run)
            places += stretch if is_near or len(stretch) < 2 * GAP else [None] * GAP
        self.pitch = (self.width - 24) / len(places)
        self.x = {place: 12 + self.pitch * (number + 0.5) for number, place in enumerate(places) if place}
        for earlier, later in pairwise(self.x):
            dash = "solid" if later == earlier + 1 else "dot"
            self.line((self.x[earlier], self.level), (self.x[later], self.level), colour=theme.GREY, width=1, dash=dash)
        for step in ends:
            self.under(step, f"{step:,}")
        self.under(trace.output_step, "output", line=1)

    def jump(self, start: int, end: int, colour: str, width: float, head: bool = True) -> tuple[float, float]:
        """An arc between two steps. Longer ones stand higher."""
        rise = (self.level - 48) * (abs(self.x[start] - self.x[end]) / self.width) ** 0.6
        top = self.level - 9
        return self.arc((self.x[start], top), (self.x[end], top), rise, head, colour=colour, width=width)

    def under(self, step: int, words: str, colour: str = theme.INK, line: int = 0) -> None:
        self.text(words, (self.x[step], self.level + 22 + 18 * line), colour, 13)

    def finish(self, caption: str, fills: dict[int, str]) -> None:
        """A step that was stored is a square."""
        for step, x in self.x.items():
            side = min(18, 0.62 * self.pitch) * (1 if step in fills else 0.65)
            corner = 1 if step in self.trace.stored and step < self.trace.output_step else side
            fill, border = (fills[step], None) if step in fills else (theme.PAPER, theme.GREY)
            self.box(Box(x, self.level, side, side), fill=fill, border=border, radius=corner)
        self.text(caption, (0, 10), anchor="left", bold=True)


def forward_picture(traced: Traced, room: tuple[float, float]) -> Picture:
    trace, example, budgets = traced
    now = trace.output_step
    reads = reads_of(trace)
    scored = [step for step in trace.stored if step < now]
    timeline = Timeline(trace, reads, room, least_pitch=19)
    for step in timeline.x.keys() & scored:
        timeline.jump(step, now, theme.tint(theme.GREY, 0.6), 1, head=False)
    for edge in reads:
        timeline.jump(edge.source, now, theme.WRONG, 2 + 2.5 * edge.weight)
        timeline.under(edge.source, f"{edge.weight:.2f}" if edge.weight >= 0.005 else "&lt;0.01", theme.WRONG, line=1)
    if (first := min((edge.source for edge in reads), default=0)) > 4:
        timeline.text("weight:", (timeline.x[first] - 24, timeline.level + 40), theme.WRONG, 13, "right")
    title = f"Step {now:,} scores {len(scored):,} memories (squares), and reads {len(reads)} of them"
    timeline.finish(title, {edge.source: theme.WRONG for edge in reads} | {now: theme.INK})
    return Picture(title, [timeline], theme.measured(f"{example}; {budgets}."), agrees=0 < len(reads) < len(scored))


def backward_picture(traced: Traced, room: tuple[float, float], frame: int = 4) -> Picture:
    """The jump along the output's heaviest read, and the local steps at each end of it."""
    trace, example, budgets = traced
    now = trace.output_step
    if not reads_of(trace):
        raise ValueError(f"step {now} reads no memory, so it has no jump: choose another output_step")
    read = reads_of(trace)[-1]
    timeline = Timeline(trace, [read], room, least_pitch=32)
    if frame < 3:
        timeline.jump(read.source, now, theme.GREY, 2)
    else:
        x, y = timeline.jump(now, read.source, BLUE, 4)
        timeline.text(f"a jump of {now - read.source:,} steps", (x, y - 14), BLUE, bold=True)

    fills = {now: theme.INK, read.source: BLUE if frame >= 3 else theme.GREY}
    for start in [now] * (frame >= 2) + [read.source] * (frame == 4):
        segment = [step for step in trace.local_steps(start) if step in trace.reached] or [start]
        fills |= dict.fromkeys(segment, BLUE)
        first = timeline.x.get(segment[0], timeline.x[start])
        timeline.line((first, timeline.level), (timeline.x[start], timeline.level), colour=BLUE, width=5)
        if segment[0] in trace.cuts:
            timeline.text("×", (first - 0.54 * timeline.pitch, timeline.level - 1), theme.WRONG, 24, bold=True)
    if frame == 4:
        timeline.under(read.source, "<b>local replay</b>", BLUE, line=1)
    caption = CAPTIONS[frame - 1].format(now=now, source=read.source)
    timeline.finish(caption, fills)
    skips = read.gradient > 0 and trace.local_steps(now)[0] > read.source + 1
    stamp = theme.measured(f"{example}, heaviest jump only; {budgets}.")
    return Picture(caption if skips else "Credit skips no step", [timeline], stamp, agrees=skips)
