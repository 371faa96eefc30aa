"""How copy-100 copies, found by swapping one part of its state for the same part from another sequence.

The other sequence, the donor, has a different symbol at every place. So an answer that becomes the donor's symbol
must have come from the part that was swapped.
"""

from dataclasses import asdict, dataclass
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from teachkit import sab
from teachkit.data import generator
from teachkit.experiments import records
from teachkit.experiments.markdown import markdown
from teachkit.experiments.records import Record, Stored
from teachkit.experiments.study import Job, Measurement
from teachkit.sab import SAB, Copying, State

NAME = "how-it-copies"
MODEL = "copy-100"
DELAY = 100
SEQUENCES = 256
ANSWERS = range(1, Copying.SYMBOLS + 1)
EXAMPLE = 1  # the sequence whose answers are kept
REWOUND_AT = 5
REWOUND_TO = 3
PARTS = {  # what can be swapped, and the words for number n of it
    "memory": "memory {}",
    "read": "the read at answer {}",
    "h": "h before answer {}",
    "c": "c before answer {}",
}

Edits = dict[int, dict[str, Tensor]]  # by answer: the parts of the state that are replaced before it


@dataclass(frozen=True)
class Swap:
    """What one swap did. Each list has an entry for each of the ten answers."""

    part: str
    number: int
    own: list[float]  # the share of sequences that still gave their own symbol
    donor: list[float]  # the share that gave the donor's
    example: list[int]  # what the example sequence answered


@dataclass(frozen=True)
class Mechanism:
    symbols: list[int]  # of the example sequence
    donor_symbols: list[int]
    attention: list[list[float]]  # [answer][memory]: the mean weight on the first ten memories, with nothing swapped
    swaps: list[Swap]
    rewound: list[int]  # the memory that each answer reads most, when h before answer 5 is h before answer 3 again

    def of(self, part: str) -> list[Swap]:
        return [swap for swap in self.swaps if swap.part == part]


class Played(NamedTuple):
    said: Tensor  # [batch, answers]
    before: list[State]  # the state before each answer
    attention: Tensor  # [batch, answers, 10]: the weights on the first ten memories


def play(model: SAB, state: State, edits: Edits) -> Played:
    """The ten answers, from the state after the marker."""
    blank = Copying(DELAY).example().x[:, -1:].expand(len(state.h), 1, -1)
    said = []
    before = []
    attention = []
    for answer in ANSWERS:
        state = state._replace(**edits.get(answer, {}))  # type: ignore[arg-type]
        before.append(state)
        run = model(blank, state)
        said.append(run.outputs[:, 0].argmax(-1))
        attention.append(run.attention[:, 0, : len(ANSWERS)])
        state = run.state
    return Played(torch.stack(said, 1), before, torch.stack(attention, 1))


def swapping(part: str, number: int, own: Played, donor: Played) -> Edits:
    """The edits that take one part from the donor's states. A memory keeps its key: only its contents are swapped."""
    if part == "memory":
        memory = own.before[0].memory.clone()
        memory[:, number - 1] = donor.before[0].memory[:, number - 1]
        return {1: {"memory": memory}}
    theirs = donor.before[number - 1]
    if part == "read":  # this one step reads the donor's memories
        afterwards = {number + 1: {"memory": own.before[number].memory}} if number + 1 in ANSWERS else {}
        return {number: {"memory": theirs.memory}} | afterwards
    return {number: {part: getattr(theirs, part)}}


@torch.no_grad()
def intervene(model: SAB, sequences: int) -> Mechanism:
    random = generator(0, "test")
    kinds = Copying.MARKER - 1
    symbols = torch.randint(1, kinds + 1, (sequences, len(ANSWERS)), generator=random)
    shift = torch.randint(1, kinds, symbols.shape, generator=random)
    donor_symbols = (symbols - 1 + shift) % kinds + 1

    def unedited(shown: Tensor) -> Played:
        up_to_marker = Copying(DELAY).sequences(shown).x[:, : -len(ANSWERS)]
        return play(model, model(up_to_marker).state, {})

    own = unedited(symbols)
    donor = unedited(donor_symbols)
    swaps = []
    for part, number in product(PARTS, ANSWERS):
        said = play(model, own.before[0], swapping(part, number, own, donor)).said
        swaps.append(Swap(part, number, shares(said == symbols), shares(said == donor_symbols), said[EXAMPLE].tolist()))
    attention = [shares(weights) for weights in own.attention.unbind(1)]
    rewound = play(model, own.before[0], {REWOUND_AT: {"h": own.before[REWOUND_TO - 1].h}})  # does h keep the place?
    most_read = (rewound.attention.mean(0).argmax(-1) + 1).tolist()  # [answers]
    return Mechanism(symbols[EXAMPLE].tolist(), donor_symbols[EXAMPLE].tolist(), attention, swaps, most_read)


def shares(values: Tensor) -> list[float]:
    """The mean over sequences."""
    return [round(share, 3) for share in values.float().mean(0).tolist()]


def measure(job: Job) -> Stored:
    settings = {"model": MODEL, "delay": DELAY, "sequences": SEQUENCES}
    return records.make(NAME, settings, asdict(intervene(sab.pretrained(MODEL), SEQUENCES)))


def parse(stored: Stored) -> Record[Mechanism]:
    return records.parse(stored, lambda values: Mechanism(**values | {"swaps": [Swap(**s) for s in values["swaps"]]}))


def table(stored: Stored) -> str:
    """For each answer: where it looks, and which swaps turn it into the donor's symbol."""
    mechanism = parse(stored).values
    rows = []
    for answer, weights in zip(ANSWERS, mechanism.attention, strict=True):
        looks_at = f"memory {weights.index(max(weights)) + 1} ({max(weights):.0%})"
        decisive = [
            f"{PARTS[swap.part].format(swap.number)} ({swap.donor[answer - 1]:.0%})"
            for swap in mechanism.swaps
            if swap.donor[answer - 1] > 0.5
        ]
        rows.append([answer, looks_at, ", ".join(decisive)])
    header = ["answer", "most attention on", "swaps that make it the donor's symbol (share of sequences)"]
    rewound = ", ".join(map(str, mechanism.rewound))
    return (
        f"{markdown(header, rows)}\n\nWhen h before answer {REWOUND_AT} is set back to h before answer {REWOUND_TO}, "
        f"the ten answers attend most to memories {rewound}."
    )


STUDY = Measurement("How copy-100 copies, by swapping its memories and states", measure, table)
