"""SAB's forward and backward pass, from a real trace. The colours are those of the paper's Figs. 1 and 2."""

from itertools import groupby, pairwise
from typing import NamedTuple

from teachkit.plots import Box, Drawing, Picture, theme
from teachkit.sab.credit import Edge, Trace

RED = theme.WRONG
BLUE = theme.DENSE
PITCH = 19  # pixels that a step needs
AROUND = 2  # steps that are drawn on each side of those that matter, when not all fit
CAPTIONS = (
    "Forward: step {now} reads {reads}",
    "Backward: along the chain, credit stops at the nearest cut",
    "Credit also jumps, to each step that step {now} read",
    "These jumps and local replays reach {reached}",
)


class Traced(NamedTuple):
    trace: Trace
    example: str  # for the stamp: the model and its input,
    budgets: str  # and its settings


def reads_of(trace: Trace) -> list[Edge]:
    """The output's own reads, the heaviest last."""
    reads = [edge for edge in trace.reads if edge.step == trace.output_step and edge.source > 0]
    return sorted(reads, key=lambda edge: edge.weight)


def segments_of(trace: Trace) -> dict[int, list[int]]:
    """The steps that credit runs back through, from the output and from each step that it read."""
    starts = [trace.output_step, *(edge.source for edge in reads_of(trace) if edge.gradient)]
    return {start: [step for step in trace.local_steps(start) if step in trace.reached] for start in starts}


def skipped(trace: Trace) -> int:
    """How many steps lie in the gaps between the segments."""
    steps = {step for segment in segments_of(trace).values() for step in segment}
    return trace.output_step - min(steps) + 1 - len(steps) if steps else 0


class Timeline(Drawing):
    """The steps up to the output in a row. If they do not all fit, long stretches that do not matter are left out."""

    def __init__(self, trace: Trace, room: tuple[float, float]) -> None:
        super().__init__(*room)
        self.trace = trace
        self.level = self.height - 52
        steps = range(1, trace.output_step + 1)
        ends = {trace.output_step, *(edge.source for edge in reads_of(trace))}
        matter = {1, *ends, *(trace.local_steps(end)[0] for end in ends)}
        fits = PITCH * len(steps) <= self.width

        places: list[int | range] = []
        for is_near, run in groupby(steps, lambda step: fits or any(abs(step - each) <= AROUND for each in matter)):
            stretch = list(run)
            places += stretch if is_near or len(stretch) < 6 else [range(stretch[0], stretch[-1] + 1)]
        widths = [3 if isinstance(place, range) else 1 for place in places]
        pitch = (self.width - 24) / sum(widths)
        self.nodes: dict[int, Box] = {}
        self.line((12 + pitch / 2, self.level), (self.width - 12 - pitch / 2, self.level), colour=theme.LIGHT)
        for number, place in enumerate(places):
            x = 12 + pitch * (sum(widths[:number]) + widths[number] / 2)
            if isinstance(place, range):
                self.box(
                    Box(x, self.level, 3 * pitch, 12), f"{len(place):,}<br>more", theme.PAPER, None, theme.GREY, 13
                )
            else:
                side = min(15, 0.62 * pitch)
                self.nodes[place] = Box(x, self.level, side, side)

    def jump(self, start: int, end: int, colour: str, width: float, head: bool = True) -> tuple[float, float]:
        """An arc between two steps. Longer ones stand higher."""
        first, last = self.nodes[start].top(), self.nodes[end].top()
        longest = self.nodes[self.trace.output_step].x - self.nodes[1].x
        rise = (self.level - 48) * (abs(first[0] - last[0]) / longest) ** 0.8
        return self.arc(first, last, rise, head, colour=colour, width=width)

    def under(self, step: int, words: str, colour: str = theme.INK, line: int = 0) -> None:
        self.text(words, (self.nodes[step].x, self.level + 22 + 18 * line), colour, 13)

    def finish(self, caption: str, fills: dict[int, str]) -> None:
        now = self.trace.output_step
        for step, node in self.nodes.items():
            corner = 1 if step in self.trace.stored and step < now else node.width
            node = node if step in fills else Box(*node.centre, 0.65 * node.width, 0.65 * node.height)
            self.box(node, fill=fills.get(step, theme.PAPER), border=fills.get(step, theme.GREY), radius=corner)
        for step in {1, now, *(edge.source for edge in reads_of(self.trace))}:
            self.under(step, f"{step:,}")
        self.under(now, "output", line=1)
        self.text(caption, (0, 10), size=14, anchor="left", bold=True)


