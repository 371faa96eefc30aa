"""Compiles SAB's Triton kernels for cards that need not be there, and prints what each uses as a line of JSON."""

import json
import re
import subprocess
import tempfile
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from teachkit import sab
from teachkit_kernels.gpu import sab_kernels

CASES = [  # the last has every size at 1, which Triton turns into constants
    ((10, 128, 10), {}, (64, 320), torch.float32),
    ((10, 128, 10), {"k_top": None, "mental_updates": False}, (64, 320), torch.float32),
    ((50, 1000, 50), {"k_top": 10, "k_att": 20}, (32, 100), torch.float32),
    ((1, 1, 1), {"k_top": 1, "k_att": 1, "k_trunc": 1}, (1, 1), torch.float64),
]


def pretend(card):
    """A driver that only names its card. That is all that Triton asks before it compiles."""
    target = GPUTarget("cuda", card, 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(get_current_device=lambda: card, get_current_stream=id, get_current_target=lambda: target)
    )


class Compiler:
    """Stands in for a kernel, and compiles it for the very arguments that it is launched with."""

    def __init__(self, kernel):
        self.kernel = kernel

    def __getitem__(self, grid):
        return self.compile

    def compile(self, *args, **options):
        for card in (80, 90):
            pretend(card)
            compiled = self.kernel.warmup(*args, grid=(1,), **options)
            with tempfile.NamedTemporaryFile() as file:
                file.write(compiled.asm["cubin"])
                file.flush()
                usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name]).decode()
            used = {name.lower(): int(value) for name, value in re.findall(r"(REG|STACK):(\d+)", usage)}
            print(json.dumps({"kernel": compiled.name, "card": card, "shared": compiled.metadata.shared, **used}))


if __name__ == "__main__":
    sab_kernels.forward, sab_kernels.backward = Compiler(sab_kernels.forward), Compiler(sab_kernels.backward)
    sab.fused.obstacle = lambda *_: None
    for sizes, settings, shape, dtype in CASES:
        model = sab.SAB(*sizes, **settings, backend="triton").to(dtype)
        model(torch.zeros(*shape, sizes[0], dtype=dtype)).outputs.sum().backward()
