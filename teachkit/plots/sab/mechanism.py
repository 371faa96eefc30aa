"""How copy-100 copies: what its answers become when one part of its state comes from another sequence."""

from teachkit.experiments.records import Record
from teachkit.experiments.sab.mechanism import ANSWERS, PARTS, Mechanism, Swap
from teachkit.plots import Box, Drawing, Picture, theme
from teachkit.plots.sab.tape import PITCH, digit_boxes

LEFT = 126  # pixels, for the names of the rows
OWN = (theme.PALE, theme.INK)
DONOR = (theme.INK, theme.PAPER)


def swap_picture(record: Record[Mechanism], part: str, number: int) -> Picture:
    """One swap on one sequence. Whatever comes from the donor is in reversed colours."""
    own = record.values.symbols
    donor = record.values.donor_symbols
    swap = record.values.of(part)[number - 1]
    before = Drawing(450, 190, "What goes in")
    after = Drawing(450, 190, "What comes out")
    for name, digits, y, (fill, ink) in [("the digits", own, 30, OWN), ("the donor's digits", donor, 156, DONOR)]:
        before.text(name, (0, y), anchor="left")
        for digit, box in zip(digits, digit_boxes(LEFT, y), strict=True):
            before.box(box, str(digit), fill=fill, ink=ink, size=19, bold=True)
    before.text("the memories", (0, 93), anchor="left")
    for memory in range(len(own) // 2):
        is_swapped = part == "memory" and memory + 1 == number
        digits, (fill, ink), y = (donor, DONOR, 138) if is_swapped else (own, OWN, 48)
        box = Box(LEFT + PITCH * (2 * memory + 1) - 2, 93, 2 * PITCH - 8, 30)
        before.box(box, f"{digits[2 * memory]} {digits[2 * memory + 1]}", fill=fill, ink=ink, size=16, bold=True)
        before.arrow(
            (box.x, y), box.bottom() if is_swapped else box.top(), colour=theme.INK if is_swapped else theme.LIGHT
        )

    after.text("the answers", (0, 93), anchor="left")
    after.text("how often it is<br>the donor's (%)", (0, 138), theme.GREY, 13, "left")
    boxes = digit_boxes(LEFT, 93)
    for box, said, theirs, share in zip(boxes, swap.example, donor, swap.donor, strict=True):
        fill, ink = DONOR if said == theirs else OWN
        after.box(box, str(said), fill=fill, ink=ink, size=19, bold=True)
        after.text(f"{100 * share:.0f}", (box.x, 134), theme.INK if share > 0.5 else theme.GREY, 13, bold=share > 0.5)
    if part != "memory":
        x = boxes[number - 1].x - (0 if part == "read" else PITCH / 2)
        label = after.box(
            Box(min(x, 394), 30, 112, 28), f"the donor's {part}", fill=theme.INK, ink=theme.PAPER, size=13
        )
        after.arrow((x, label.bottom()[1]), (x, 74), colour=theme.INK)
    stamp = theme.measured(
        "{model} at delay {delay}. The percentages are of {sequences} sequences.".format(**record.settings)
    )
    return Picture(
        finding(swap),
        [before, after],
        stamp,
        "Whatever comes from a second sequence, the donor, is in reversed colours.",
    )


def finding(swap: Swap) -> str:
    changed = [str(answer) for answer, share in zip(ANSWERS, swap.donor, strict=True) if share > 0.5]
    swapped = f"Swapping {PARTS[swap.part].format(swap.number)}"
    if not changed:
        return f"{swapped} leaves every answer right in at least {min(swap.own):.0%} of sequences"
    return f"{swapped} turns {'answer' if len(changed) == 1 else 'answers'} {' and '.join(changed)} into the donor's"
