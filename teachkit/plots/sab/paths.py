"""Gradient paths: the credit that one output sends to each step, by jumping and by walking."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

from teachkit.plots import Box, Drawing, Picture, theme
from teachkit.sab.credit import Edge, Trace

WIDTH = 924
SAB_AT, FULL_AT, TRUNCATED_AT = 100, 176, 244  # heights, in pixels
LARGEST = 12  # the radius of the mark with the most credit
FAINT = 0.2  # an onward jump is drawn if it carries this share of the gradient of the largest jump


class Hop(IntEnum):
    """How far the credit has been followed."""

    READ = 1  # the output's step reads some memories
    JUMP = 2  # credit lands on the steps that stored them
    LOCAL = 3  # it walks back from those steps, and from the output's, to the nearest cut
    ONWARD = 4  # each of those steps passes it on through its own reads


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

    def __init__(self, trace: Trace, walks: Sequence[Trace]) -> None:
        self.inputs_at = TRUNCATED_AT + 48 if walks else FULL_AT
        super().__init__(WIDTH, self.inputs_at + 36)
        self.time = len(trace.credit)
        self.pitch = min(40, WIDTH / self.time)
        self.most = max(max(each.credit) for each in (trace, *walks)) or 1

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
        self.disc((self.x(trace.output_step), y), LARGEST, fill=theme.INK)  # where the gradient starts
        if noted:
            at = (max(self.x(noted), 70), y + (23 if y == SAB_AT else 17))
            credit = trace.credit[noted - 1]
            words, colour = (f"credit {amount(credit)}", theme.GRADIENT) if credit else ("no credit", theme.WRONG)
            self.text(f"step {noted}: {words}", at, colour, 13, bold=True)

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
        onward = [edge for edge in trace.reads if edge.step < trace.output_step and edge.gradient > notable]
        if hop == Hop.ONWARD and onward:
            tops = [self.jump(edge, 1, colour=theme.tint(theme.GRADIENT, 0.7), width=1.6) for edge in onward]
            x, y = min(tops)
            self.text("it jumps again", (max(x, 46), y - 17), theme.GRADIENT, 13)

    def inputs(self, names: Sequence[str], trace: Trace) -> None:
        for step in range(1, self.time + 1):
            x = self.x(step)
            is_output = step == trace.output_step
            name = names[step - 1][:5] if names and self.pitch >= 16 else ""
            fill = theme.tint(theme.METHOD, 0.22) if step in trace.stored else theme.PALE
            fill, ink = (theme.INK, theme.PAPER) if is_output else (fill, theme.INK)
            box = Box(x, self.inputs_at, 0.88 * self.pitch, 24)
            self.box(box, theme.plain(name), fill, ink=ink, size=13 if len(name) <= 2 else 10)
            if self.pitch >= 20 or is_output or step % (10 * (1 + self.time // 200)) == 0:
                self.text(str(step), (x, box.y + 24), theme.INK if is_output else theme.GREY, 11, bold=is_output)
            hover = f"step {step}{theme.plain(f' ({names[step - 1]})') if names else ''}: credit "
            hover += amount(trace.credit[step - 1])
            self.target(self.column(step), hover, output_step=step)


def finding(trace: Trace, walks: Sequence[Trace], hop: Hop, landing: int, needed: int) -> str:
    now = trace.output_step
    if hop == Hop.READ or not landing:
        return f"Step {now} reads {theme.count(len(of_the_output(trace, trace.reads)), 'memory', 'memories')}"
    if hop == Hop.ONWARD and needed:
        credit = f"a credit of {amount(trace.credit[needed - 1])}" if needed in trace.reached else "no credit"
        return f"The jump lands on step {landing}. The answer's digit arrived at step {needed}, which gets {credit}"
    title = f"Step {now} sends step {landing} a credit of {amount(trace.credit[landing - 1])}"
    return f"{title} with jumps, and {amount(walks[0].credit[landing - 1])} by walking alone" if walks else title


def paths_picture(
    trace: Trace, walks: Sequence[Trace], inputs: Sequence[str], stamp: str, hop: Hop, needed: int = 0
) -> Picture:
    """`walks` is empty, or holds the routes with no jumps: the whole one, and the one with cuts.

    `inputs` names each step, if it is not empty. `needed` is the step whose digit the output must repeat, if any.
    """
    reads = of_the_output(trace, trace.reads)
    landing = max(reads, key=lambda edge: abs(edge.weight)).source if reads and hop > Hop.READ else 0
    noted = needed if hop == Hop.ONWARD and needed else landing
    lanes = Lanes(trace, walks)
    for step in {noted, trace.output_step} - {0}:
        lanes.box(lanes.column(step))
    lanes.jumps(trace, hop)
    lanes.lane("", trace, reached_by(trace, hop), SAB_AT, noted)
    if walks:
        full, truncated = walks
        lanes.text(f"{theme.coloured('With jumps', theme.METHOD)}, as in SAB", (0, 10), anchor="left")
        name = f"{theme.coloured('Walk only', theme.DENSE)}, as in full BPTT"
        lanes.lane(name, full, full.reached, FULL_AT, noted)
        name = f"{theme.coloured('Walk only, with cuts', theme.RIVAL)}, as in truncated BPTT"
        lanes.lane(name, truncated, truncated.reached, TRUNCATED_AT, noted)
    lanes.inputs(inputs, trace)
    subtitle = "One network, with three routes back. " if walks else "Teal steps are stored. "
    subtitle += "Credit starts at the black disc. A larger green disc gets more. Bars are cuts."
    return Picture(finding(trace, walks, hop, landing, needed), [lanes], stamp, subtitle)
