"""How copy-100 copies: what its answers become when one part of its state comes from another sequence."""

from teachkit.experiments.records import Record
from teachkit.experiments.sab.mechanism import ANSWERS, PARTS, Mechanism, Swap
from teachkit.plots import Box, Drawing, Picture, theme
from teachkit.plots.sab.tape import PITCH, digit_boxes

LEFT = 126  # pixels, for the names of the rows
OWN = (theme.PALE, theme.INK)
DONOR = (theme.INK, theme.PAPER)


def swap_picture(record: Record[Mechanism], part: str, number: int) -> Picture:
    """One swap on one sequence. A swap of h or c stands beside that of the same answer's read."""
    mechanism = record.values
    swap = mechanism.of(part)[number - 1]
    panels = [going_in(mechanism, swap), coming_out(mechanism, swap, "What comes out")]
    title = finding(swap)
    if part in ("h", "c"):
        read = mechanism.of("read")[number - 1]
        panels = [coming_out(mechanism, each, outcome(each)) for each in (read, swap)]
        if swap.donor[number - 1] > 0.5 > read.donor[number - 1]:
            title = f"Answer {number} need not read its digit, because the step before hands it over in {part}"
    how = "{model} at delay {delay}. The percentages are of {sequences} sequences.".format(**record.settings)
    donor = "on other digits" if part == "memory" else f"whose answer {number} is {mechanism.donor_symbols[number - 1]}"
    key = f"The donor is a second run, {donor}. What comes from it is in reversed colours."
    return Picture(title, panels, theme.measured(how), key)


def going_in(mechanism: Mechanism, swap: Swap) -> Drawing:
    own = mechanism.symbols
    donor = mechanism.donor_symbols
    drawing = Drawing(450, 175, "What goes in")
    for name, digits, y, (fill, ink) in [("the digits", own, 30, OWN), ("the donor's digits", donor, 156, DONOR)]:
        drawing.text(name, (0, y), anchor="left")
        for digit, box in zip(digits, digit_boxes(LEFT, y), strict=True):
            drawing.box(box, str(digit), fill=fill, ink=ink, size=19, bold=True)
    drawing.text("the memories", (0, 93), anchor="left")
    for memory in range(len(own) // 2):
        is_swapped = swap.part == "memory" and memory + 1 == swap.number
        digits, (fill, ink), y = (donor, DONOR, 138) if is_swapped else (own, OWN, 48)
        box = Box(LEFT + PITCH * (2 * memory + 1) - 2, 93, 2 * PITCH - 8, 30)
        drawing.box(box, f"{digits[2 * memory]} {digits[2 * memory + 1]}", fill=fill, ink=ink, size=16, bold=True)
        end, colour = (box.bottom(), theme.INK) if is_swapped else (box.top(), theme.LIGHT)
        drawing.arrow((box.x, y), end, colour=colour)
    return drawing


def coming_out(mechanism: Mechanism, swap: Swap, heading: str) -> Drawing:
    drawing = Drawing(450, 175, heading)
    drawing.text("the answers", (0, 93), anchor="left")
    drawing.text("how often it is<br>the donor's", (0, 138), theme.GREY, 13, "left")
    boxes = digit_boxes(LEFT, 93)
    for box, said, theirs, share in zip(boxes, swap.example, mechanism.donor_symbols, swap.donor, strict=True):
        fill, ink = DONOR if said == theirs else OWN
        drawing.box(box, str(said), fill=fill, ink=ink, size=19, bold=True)
        drawing.text(f"{share:.0%}", (box.x, 134), theme.INK if share > 0.5 else theme.GREY, 12, bold=share > 0.5)
    if swap.part != "memory":
        x = boxes[swap.number - 1].x - (0 if swap.part == "read" else PITCH / 2)
        label = drawing.box(Box(min(x, 394), 30, 112, 28), f"the donor's {swap.part}", DONOR[0], ink=DONOR[1], size=13)
        drawing.arrow((x, label.bottom()[1]), (x, 74), colour=theme.INK)
    return drawing


def outcome(swap: Swap) -> str:
    effect = "the donor's digit comes out" if max(swap.donor) > 0.5 else "the donor's digit does not come out"
    return f"Swap {PARTS[swap.part].format(swap.number)}: {effect}"


def finding(swap: Swap) -> str:
    changed = [str(answer) for answer, share in zip(ANSWERS, swap.donor, strict=True) if share > 0.5]
    swapped = f"Swapping {PARTS[swap.part].format(swap.number)}"
    if not changed:
        return f"{swapped} leaves every answer right in at least {min(swap.own):.0%} of sequences"
    return f"{swapped} turns {'answer' if len(changed) == 1 else 'answers'} {' and '.join(changed)} into the donor's"
