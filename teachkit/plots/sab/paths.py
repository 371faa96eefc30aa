"""Gradient paths: the credit that one output sends to each step, by jumping and by walking."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from teachkit.plots import Box, Drawing, Picture, theme
from teachkit.sab.credit import Edge, Trace

WIDTH = 924
SAB_AT, FULL_AT, TRUNCATED_AT = 100, 176, 244  # heights, in pixels
LARGEST = 12  # the radius of the mark with the most credit
FIRST_STEPS = 10  # which the title lists, since they hold the copying task's digits
FAINT = 0.2  # an onward jump is drawn if it carries this share of the gradient of the largest jump


class Hop(IntEnum):
    """How far the credit has been followed."""

    READ = 1  # the output's step reads some memories
    JUMP = 2  # credit lands on the steps that stored them
    LOCAL = 3  # it walks back from those steps, and from the output's, to the nearest cut
    ONWARD = 4  # each of those steps passes it on through its own reads


class Traces(NamedTuple):
    """One output's credit along each route."""

    sab: Trace
    full: Trace
    truncated: Trace


def of_the_output(trace: Trace, edges: list[Edge]) -> list[Edge]:
    return [edge for edge in edges if edge.step == trace.output_step]


def reached_by(trace: Trace, hop: Hop) -> list[int]:
    """The steps that the credit has reached after this hop."""
    steps = {trace.output_step}
    if hop >= Hop.JUMP:
        steps |= {edge.source for edge in of_the_output(trace, trace.reads + trace.thresholds) if edge.gradient}
    if hop >= Hop.LOCAL:
        starts = steps if trace.mental_updates else {trace.output_step}
        steps = steps | {step for start in starts for step in trace.local_steps(start)}
    return [step for step in trace.reached if step in steps or hop == Hop.ONWARD]


def amount(credit: float) -> str:
    return f"{credit:.2g}" if credit < 100 else f"{credit:,.0f}"


