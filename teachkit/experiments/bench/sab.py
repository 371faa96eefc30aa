"""Times SAB's forward and backward pass: the fused path, plain autograd, and nn.LSTM as the floor."""

import torch
from torch import nn
from tqdm import tqdm

from teachkit import checks, sab
from teachkit.data import drawing_from
from teachkit.experiments import records
from teachkit.experiments.bench.timing import milliseconds, require_agreement

CASES = ((100, 64, 128), (300, 64, 128), (100, 1, 128), (100, 32, 1000))  # delay, batch, units
BUDGETS = {"k_top": 5, "k_att": 2, "k_trunc": 5, "score_size": 128}


def bench_sab(
    device: str = "cpu", cases: tuple[tuple[int, int, int], ...] = CASES, seconds: float = 3
) -> records.Stored:
    checks.device(device)
    rows = [time_case(*case, device, seconds) for case in tqdm(cases, unit="case", leave=False)]
    return records.make("bench-sab", BUDGETS | {"dtype": "float32", "device": device}, rows, device)


def time_case(delay: int, batch: int, units: int, device: str, seconds: float) -> dict[str, float]:
    with drawing_from(torch.Generator().manual_seed(0)):
        model, lstm = sab.SAB(10, units, 10, **BUDGETS).to(device), sab.LSTM(10, units, 10).to(device)  # type: ignore[arg-type]
        # Dense input: on copying's blanks scores nearly tie, and rounding would decide what each path reads.
        inputs = torch.randn(4, batch, delay + 20, 10).to(device)

    def timed(module: nn.Module) -> float:
        def step(i: int) -> None:
            module.zero_grad()
            module(inputs[i % len(inputs)]).outputs.square().mean().backward()

        return milliseconds(step, seconds, device)

    row, outputs = {"delay": delay, "batch": batch, "units": units, "lstm": timed(lstm)}, []
    for name, model.backend in {"fused": "cpu" if device == "cpu" else "triton", "autograd": "reference"}.items():
        row[name] = timed(model)
        with torch.no_grad():
            outputs.append(model(inputs[0]).outputs)
    return row | {"difference": require_agreement(*outputs)}
