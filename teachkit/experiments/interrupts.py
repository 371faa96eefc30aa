"""Ctrl-C and SIGTERM, raised as exceptions at a moment when a run can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

USUAL_HANDLERS: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}


class Interrupts:
    def __init__(self) -> None:
        self.holding = False
        self.waiting: int | None = None  # a signal that arrived while they were held back

    @contextmanager
    def caught(self) -> Iterator[None]:
        """Handles both signals, unless the program has a handler of its own. Only the main thread gets signals."""
        on_main_thread = threading.current_thread() is threading.main_thread()
        taken = [number for number, usual in USUAL_HANDLERS.items() if signal.getsignal(number) == usual]
        for number in taken if on_main_thread else ():
            signal.signal(number, self.handle)
        try:
            yield
        finally:
            for number in taken if on_main_thread else ():
                signal.signal(number, USUAL_HANDLERS[number])

    @contextmanager
    def held_back(self) -> Iterator[None]:
        """A signal that arrives inside this block is raised at its end."""
        self.holding = True
        try:
            yield
        finally:
            self.holding = False
        if self.waiting is not None:
            self.handle(self.waiting)

    def handle(self, number: int, frame: FrameType | None = None) -> None:
        if self.holding:
            self.waiting = number
            return
        self.waiting = None
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
