"""What a study is: something that can be measured again into a record, and printed from one."""

from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar

import torch
from tqdm import tqdm

from teachkit.experiments.records import Stored

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Job:
    """One request to run a study."""

    name: str
    home: Path  # the folder of this hardware's records, where the study may keep its runs
    data: str | Path | None = None
    device: str = "cpu"
    processes: int = 1

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The work on each item, in order. The processes share the machine's threads."""
        threads = max(1, torch.get_num_threads() // self.processes)
        with ProcessPoolExecutor(self.processes, get_context("spawn"), torch.set_num_threads, (threads,)) as pool:
            results = map(work, items) if self.processes == 1 else pool.map(work, items)
            return list(tqdm(results, self.name, len(items), leave=False, unit="run"))


@dataclass(frozen=True)
class Measurement:
    """A study as `teachkit reproduce` sees it: `measure` makes its record, and `table` prints one as Markdown."""

    title: str
    measure: Callable[[Job], Stored]
    table: Callable[[Stored], str]
    needs_data: bool = False
