"""`teachkit doctor`: what is installed, what works, and how to fix what does not."""

import math
import platform
from collections.abc import Callable, Iterator
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from itertools import chain, product
from textwrap import shorten

import torch
from torch import Tensor

from teachkit import __version__, backends, sab, sas
from teachkit.experiments import records

NEEDS = {  # and what needs each
    "torch": "everything",
    "numba": "the CPU kernels",
    "jupyterlab": "the lessons",
    "anywidget": "the explorers",
    "plotly": "the pictures",
    "kaleido": "figure export",
    "triton": "the GPU kernels",
    "transformers": "real language models",
    "accelerate": "training SAS",
    "datasets": "data from the Hub",
}


def sab_pass(backend: str, device: str) -> list[Tensor]:
    model = sab.SAB(3, 8, 3, k_top=2, backend=backend).to(device)
    outputs = model(torch.randn(2, 12, 3, device=device)).outputs
    return [outputs, *torch.autograd.grad(outputs.square().sum(), list(model.parameters()))]


def sas_training(backend: str, device: str, time: int = 75, scope: str = "sparse") -> list[Tensor]:
    q = torch.randn(1, 4, time, 32, device=device, requires_grad=True)
    k = torch.randn(1, 2, time, 32, device=device, requires_grad=True)
    v = torch.randn(1, 2, time, 32, device=device, requires_grad=True)
    scores = torch.randn(1, 2, time, math.ceil(time / 16), device=device, requires_grad=True)
    out = sas.gated_attention(q, k, v, scores, block_size=16, top_k=2, scope=scope, backend=backend)
    return [out, *torch.autograd.grad(out.square().sum(), [q, k, v, scores])]


def sas_decode(backend: str, device: str) -> list[Tensor]:
    q = torch.randn(1, 4, 1, 32, device=device)
    k = torch.randn(1, 2, 75, 32, device=device)
    v = torch.randn(1, 2, 75, 32, device=device)
    gate_query = torch.randn(1, 2, 32, device=device)
    summaries = torch.randn(1, 2, 4, 32, device=device)
    return [sas.decode_attention(q, k, v, gate_query, summaries, block_size=16, top_k=2, backend=backend)]


KERNELS: dict[str, Callable[[str, str], list[Tensor]]] = {
    "SAB": sab_pass,
    "SAS training": sas_training,
    "SAS decode": sas_decode,
}


def difference(run: Callable[[str, str], list[Tensor]], backend: str, device: str) -> float:
    """How far a kernel's results are from the reference's, as a share of their size."""

    def results(name: str) -> Tensor:
        torch.manual_seed(0)
        return torch.cat([tensor.detach().flatten() for tensor in run(name, device)])

    reference = results("reference")
    return float((results(backend) - reference).norm() / reference.norm())


def installed() -> Iterator[tuple[str, str]]:
    for name, purpose in NEEDS.items():
        try:
            yield "ok", f"{name} {version(name)}"
        except PackageNotFoundError:
            if name != "triton" or platform.system() == "Linux":  # it exists nowhere else
                yield "missing", f"{name}, for {purpose}: pip install {name}"
    if find_spec("plotly") and find_spec("kaleido"):
        from teachkit.plots import export

        browser = export.browser()
        yield ("ok", f"{browser} exports figures") if browser else ("missing", export.NO_BROWSER)


def kernels() -> Iterator[tuple[str, str]]:
    devices = {"cpu": "cpu"}
    if torch.cuda.is_available() and backends.has_triton():
        devices["triton"] = "cuda"
    else:
        yield "absent", "backend 'triton', which needs Linux, a CUDA card and Triton. The lessons do without it."
    for (backend, device), (name, run) in product(devices.items(), KERNELS.items()):
        where = f"{name}, backend {backend!r} on {records.hardware(device)}"
        try:
            error = difference(run, backend, device)
            if not error < 1e-3:
                raise ArithmeticError(f"it differs from the reference by {error:.1e}")
        except Exception as failure:  # a compiler can fail in any way
            yield "FAILED", f"{where}: {type(failure).__name__}: {shorten(str(failure), 200)}. Use backend='reference'."
        else:
            yield "ok", f"{where}: within {error:.0e} of the reference"


def report() -> bool:
    """Prints a line for each check. Returns whether every kernel that can run here is right."""
    system = f"Python {platform.python_version()} on {platform.system()}"
    print(f"teachkit {__version__}, {system}, {torch.get_num_threads()} threads")
    healthy = True
    for verdict, line in chain(installed(), kernels()):
        print(f"{verdict:9}{line}", flush=True)
        healthy &= verdict != "FAILED"
    return healthy
