"""Stops torch's threads from spinning while other programs want the cores.

An OpenMP thread spins for milliseconds as it waits for the others. On a quiet machine that is the fastest way to wait.
On a busy one it holds a core that the others need, and each small operation then takes a whole time slice.

The variables that control spinning are read as torch is imported, which is too early for us. But GNU OpenMP also stops
spinning whenever it has more threads than cores (see its manual, on GOMP_SPINCOUNT). So while the machine is busy, we
keep a team of idle threads. The number of threads that do the work never changes, and so neither does any result.
"""

import ctypes
import os
import time
from threading import Thread

import torch

from teachkit_kernels.cpu.threads import OPENMP

INTERVAL = 0.5  # seconds between two looks at the machine
BUSY = 30  # how often we lose a core in each second of our work; a time slice is 3 to 24 ms


def stop_when_busy() -> None:
    """Does nothing without GNU OpenMP, on one thread, or if the user has said how threads should wait."""
    if OPENMP and torch.get_num_threads() > 1 and not {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"} & set(os.environ):
        Thread(target=watch, daemon=True).start()


def watch() -> None:
    while True:
        allow_spinning(not is_busy())


def is_busy() -> bool:
    """Waits until this process has done some work, and says whether it was often made to give way."""
    lost_before = times_preempted()
    start = time.process_time()
    while True:
        time.sleep(INTERVAL)
        work = time.process_time() - start
        if work > INTERVAL / 10:
            return times_preempted() - lost_before > BUSY * work


def times_preempted() -> int:
    import resource  # which Windows lacks

    return resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw


def allow_spinning(allowed: bool) -> None:
    """Ends the calling thread's own team, or gives it one that is larger than the machine."""
    library = ctypes.CDLL(torch._C.__file__)
    if allowed:
        library.omp_pause_resource_all(1)
    else:
        library.GOMP_parallel(library.free, None, library.omp_get_num_procs() + 1, 0)  # free(NULL) does nothing
