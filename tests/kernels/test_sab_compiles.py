import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


def test_triton_kernels_compile_for_ampere_and_hopper_without_spills():
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.check_output([sys.executable, Path(__file__).with_name("compile_sab.py")], env=environment)
    kernels = [json.loads(line) for line in output.splitlines()]
    assert {(k["kernel"], k["card"]) for k in kernels} == {(n, c) for n in ("forward", "backward") for c in (80, 90)}
    for kernel in kernels:
        assert kernel["stack"] == 0, kernel
        assert kernel["shared"] <= 99 * 1024, kernel
