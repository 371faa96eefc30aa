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

import psutil
import torch

from teachkit_kernels.cpu.threads import OPENMP

INTERVAL = 0.5  # seconds that one look at the machine takes
SLACK = 0.3  # the share of a core that we can spare, such as for an idle browser


def stop_when_busy() -> None:
    """Does nothing without GNU OpenMP, on one thread, or if the user has said how threads should wait."""
    if OPENMP and torch.get_num_threads() > 1 and not {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"} & set(os.environ):
        Thread(target=watch, daemon=True).start()


def watch() -> None:
    while True:
        allow_spinning(not is_busy())


def is_busy() -> bool:
    """Watches our cores for a moment, and says whether other programs left too few of them for torch's threads."""
    cores = os.sched_getaffinity(0)
    start = time.process_time()
    percents = psutil.cpu_percent(INTERVAL, percpu=True)
    ours = (time.process_time() - start) / INTERVAL  # in cores, as are the next two
    used = sum(percent for core, percent in enumerate(percents) if core in cores) / 100
    left = len(cores) - (used - ours)
    return left < torch.get_num_threads() - SLACK


def allow_spinning(allowed: bool) -> None:
    """Ends the calling thread's own team, or gives it one that is larger than the machine."""
    library = ctypes.CDLL(torch._C.__file__)
    if allowed:
        library.omp_pause_resource_all(1)
    else:
        library.GOMP_parallel(library.free, None, library.omp_get_num_procs() + 1, 0)  # free(NULL) does nothing