def forward_picture(traced: Traced, room: tuple[float, float]) -> Picture:
    trace, example, budgets = traced
    now = trace.output_step
    reads = reads_of(trace)
    scored = [step for step in trace.stored if step < now]
    timeline = Timeline(trace, room)
    for step in timeline.nodes.keys() & scored:
        timeline.jump(step, now, theme.tint(theme.GREY, 0.6), 1, head=False)
    for edge in reads:
        timeline.jump(edge.source, now, RED, 2 + 2.5 * edge.weight)
        timeline.under(edge.source, f"{edge.weight:.2f}" if edge.weight >= 0.005 else "&lt;0.01", RED, line=1)
    if (first := min((edge.source for edge in reads), default=0)) > 4:
        timeline.text("weight:", (timeline.nodes[first].x - 24, timeline.level + 40), RED, 13, "right")
    title = f"Step {now:,} scores {len(scored):,} memories (squares), and reads {len(reads)} of them"
    timeline.finish(title, {edge.source: RED for edge in reads} | {now: theme.INK})
    return Picture(title, [timeline], theme.measured(f"{example}; {budgets}."))


def backward_picture(traced: Traced, room: tuple[float, float], frame: int = len(CAPTIONS)) -> Picture:
    """The output's own jumps and their local segments. What those steps pass on by their own reads is not drawn."""
    trace, example, budgets = traced
    now = trace.output_step
    reads = reads_of(trace)
    timeline = Timeline(trace, room)
    for edge in reads:
        if frame >= 3 and edge.gradient:
            x, y = timeline.jump(now, edge.source, BLUE, 1.6 + 3 * edge.weight)
            if edge == reads[-1]:
                timeline.text(f"a jump of {now - edge.source:,} steps", (x, y - 13), BLUE, 13, bold=True)
        else:
            timeline.jump(edge.source, now, theme.GREY, 1.2 + 2 * edge.weight)

    credited = {now, *(edge.source for edge in reads if frame >= 3 and edge.gradient)}
    for start, segment in segments_of(trace).items():
        if segment and frame >= (2 if start == now else 4):
            credited.update(segment)
            nodes = [timeline.nodes[step] for step in segment if step in timeline.nodes]
            for earlier, later in pairwise(nodes):
                timeline.line(earlier.centre, later.centre, colour=BLUE, width=5)
            if segment[0] in trace.cuts:
                cross(timeline, (nodes[0].x - 0.88 * nodes[0].width, timeline.level))
    if frame == 4 and reads:
        timeline.under(reads[-1].source, "<b>local replay</b>", BLUE, line=1)
    counts = {"reads": theme.count(len(reads), "memory", "memories")}
    counts["reached"] = f"{len(credited)} of {now:,} steps"
    title = CAPTIONS[frame - 1].format(now=f"{now:,}", **counts)
    timeline.finish(title, dict.fromkeys(credited, BLUE))
    return Picture(title, [timeline], theme.measured(f"{example}, first jumps only; {budgets}."))


def cross(drawing: Drawing, at: tuple[float, float]) -> None:
    x, y = at
    for tilt in (-6, 6):
        drawing.line((x - 4, y - tilt), (x + 4, y + tilt), colour=RED, width=2.2)
