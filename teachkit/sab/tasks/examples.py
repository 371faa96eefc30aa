"""A torch Dataset of (x, target) pairs, as a task."""

import sys
import zlib
from collections.abc import Iterator, Mapping, Sequence, Sized
from typing import Any

import torch
from torch import Generator, Tensor
from torch.nn.functional import pad
from torch.utils.data import Dataset, IterableDataset, Subset

from teachkit import checks
from teachkit.data import drawing_from, generator
from teachkit.data.splits import SPLITS
from teachkit.sab.tasks.task import BATCH, IGNORED, Batch, Task, count_targets


def require_examples(name: str, dataset: object, fewest: int) -> None:
    listed = isinstance(dataset, Dataset | Sequence) and not isinstance(dataset, IterableDataset | str)
    if not listed or not isinstance(dataset, Sized):
        raise ValueError(
            f"{name} must be an instance of sab.Task, or a Dataset of (x, target) pairs with a length, got {dataset!r}"
        )
    if len(dataset) < fewest:
        raise ValueError(f"{name} must have at least {fewest} examples, got {len(dataset)}")


def split_up(dataset: Any) -> dict[str, Dataset]:
    """A tenth for validation, a tenth for the test, and the rest for training. The shuffle is always the same."""
    require_examples("task", dataset, fewest=len(SPLITS))
    order = torch.randperm(len(dataset), generator=generator(0, "test")).tolist()
    tenth = max(1, len(dataset) // 10)
    return {
        "train": Subset(dataset, order[2 * tenth :]),
        "validation": Subset(dataset, order[:tenth]),
        "test": Subset(dataset, order[tenth : 2 * tenth]),
    }


class Examples(Task):
    """Datasets for training, validation and the test. Every example is read once at the start, to check it.

    Tokens become one-hot vectors. `vocabulary` is their number, if a trained model has fixed it.
    """

    test_size = None

    def __init__(self, given: Any, vocabulary: int = 0) -> None:
        self.splits: dict[str, Any] = dict(given) if isinstance(given, Mapping) else split_up(given)
        if set(self.splits) != set(SPLITS):
            raise ValueError(f"a dict of Datasets must have the keys {', '.join(SPLITS)}, got {list(self.splits)}")
        self.checksum = 0
        self.checksums: dict[str, list[int]] = {split: [] for split in SPLITS}  # of each example's x
        self.shapes: set[tuple[int, tuple[int, ...]]] = set()  # each length, with the shape of its target
        self.input_size = vocabulary
        self.output_size = 2
        for split, dataset in self.splits.items():
            require_examples(f"task[{split!r}]", dataset, fewest=1)
        (first,) = self.read("train", [0], generator(0, "test"))
        for split in SPLITS:
            self.read_through(split, first)

        x, target = first
        self.lengths = {time for time, _ in self.shapes}
        self.each_step = targets_each_step(self.shapes, target.is_floating_point())
        self.metric = "mse" if target.is_floating_point() else "accuracy"
        if x.is_floating_point():
            self.input_size = x.shape[1]
        if target.is_floating_point():
            self.output_size = target[0].numel() if self.each_step else target.numel()

    def read(self, split: str, rows: list[int], random: Generator) -> list[Batch]:
        """If the Dataset draws torch's random numbers, they follow from `random`."""
        with drawing_from(random):
            return [as_tensors(self.splits[split][row]) for row in rows]

    def read_in_order(self, split: str, size: int) -> Iterator[list[Batch]]:
        for number, rows in enumerate(torch.arange(len(self.splits[split]))[:size].split(BATCH)):
            yield self.read(split, rows.tolist(), generator(0, split, number))

    def read_through(self, split: str, first: Batch) -> None:
        """Checks every example, adds it to the checksum, and makes room for its tokens and classes."""
        counted = 0
        for pairs in self.read_in_order(split, len(self.splits[split])):
            for pair in pairs:
                if kind(pair) != kind(first):
                    raise ValueError(f"every example must be like the first, with {kind(first)}, got {kind(pair)}")
                self.shapes.add((len(pair.x), tuple(pair.target.shape)))
                self.checksums[split].append(zlib.crc32(pair.x.cpu().numpy().tobytes()))
            xs = torch.cat([x.flatten() for x, _ in pairs])
            targets = torch.cat([target.flatten() for _, target in pairs])
            self.checksum = crc32(Batch(xs, targets), self.checksum)
            self.input_size = max(self.input_size, int(xs.max()) + 1)
            self.output_size = max(self.output_size, int(targets.max()) + 1)
            counted += count_targets(targets)
        if not counted:
            raise ValueError(f"the {split} examples must have a target that counts, got only {IGNORED}")

    def stack(self, pairs: list[Batch]) -> Batch:
        """One batch. A short sequence is padded by repeating itself, so that a padded step is like any other."""
        steps = torch.arange(max(len(x) for x, _ in pairs))
        x = torch.stack([x[steps % len(x)] for x, _ in pairs])  # [batch, time] or [batch, time, input_size]
        if not x.is_floating_point():
            x = torch.zeros(*x.shape, self.input_size).scatter_(2, x[..., None], 1)
        if len(self.lengths) == 1:
            return Batch(x, torch.stack([target for _, target in pairs]))
        return Batch(x, torch.stack([self.padded_target(pair, len(steps)) for pair in pairs]))

    def padded_target(self, pair: Batch, time: int) -> Tensor:
        """[time, outputs], which is NaN or IGNORED at the steps that have no target."""
        end = len(pair.x)
        target = pair.target.reshape(end if self.each_step else 1, -1)
        nothing = torch.nan if target.is_floating_point() else IGNORED
        return pad(target, (0, 0, end - len(target), time - end), value=nothing)

    def batch(self, size: int, random: Generator) -> Batch:
        rows = torch.randint(len(self.splits["train"]), (size,), generator=random)
        return self.stack(self.read("train", rows.tolist(), random))

    def held_out(self, split: str, size: int) -> Iterator[Batch]:
        return map(self.stack, self.read_in_order(split, size))

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        return super().loss(*without_nan(outputs, target))

    def metrics(self, outputs: Tensor, target: Tensor) -> dict[str, Tensor]:
        return super().metrics(*without_nan(outputs, target))

    def training_checksums(self) -> set[int]:
        return set(self.checksums["train"])

    def leave_out(self, trained_on: set[int]) -> None:
        """An example that this data holds in its training split too is simply a common one, and stays."""
        moved = trained_on - self.training_checksums()
        kept = [row for row, checksum in enumerate(self.checksums["test"]) if checksum not in moved]
        if not kept:
            raise ValueError(
                "the run was trained on all of this Dataset's test examples: test it on others, "
                "or pass sab.load(run) in place of the run to score these"
            )
        if left_out := len(self.checksums["test"]) - len(kept):
            print(f"Left out of the test: {left_out:,} examples that the run was trained on.", file=sys.stderr)
        self.splits["test"] = Subset(self.splits["test"], kept)

    def describe(self) -> dict[str, Any]:
        sizes = {split: len(checksums) for split, checksums in self.checksums.items()}
        checksum = {"crc32": self.checksum} if fingerprint(self) else {}
        return {"class": "Examples", **checksum, "sizes": sizes}


def as_tensors(pair: Any) -> Batch:
    """One example. Its x is int64 tokens [time] or float32 [time, input_size], and its target int64 or float32."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError(f"a Dataset's example must be a pair (x, target), got {type(pair).__name__}")
    x, target = (torch.as_tensor(each).detach() for each in pair)
    if not x.numel():
        raise ValueError("an example's x must have at least one step, got none")
    if x.ndim == 1 and not x.is_floating_point():
        x = x.long()
        checks.at_least(0, token=int(x.min()))
    else:
        x = x.float()
        checks.shape("an example's x, unless it is whole-number tokens,", x, time=None, input_size=None)
    if not x.isfinite().all() or not target.isfinite().all():
        raise ValueError("an example's x and target must be finite, got NaN or infinity")
    return Batch(x, target.float() if target.is_floating_point() else target.long())


def kind(pair: Batch) -> str:
    x = f"{pair.x.shape[1]} features" if pair.x.is_floating_point() else "tokens"
    return f"{x} and a {pair.target.dtype} target"


def targets_each_step(shapes: set[tuple[int, tuple[int, ...]]], floats: bool) -> bool:
    """Whether the targets are for every step or for the last, from each length and the shape of its target."""
    time, shape = min(shapes)
    if floats and time > 1 and shapes == {(time, (time,))}:
        raise ValueError(
            f"a target of {time} floats for {time} steps could mean two things: give it the shape [{time}, 1] "
            f"for one number at every step, or [1, {time}] for {time} numbers at the last step"
        )
    if all(other == (length, *shape[1:]) for length, other in shapes):
        return True
    one_step = shape[:-1] in [(), (1,)] if floats else shape in [(), (1,)]
    if one_step and all(other == shape for _, other in shapes):
        return False
    found = ", ".join(f"{list(other)} for {length} steps" for length, other in sorted(shapes)[:3])
    raise ValueError(f"the targets must all be for the last step, or all have one entry for each step, got {found}")


def without_nan(outputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """If steps were padded with NaN, the others as sequences of one step: [answers, 1, outputs]."""
    if not target.isnan().any():
        return outputs, target
    counted = ~target[..., 0].isnan()  # [batch, time]
    return outputs[counted][:, None], target[counted][:, None]


def fingerprint(task: Task) -> dict[str, int]:
    """The checksum of one batch. A task that draws NumPy's or Python's random numbers has none that comes again."""
    checksum, again = (crc32(task.batch(BATCH, generator(0, "train"))) for _ in range(2))
    return {"crc32": checksum} if again == checksum else {}


def crc32(batch: Batch, so_far: int = 0) -> int:
    numbers = torch.cat([batch.x.flatten(), batch.target.flatten().float()])
    return zlib.crc32(numbers.cpu().numpy().tobytes(), so_far)