class Lanes(Drawing):
    """A row of steps for each route, over the inputs."""

    def __init__(self, traces: Traces, walks: bool) -> None:
        self.inputs_at = TRUNCATED_AT + 48 if walks else FULL_AT
        super().__init__(WIDTH, self.inputs_at + 36)
        self.time = len(traces.sab.credit)
        self.pitch = min(40, WIDTH / self.time)
        self.most = max(max(trace.credit) for trace in traces) or 1

    def x(self, step: float) -> float:
        return self.pitch * (max(step, 0.5) - 0.5)

    def column(self, step: int) -> Box:
        """From SAB's lane down to the step's input."""
        return Box(self.x(step), (SAB_AT + self.inputs_at) / 2, self.pitch, self.inputs_at - SAB_AT + 30)

    def lane(self, name: str, trace: Trace, shown: list[int], y: float, noted: int) -> None:
        """A mark's area is its credit. The credit of the step `noted` is written out."""
        self.text(name, (0, y - 21), anchor="left")
        self.line((self.x(1), y), (self.x(self.time), y), colour=theme.LIGHT, width=1)
        for cut in trace.cuts:
            self.line((self.x(cut - 0.5), y - 9), (self.x(cut - 0.5), y + 9), colour=theme.INK, width=1.3)
        for step in shown:
            radius = min(LARGEST, self.pitch / 2 + 2) * (trace.credit[step - 1] / self.most) ** 0.5
            if step - 1 in shown and step not in trace.cuts:
                width = round(min(max(radius, 0.4), 2.5), 1)  # so that a walk thins as it fades
                self.line((self.x(step), y), (self.x(step - 1), y), colour=theme.GRADIENT, width=width)
            self.disc((self.x(step), y), max(radius, 1.2), fill=theme.GRADIENT)
        if noted:
            at = (max(self.x(noted), 44), y + (23 if y == SAB_AT else 17))
            self.text(f"credit {amount(trace.credit[noted - 1])}", at, theme.GRADIENT, 13, bold=True)

    def jump(self, edge: Edge, side: int, forward: bool = False, **look: Any) -> tuple[float, float]:
        """An arc over SAB's lane if `side` is 1, and under it if `side` is -1."""
        steps = (edge.source, edge.step) if forward else (edge.step, edge.source)
        start, end = ((self.x(step), SAB_AT - 13 * side) for step in steps)
        rise = (10 + 70 * (edge.step - edge.source) / self.time) * (1 if side > 0 else -0.6)
        return self.arc(start, end, rise, **look)

    def jumps(self, trace: Trace, hop: Hop) -> None:
        own = sorted(of_the_output(trace, trace.reads), key=lambda edge: abs(edge.weight))
        colour = theme.METHOD if hop == Hop.READ else theme.GRADIENT
        widths = [1 + 2.5 * min(abs(edge.weight), 1) for edge in own]
        tops = [self.jump(e, 1, hop == Hop.READ, colour=colour, width=w) for e, w in zip(own, widths, strict=True)]
        if own:
            x, y = min(tops, key=lambda top: top[1])
            kind = "read" if hop == Hop.READ else "jump"
            words = f"a {kind}, with weight" if len(own) == 1 else f"the thickest {kind} has weight"
            self.text(f"{words} {own[-1].weight:.3g}", (x, y - 11), colour, bold=True)
        for edge in of_the_output(trace, trace.thresholds):
            if edge.gradient and hop >= Hop.JUMP:
                x, y = self.jump(edge, -1, colour=colour, dash="dash")
                self.text("to the threshold's memory", (x, y + 12), colour, 13)
        notable = FAINT * max((edge.gradient for edge in own), default=0)
        for edge in trace.reads:
            if hop == Hop.ONWARD and edge.step < trace.output_step and edge.gradient > notable:
                self.jump(edge, 1, colour=theme.tint(theme.GRADIENT, 0.55), width=1.2)

    def inputs(self, names: Sequence[str], traces: Traces) -> None:
        for step in range(1, self.time + 1):
            x = self.x(step)
            is_output = step == traces.sab.output_step
            name = names[step - 1][:5] if names and self.pitch >= 16 else ""
            fill = theme.tint(theme.METHOD, 0.22) if step in traces.sab.stored else theme.PALE
            fill, ink = (theme.INK, theme.PAPER) if is_output else (fill, theme.INK)
            box = Box(x, self.inputs_at, 0.88 * self.pitch, 24)
            self.box(box, theme.plain(name), fill, ink=ink, size=13 if len(name) <= 2 else 10)
            if self.pitch >= 20 or is_output or step % (10 * (1 + self.time // 200)) == 0:
                self.text(str(step), (x, box.y + 24), theme.INK if is_output else theme.GREY, 11, bold=is_output)
            hover = f"step {step}{theme.plain(f' ({names[step - 1]})') if names else ''}: credit "
            hover += amount(traces.sab.credit[step - 1])
            self.target(self.column(step), hover, output_step=step)


def finding(traces: Traces, hop: Hop, landing: int) -> str:
    trace = traces.sab
    now = trace.output_step
    reads = theme.count(len(of_the_output(trace, trace.reads)), "memory", "memories")
    if hop == Hop.READ or not landing:
        return f"Step {now} reads {reads}"
    if hop == Hop.ONWARD:
        reached = ", ".join(str(step) for step in trace.reached if step <= FIRST_STEPS) or "none"
        return f"Step {now} reads {reads}. Of steps 1 to {FIRST_STEPS}, its credit reaches {reached}"
    for edge in of_the_output(trace, trace.thresholds):
        if edge.gradient:
            credit = amount(trace.credit[edge.source - 1])
            return f"Step {edge.source} is not read, but it sets the threshold, and gets a credit of {credit}"
    jumped, walked = (amount(each.credit[landing - 1]) for each in traces[:2])
    return f"Step {now} sends step {landing} a credit of {jumped} with jumps, and {walked} by walking alone"


def paths_picture(traces: Traces, inputs: Sequence[str], stamp: str, hop: Hop, walks: bool) -> Picture:
    """`inputs` names each step, if it is not empty. `walks` adds the two routes that have no jumps."""
    reads = of_the_output(traces.sab, traces.sab.reads)
    landing = max(reads, key=lambda edge: abs(edge.weight)).source if reads and hop > Hop.READ else 0
    lanes = Lanes(traces, walks)
    for step in {landing, traces.sab.output_step} - {0}:
        lanes.box(lanes.column(step))
    lanes.jumps(traces.sab, hop)
    lanes.lane("", traces.sab, reached_by(traces.sab, hop), SAB_AT, landing)
    if walks:
        lanes.text(f"{theme.coloured('With jumps', theme.METHOD)}, as in SAB", (0, 10), anchor="left")
        full = f"{theme.coloured('Walk only', theme.DENSE)}, as in full BPTT"
        lanes.lane(full, traces.full, traces.full.reached, FULL_AT, landing)
        truncated = f"{theme.coloured('Walk only, with cuts', theme.RIVAL)}, as in truncated BPTT"
        lanes.lane(truncated, traces.truncated, traces.truncated.reached, TRUNCATED_AT, landing)
    lanes.inputs(inputs, traces)
    subtitle = f"A disc's area is the credit from step {traces.sab.output_step}'s output. "
    subtitle += "Bars are cuts, and teal steps are stored."
    return Picture(finding(traces, hop, landing), [lanes], stamp, subtitle)
