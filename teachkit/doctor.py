"""`teachkit doctor`: what is installed, what works, and how to fix what does not."""

import platform
from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, version

import torch
from torch import Tensor

from teachkit import backends, sab, sas
from teachkit.experiments import records

NEEDS = {  # and what needs each
    "torch": "everything",
    "numba": "the CPU kernels",
    "jupyterlab": "the lessons",
    "anywidget": "the explorers",
    "plotly": "the pictures",
    "kaleido": "figure export",
    "triton": "the GPU kernels, on Linux only",
    "transformers": "real language models",
    "accelerate": "training SAS",
    "datasets": "data from the Hub",
}


def sab_pass(backend: str, device: str) -> list[Tensor]:
    model = sab.SAB(3, 8, 3, k_top=2, backend=backend).to(device)
    outputs = model(torch.randn(2, 12, 3, device=device)).outputs
    return [outputs, *torch.autograd.grad(outputs.square().sum(), list(model.parameters()))]


def sas_training(backend: str, device: str) -> list[Tensor]:
    inputs = [
        torch.randn(1, n, 75, last, device=device, requires_grad=True)
        for n, last in ((4, 32), (2, 32), (2, 32), (2, 5))
    ]
    q, k, v, scores = inputs
    out = sas.gated_attention(q, k, v, scores, 16, 2, backend)
    return [out, *torch.autograd.grad(out.square().sum(), inputs)]


def sas_decode(backend: str, device: str) -> list[Tensor]:
    q, k, v = (torch.randn(1, heads, 75, 32, device=device) for heads in (4, 2, 2))
    return [sas.decode_attention(q[:, :, -1:], k, v, k[:, :, 0], v[:, :, :4], 16, 2, backend)]


KERNELS = {"SAB": sab_pass, "SAS training": sas_training, "SAS decode": sas_decode}


def difference(run: Callable[[str, str], list[Tensor]], backend: str, device: str) -> float:
    results = []
    for each in (backend, "reference"):
        torch.manual_seed(0)
        results.append(torch.cat([tensor.detach().flatten() for tensor in run(each, device)]))
    return float((results[0] - results[1]).norm() / results[1].norm())


def report() -> bool:
    """Prints a line for each check. Returns whether every kernel that can run here is right."""
    print(f"Python {platform.python_version()} on {platform.system()}, {torch.get_num_threads()} threads")
    for name, purpose in NEEDS.items():
        try:
            print(f"ok       {name} {version(name)}")
        except PackageNotFoundError:
            print(f"missing  {name}, for {purpose}: pip install {name}")
    try:
        from teachkit.plots import export

        print(f"ok       {found} exports figures" if (found := export.browser()) else f"missing  {export.NO_BROWSER}")
    except ModuleNotFoundError:
        print("missing  figure export: pip install plotly kaleido")

    devices, healthy = {"cpu": "cpu"}, True
    if torch.cuda.is_available() and backends.has_triton():
        devices["triton"] = "cuda"
    else:
        print("absent   backend 'triton', which needs a CUDA card and Triton. The lessons do without it.")
    for backend, device in devices.items():
        for name, run in KERNELS.items():
            try:
                error = difference(run, backend, device)
                problem = None if error < 1e-3 else f"it differs from the reference by {error:.1e}"
            except Exception as failure:  # a compiler can fail in any way
                problem = f"{type(failure).__name__}: {str(failure).strip()[:200]}"
            where, healthy = f"{name}, backend {backend!r} on {records.hardware(device)}", healthy and not problem
            print(
                f"FAILED   {where}: {problem}. Use backend='reference'."
                if problem
                else f"ok       {where}: within {error:.0e} of the reference"
            )
    return healthy
