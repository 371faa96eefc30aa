import os
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest
import torch

from teachkit_kernels.cpu import spinning, threads


def test_a_ctrl_c_that_ctypes_drops_is_raised_again(monkeypatch):
    """To the caller that looks like a parallel region in which its own thread did nothing."""
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(threads, "OPENMP", lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        threads.split(lambda lo, hi: None, 2)


@pytest.mark.skipif(threads.OPENMP is None, reason="it needs GNU OpenMP")
def test_an_idle_team_outnumbers_the_cores_until_spinning_is_allowed_again():
    def count_threads():
        before = {each.id for each in psutil.Process().threads()}
        spinning.allow_spinning(False)
        team = {each.id for each in psutil.Process().threads()} - before
        spinning.allow_spinning(True)
        time.sleep(0.2)  # for the system to forget the threads
        return len(team), team & {each.id for each in psutil.Process().threads()}

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(count_threads).result() == (len(os.sched_getaffinity(0)), set())


@pytest.mark.parametrize(
    ("percents", "our_cores", "busy"),
    [
        ([100, 100], 1.9, False),  # an idle browser
        ([100, 100], 1.3, True),  # another program wants a whole core
        ([100, 5], 1.0, False),  # our second thread sleeps, and its core is free
        ([100, 100, 100, 100], 2.0, False),  # the other two cores are not ours
    ],
)
def test_the_machine_is_busy_if_other_programs_take_a_good_part_of_our_cores(monkeypatch, percents, our_cores, busy):
    seconds_of_work = iter([0, our_cores * spinning.INTERVAL])
    monkeypatch.setattr(spinning, "time", SimpleNamespace(process_time=seconds_of_work.__next__))
    monkeypatch.setattr(spinning, "os", SimpleNamespace(sched_getaffinity=lambda _: {0, 1}))
    monkeypatch.setattr(spinning, "psutil", SimpleNamespace(cpu_percent=lambda _, percpu: percents))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    assert spinning.is_busy() == busy
