"""Times SAB's forward and backward pass: the fused path, plain autograd, and nn.LSTM as the floor."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from teachkit import checks, sab
from teachkit.data import drawing_from
from teachkit.experiments import records
from teachkit.experiments.bench import rows, timing

CASES = ((100, 64, 128), (300, 64, 128), (100, 1, 128), (100, 32, 1000))  # delay, batch, units
MODEL: dict[str, Any] = {"k_top": 5, "k_att": 2, "k_trunc": 5, "score_size": 128}
SYMBOLS = 10
INPUTS = 4  # that take turns


def bench_sab(
    device: str = "cpu",
    cases: tuple[tuple[int, int, int], ...] = CASES,
    seconds: float = 3,
    results: Path | None = None,
) -> records.Stored:
    checks.device(device)
    measured = (time_case(*case, device, seconds) for case in cases)
    return rows.collect("bench-sab", MODEL | {"dtype": "float32", "device": device}, measured, device, results)


def time_case(delay: int, batch: int, units: int, device: str, seconds: float) -> rows.SabRow:
    with drawing_from(torch.Generator().manual_seed(0)):
        model = sab.SAB(SYMBOLS, units, SYMBOLS, **MODEL).to(device)
        lstm = sab.LSTM(SYMBOLS, units, SYMBOLS).to(device)
        # Dense input: on copying's blanks scores nearly tie, and rounding would decide what each path reads.
        inputs = torch.randn(INPUTS, batch, delay + 20, SYMBOLS).to(device)

    def timed(module: nn.Module) -> float:
        def step(count: int) -> None:
            module.zero_grad()
            module(inputs[count % INPUTS]).outputs.square().mean().backward()

        return timing.measure(step, seconds, device)

    model.backend = "cpu" if device == "cpu" else "triton"
    fused = timed(model)
    fused_outputs = model(inputs[0]).outputs.detach()
    model.backend = "reference"
    autograd = timed(model)
    difference = timing.require_agreement(fused_outputs, model(inputs[0]).outputs.detach())
    return rows.SabRow(delay, batch, units, timed(lstm), fused, autograd, difference)
