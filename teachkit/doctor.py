"""`teachkit doctor`: what is installed, what works, and how to fix what does not."""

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


def attention_inputs(device: str) -> list[Tensor]:
    """q, k and v as two of Qwen3-4B's KV heads have them, and on a card in half precision. The tiles follow these."""
    dtype = torch.float32
    if device == "cuda":
        dtype = torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return [torch.randn(1, heads, 300, 128, device=device, dtype=dtype) for heads in (8, 2, 2)]


def sas_training(backend: str, device: str) -> list[Tensor]:
    q, k, v = (each.requires_grad_() for each in attention_inputs(device))
    scores = torch.randn(1, 2, 300, 5, device=device, requires_grad=True)
    out = sas.gated_attention(q, k, v, scores, block_size=64, top_k=2, backend=backend)
    return [out, *torch.autograd.grad(out.square().sum(), [q, k, v, scores])]


def sas_decode(backend: str, device: str) -> list[Tensor]:
    q, k, v = attention_inputs(device)
    gate_query = torch.randn(1, 2, 128, device=device)
    summaries = torch.randn(1, 2, 4, 128, device=device)
    return [sas.decode_attention(q[:, :, -1:], k, v, gate_query, summaries, block_size=64, top_k=2, backend=backend)]


KERNELS = {"SAB": sab_pass, "SAS training": sas_training, "SAS decode": sas_decode}


def difference(run: Callable[[str, str], list[Tensor]], backend: str, device: str) -> float:
    """How far a kernel's results are from the reference's, as a share of their size. Too far is an error."""

    def results(name: str) -> tuple[Tensor, torch.dtype]:
        torch.manual_seed(0)
        tensors = run(name, device)
        return torch.cat([tensor.detach().flatten().float() for tensor in tensors]), tensors[0].dtype

    reference, dtype = results("reference")
    error = float((results(backend)[0] - reference).norm() / reference.norm())
    if not error < max(1e-3, 4 * torch.finfo(dtype).eps):
        raise ArithmeticError(f"it differs from the reference by {error:.1e}")
    return error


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
    if torch.cuda.is_available() and backends.TRITON_INSTALLED:
        devices["triton"] = "cuda"
    else:
        yield "absent", "backend 'triton', which needs Linux, a CUDA card and Triton. The lessons do without it."
    for (backend, device), (name, run) in product(devices.items(), KERNELS.items()):
        where = f"{name}, backend {backend!r} on {records.hardware(device)}"
        try:
            error = difference(run, backend, device)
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
