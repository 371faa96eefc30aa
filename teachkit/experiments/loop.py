"""The training loop. It knows nothing of either paper: a model, a gradient for each step, and a validation."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from teachkit import storage
from teachkit.experiments import interrupts

SAVE_EVERY = 15  # seconds, and that many again for each second that a save takes
STALL = 20  # skipped updates leave the weights as they are, so after this many in a row there is no way on


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0
    skipped: int = 0  # updates left out because the gradient overflowed
    stalled: int = 0  # how many of them in a row
    rewinds: int = 0  # returns to the best weights, after too many in a row
    best_step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)  # a row for each validation
    curve: list[list[float]] = field(default_factory=list)  # each step's loss and gradient norm, if asked for


@dataclass
class Training:
    """Iterate to train; it yields after every step. With a folder, it takes up where the last attempt left off.

    `backward(step)` fills the gradients and returns the loss. It must depend on the step and the weights alone:
    then a resumed run equals an unbroken one.
    """

    model: nn.Module
    optimizer: torch.optim.Optimizer
    backward: Callable[[int], Tensor]
    validate: Callable[[], dict[str, float]]  # the weights with the lowest "loss" are kept
    rates: Callable[[int], Sequence[float]]  # the learning rate of each of the optimizer's groups
    steps: int
    validate_every: int
    clip: float
    solved: Callable[[dict[str, float]], bool] = lambda _: False  # ends the run early
    snapshot_at: tuple[int, ...] = ()
    folder: Path | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # stored, so that `folders.claim` can tell runs apart
    writes: bool = True  # of several processes, all read the checkpoint and one writes it
    keeps_curve: bool = False

    def __post_init__(self) -> None:
        self.progress = Progress()
        self.kept: dict[str, Tensor] = {}  # weights under "best/" and "step/N/"
        self.checkpoint = self.folder and self.folder / storage.CHECKPOINT_FILE
        if self.checkpoint and self.checkpoint.exists():
            self.restore(self.checkpoint)
            self.validate_if_due()
        else:
            self.validate_if_due()
            self.save()

    @property
    def finished(self) -> bool:
        return self.progress.step >= self.steps or self.solved(self.progress.history[-1])

    def __iter__(self) -> Generator[Progress, None, None]:
        next_save = time.monotonic() + SAVE_EVERY
        try:
            while not self.finished:
                started = time.monotonic()
                self.optimizer.zero_grad()
                loss = self.backward(self.progress.step).detach()
                self.require_finite(loss)
                if started > next_save:  # only now are these weights known to give a finite loss
                    saving = time.monotonic()
                    self.save()
                    next_save = started + SAVE_EVERY * (1 + time.monotonic() - saving)
                with interrupts.held_back():  # until the weights, the optimizer and the step agree again
                    self.update(loss)
                self.validate_if_due()
                self.progress.seconds += time.monotonic() - started
                yield self.progress
        except (KeyboardInterrupt, SystemExit, GeneratorExit):
            self.save()
            raise
        self.save()

    def run(self, metric: str, progress: bool) -> None:
        """Trains to the end. Ctrl-C and SIGTERM save the run before they stop it."""
        bar = tqdm(total=self.steps, initial=self.progress.step, disable=not progress, leave=False, unit="step")
        with interrupts.exiting_on_sigterm(), bar, closing(iter(self)) as steps:
            for now in steps:
                bar.set_postfix({f"validation {metric}": now.history[-1][metric]}, refresh=False)
                bar.update()

    def summary(self) -> dict[str, Any]:
        return asdict(self.progress) | {"parameters": sum(each.numel() for each in self.model.parameters())}

    def require_finite(self, loss: Tensor) -> None:
        if not loss.isfinite():
            kept = f" The last good checkpoint is still in {self.folder}." if self.folder else ""
            raise FloatingPointError(
                f"the loss is {loss:g} after {self.progress.step} steps: lower the learning rate.{kept}"
            )

    def update(self, loss: Tensor) -> None:
        for group, rate in zip(self.optimizer.param_groups, self.rates(self.progress.step), strict=False):
            group["lr"] = rate
        norm = nn.utils.clip_grad_norm_(self.model.parameters(), self.clip, foreach=True)
        if self.keeps_curve:
            self.progress.curve.append([float(f"{each.nan_to_num():.4g}") for each in (loss, norm)])
        if norm.isfinite():
            self.optimizer.step()
            self.progress.stalled = 0
        else:
            self.progress.skipped += 1
            self.progress.stalled += 1
            if self.progress.stalled % STALL == 0:
                self.model.load_state_dict(storage.under("best", self.kept))
                self.progress.rewinds += 1
        self.progress.step += 1

    def validate_if_due(self) -> None:
        """Validates and keeps weights, if it is time to. A validation that was interrupted is still due."""
        step = self.progress.step
        history = self.progress.history
        if step in self.snapshot_at:
            self.keep(f"step/{step}")
        due = step % self.validate_every == 0 or step == self.steps
        if not due or (history and history[-1]["step"] == step):
            return
        row = {"step": step, **self.validate()}
        self.require_finite(torch.tensor(row["loss"]))
        if self.solved(row) or all(row["loss"] < earlier["loss"] for earlier in history):
            self.keep("best")
            self.progress.best_step = step
        history.append(row)

    def keep(self, name: str) -> None:
        weights = {key: value.to("cpu", copy=True) for key, value in self.model.state_dict().items()}
        self.kept |= storage.prefixed(name, weights)

    def save(self) -> None:
        if self.checkpoint and self.writes:
            tensors = self.kept | storage.prefixed("model", self.model.state_dict())
            for index, moments in self.optimizer.state_dict()["state"].items():
                tensors |= storage.prefixed(f"optimizer/{index}", moments)
            content = {"settings": self.settings, "progress": asdict(self.progress)}
            storage.save_tensors(self.checkpoint, "checkpoint", tensors, content)

    def restore(self, path: Path) -> None:
        tensors, content = storage.load_tensors(path, "checkpoint")
        self.progress = Progress(**content["progress"])
        self.kept = {name: tensor for name, tensor in tensors.items() if name.startswith(("best/", "step/"))}
        self.model.load_state_dict(storage.under("model", tensors))
        indices = {int(name.split("/")[0]) for name in storage.under("optimizer", tensors)}
        moments = {index: storage.under(f"optimizer/{index}", tensors) for index in indices}
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})
