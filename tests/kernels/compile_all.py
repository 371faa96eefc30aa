"""Compiles the Triton kernels for a card that need not be there, and prints what each uses as a line of JSON."""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from teachkit import backends, sab, sas
from teachkit.backends.sas_select import SoftmaxSelection
from teachkit_kernels.gpu import card, sab_kernels, sas_decode, sas_select, sas_summaries, sas_training

SAB_CASES = [  # the last has every size at 1, which Triton turns into constants
    ((10, 128, 10), {}, (64, 320), torch.float32),
    ((10, 128, 10), {"k_top": None, "mental_updates": False}, (64, 320), torch.float32),
    ((50, 1000, 50), {"k_top": 10, "k_att": 20}, (2, 100), torch.float32),
    ((50, 1000, 50), {"k_top": None, "mental_updates": False, "score_size": 128}, (2, 20), torch.float32),
    ((1, 1, 1), {"k_top": 1, "k_att": 1, "k_trunc": 1}, (1, 1), torch.float64),
]
SAS_CASES = [  # group, dim, block_size, dtype
    (4, 128, 64, torch.float16),
    (3, 64, 64, torch.bfloat16),
    (7, 128, 128, torch.bfloat16),
    (3, 64, 16, torch.bfloat16),
    (1, 80, 32, torch.float16),
]


def pretend(name, shared_bytes):
    """A driver that only names its card. That is all that Triton asks before it compiles."""
    is_nvidia = name.isdigit()
    target = GPUTarget("cuda", int(name), 32) if is_nvidia else GPUTarget("hip", name, 64)
    triton.runtime.driver.set_active(
        SimpleNamespace(get_current_device=lambda: name, get_current_stream=id, get_current_target=lambda: target)
    )
    card.card_of = lambda _: card.Card(int(name) if is_nvidia else None, shared_bytes)


def spilled_bytes(compiled):
    with tempfile.NamedTemporaryFile() as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name]).decode()
    return int(re.search(r"STACK:(\d+)", usage)[1])


class Compiler:
    """Stands in for a kernel, and compiles it for the very arguments that it is launched with."""

    def __init__(self, kernel):
        self.kernel = kernel
        self.reported = set()

    def __getitem__(self, grid):
        return self.compile

    def compile(self, *args, **options):
        compiled = self.kernel.warmup(*args, grid=(1,), **options)
        if compiled.hash in self.reported:
            return
        self.reported.add(compiled.hash)
        spilled = spilled_bytes(compiled) if "cubin" in compiled.asm else None
        print(json.dumps({"kernel": compiled.name, "shared": compiled.metadata.shared, "spilled": spilled}), flush=True)


def run_sab(cases):
    for sizes, settings, shape, dtype in SAB_CASES[:cases]:
        model = sab.SAB(*sizes, **settings, backend="triton").to(dtype)
        model(torch.zeros(*shape, sizes[0], dtype=dtype)).outputs.sum().backward()


def run_sas(cases):
    for group, dim, block_size, dtype in SAS_CASES[:cases]:
        q, k = (torch.zeros(1, heads, 256, dim, dtype=dtype, requires_grad=True) for heads in (2 * group, 2))
        sas.gated_attention(
            q, k, k, torch.zeros(1, 2, 256, 256 // block_size), block_size, 32, "triton"
        ).sum().backward()
        q, k, summaries = q.detach(), k.detach(), torch.zeros(1, 2, 2048, dim, dtype=dtype)
        sas.decode_attention(
            q[:, :, :1], k, k, k[:, :, 0], summaries, block_size, 32, "triton", lengths=torch.tensor([9])
        )
        table, weight = torch.zeros(1, block_size, dim), torch.zeros(2, 3 * dim, dim)
        sas_summaries.update_summaries(k, torch.tensor([[0, 9]]), table, table, weight, weight[0, 0], summaries)
    for count in (512, 8192)[:cases]:  # 32K and 512K tokens
        scores = torch.zeros(1, 1, 2, count, requires_grad=True)
        SoftmaxSelection.apply(scores, torch.tensor([9, 9]), 32, False)[1].sum().backward()
    for count in (20000, 8192)[:cases]:  # a row that is too long for the registers, and the longest that is not
        sas_select.select(torch.zeros(1, 8, count), torch.tensor([[0, 9]]), 64, 32)


def run_sas_with_sizes_of_one():
    """Triton turns these into constants."""
    one = torch.zeros(1, 1, 1, 1, requires_grad=True)
    sas.gated_attention(one, one, one, one, 1, 1, "triton").sum().backward()
    one, two = one.detach(), torch.zeros(1, 1, 2, 1)
    sas.decode_attention(one, two, two, one[0], one, 1, 1, "triton", pinned=True)


if __name__ == "__main__":
    backends.unavailable = lambda *_: None
    sab_kernels.forward, sab_kernels.backward = Compiler(sab_kernels.forward), Compiler(sab_kernels.backward)
    for module in (sas_decode, sas_select, sas_summaries, sas_training):
        vars(module).update({name: Compiler(each) for name, each in vars(module).items() if name.endswith("_kernel")})
    name, shared_bytes, cases = sys.argv[1:]
    pretend(name, int(shared_bytes))
    run_sas(int(cases))
    run_sas_with_sizes_of_one()
    run_sab(int(cases))
