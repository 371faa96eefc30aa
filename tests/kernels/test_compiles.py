import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

TRAINING = ("select", "forward", "gated_merge", "delta", "backward", "sum", "gates_backward")
DECODING = ("score", "select", "attend", "merge", "summary")
SAS = [f"{name}_kernel" for name in TRAINING + DECODING]
SHARED_BYTES = {80: 99 * 1024, 90: 227 * 1024}  # every card but Hopper gets the settings that fit a consumer card


@pytest.mark.parametrize(("paper", "names"), [("sab", ["forward", "backward"]), ("sas", SAS)])
def test_triton_kernels_compile_for_ampere_and_hopper_without_spills(paper, names):
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.check_output(
        [sys.executable, Path(__file__).with_name("compile_all.py"), paper], env=environment
    )
    kernels = [json.loads(line) for line in output.splitlines()]
    assert {(k["kernel"], k["card"]) for k in kernels} == {(n, c) for n in names for c in (80, 90)}
    for kernel in kernels:
        assert kernel["stack"] == 0, kernel
        assert kernel["shared"] <= SHARED_BYTES[kernel["card"]], kernel
