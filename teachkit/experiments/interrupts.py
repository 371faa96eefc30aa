"""Ctrl-C and SIGTERM, raised as exceptions at a moment when a run can be saved."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager


@contextmanager
def handling(numbers: list[int], handler: Callable[[int, object], object]) -> Iterator[None]:
    """Only the main thread gets signals. A handler that was not set from Python could not be put back, so it stays."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    taken = [number for number in numbers if on_main_thread and signal.getsignal(number) is not None]
    before = {number: signal.signal(number, handler) for number in taken}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def exiting_on_sigterm() -> AbstractContextManager[None]:
    """SIGTERM raises SystemExit, unless the program has a handler of its own."""
    is_unhandled = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    return handling([signal.SIGTERM] if is_unhandled else [], lambda number, _: sys.exit(128 + number))


@contextmanager
def held_back() -> Iterator[None]:
    """A signal that arrives inside this block is raised at its end."""
    arrived: list[int] = []
    with handling([signal.SIGTERM, signal.SIGINT], lambda number, _: arrived.append(number)):
        yield
    for number in arrived:
        signal.raise_signal(number)
