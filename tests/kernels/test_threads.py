import pytest
import torch

from teachkit_kernels.cpu import threads


def test_a_ctrl_c_that_ctypes_drops_is_raised_again(monkeypatch):
    """To the caller that looks like a parallel region in which its own thread did nothing."""
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(threads, "OPENMP", lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        threads.split(lambda lo, hi: None, 2)
