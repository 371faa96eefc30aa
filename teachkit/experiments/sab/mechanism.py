"""How copy-100 copies, found by swapping one part of its state for the same part from another sequence.

The other sequence, the donor, has a different symbol at every place. So an answer that becomes the donor's symbol
must have come from the part that was swapped.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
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


def play(model: SAB, state: State, edit: Callable[[int, State], State]) -> Played:
    """The ten answers, from the state after the marker. `edit` may change the state before each answer."""
    blank = Copying(DELAY).example().x[:, -1:].expand(len(state.h), 1, -1)
    said = []
    before = []
    attention = []
    for answer in ANSWERS:
        state = edit(answer, state)
        before.append(state)
        run = model(blank, state)
        said.append(run.outputs[:, 0].argmax(-1))
        attention.append(run.attention[:, 0, : len(ANSWERS)])
        state = run.state
    return Played(torch.stack(said, 1), before, torch.stack(attention, 1))


def swapping(part: str, number: int, own: Played, donor: Played) -> Callable[[int, State], State]:
    """The edit that takes one part from the donor's states. A memory keeps its key: only its contents are swapped."""

    def edit(answer: int, state: State) -> State:
        theirs = donor.before[answer - 1]
        if part == "memory" and answer == 1:
            memory = state.memory.clone()
            memory[:, number - 1] = theirs.memory[:, number - 1]
            return state._replace(memory=memory)
        if part == "read" and answer == number:  # this one step reads the donor's memories
            return state._replace(memory=theirs.memory)
        if part == "read" and answer == number + 1:
            return state._replace(memory=own.before[answer - 1].memory)
        if part == "h" and answer == number:
            return state._replace(h=theirs.h)
        if part == "c" and answer == number:
            return state._replace(c=theirs.c)
        return state

    return edit


@torch.no_grad()
def intervene(model: SAB, sequences: int) -> Mechanism:
    random = generator(0, "test")
    kinds = Copying.MARKER - 1
    symbols = torch.randint(1, kinds + 1, (sequences, len(ANSWERS)), generator=random)
    shift = torch.randint(1, kinds, symbols.shape, generator=random)
    donor_symbols = (symbols - 1 + shift) % kinds + 1

    def unedited(shown: Tensor) -> Played:
        up_to_marker = Copying(DELAY).sequences(shown).x[:, : -len(ANSWERS)]
        return play(model, model(up_to_marker).state, lambda _, state: state)

    own = unedited(symbols)
    donor = unedited(donor_symbols)
    swaps = []
    for part in PARTS:
        for number in ANSWERS:
            said = play(model, own.before[0], swapping(part, number, own, donor)).said
            swaps.append(
                Swap(part, number, shares(said == symbols), shares(said == donor_symbols), said[EXAMPLE].tolist())
            )
    attention = [shares(weights) for weights in own.attention.unbind(1)]
    return Mechanism(symbols[EXAMPLE].tolist(), donor_symbols[EXAMPLE].tolist(), attention, swaps, rewind(model, own))


def rewind(model: SAB, own: Played) -> list[int]:
    """Tests whether h keeps the model's place, by setting h two steps back."""

    def edit(answer: int, state: State) -> State:
        return state._replace(h=own.before[REWOUND_TO - 1].h) if answer == REWOUND_AT else state

    attention = play(model, own.before[0], edit).attention.mean(0)  # [answers, memories]
    return (attention.argmax(-1) + 1).tolist()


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
