import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

TRAINING = ("select", "forward", "gated_merge", "delta", "backward", "sum", "gates_backward")
DECODING = ("score", "select", "attend", "merge", "summary")
KERNELS = {"forward", "backward", *(f"{name}_kernel" for name in TRAINING + DECODING)}


@pytest.mark.parametrize(
    ("card", "shared_kb", "cases"),  # an A100 gets the same settings as an sm_86, and has more room
    [("86", 99, 5), ("90", 227, 5), ("75", 64, 2), ("gfx942", 64, 1)],
)
def test_triton_kernels_compile_and_fit_the_card(card, shared_kb, cases):
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, Path(__file__).with_name("compile_all.py"), card, str(1024 * shared_kb), str(cases)]
    kernels = [json.loads(line) for line in subprocess.check_output(command, env=environment).splitlines()]
    assert {kernel["kernel"] for kernel in kernels} == KERNELS
    assert [kernel for kernel in kernels if kernel["shared"] > 1024 * shared_kb] == []
    if card in ("86", "90"):
        assert [kernel for kernel in kernels if kernel["spilled"]] == []
