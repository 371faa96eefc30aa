"""`make gpu-check`: the benchmarks and the kernel tests on a card, most important first, within nine minutes.

Each step is a process that is killed when its time is up. A benchmark has then printed and saved its rows so far.
"""

import os
import shlex
import subprocess
import sys
import time
from typing import NamedTuple

SECONDS = 530  # for all the steps together


class Step(NamedTuple):
    command: str  # after `python -m`
    seconds: float  # at most
    must_finish: bool = False


STEPS = [
    Step("teachkit bench attention --device cuda", 50),
    Step("teachkit bench decode --device cuda", 70),
    Step("teachkit bench sab --device cuda", 75),
    Step("tools.time_model prefill --device cuda", 50),
    Step("pytest -v tests/kernels/test_sas_kernels.py tests/kernels/test_top_k.py -k 'not cpu'", 120, must_finish=True),
    Step("pytest -v tests/kernels/test_sab_kernels.py -k 'triton and (wide or carried)'", 45, must_finish=True),
    Step("teachkit bench attention --device cuda --context 65536 --results results/64k", 30),
    Step("teachkit bench generate --device cuda", SECONDS),  # it compiles for minutes, and gets all that is left
]


def run_step(step: Step, seconds: float) -> str:
    """The step's outcome."""
    print(f"\n=== python -m {step.command} ({seconds:.0f} s at most)", flush=True)
    paths = [path for path in ("kernels", os.environ.get("PYTHONPATH")) if path]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "PYTHONUNBUFFERED": "1"}
    try:
        ended = subprocess.run([sys.executable, "-m", *shlex.split(step.command)], timeout=seconds, env=environment)
    except subprocess.TimeoutExpired:
        return "failed: out of time" if step.must_finish else "out of time"
    return "failed" if ended.returncode else "passed"


def run_steps() -> list[str]:
    deadline = time.monotonic() + SECONDS
    return [run_step(step, min(step.seconds, deadline - time.monotonic())) for step in STEPS]


def main() -> None:
    outcomes = run_steps()
    print()
    for step, outcome in zip(STEPS, outcomes, strict=True):
        print(f"{outcome:20} python -m {step.command}")
    sys.exit(any(outcome.startswith("failed") for outcome in outcomes))


if __name__ == "__main__":
    main()
