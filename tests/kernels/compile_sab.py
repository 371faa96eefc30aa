"""Compiles SAB's Triton kernels for cards that need not be there, and prints what each uses as a line of JSON."""

import json
import re
import subprocess
import tempfile

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from teachkit import sab
from teachkit_kernels.gpu import sab_kernels
from teachkit_kernels.gpu.sab import LAUNCH

TYPES = {torch.float32: "*fp32", torch.int32: "*i32"}


def type_of(value):
    if isinstance(value, tuple):
        return type(value)(*map(type_of, value))
    return TYPES[value.dtype] if torch.is_tensor(value) else "i32"


class Compiler:
    """Stands in for a kernel, and compiles it for the very arguments that it is launched with."""

    def __init__(self, kernel):
        self.kernel = kernel

    def __getitem__(self, grid):
        return self.compile

    def compile(self, *args, **named):
        values = dict(zip(self.kernel.arg_names, args, strict=False)) | named
        constants = {name: value for name, value in values.items() if name.isupper()}
        signature = {
            name: "constexpr" if name in constants else type_of(values[name]) for name in self.kernel.arg_names
        }
        for card in (80, 90):
            compiled = triton.compile(ASTSource(self.kernel, signature, constants), GPUTarget("cuda", card, 32), LAUNCH)
            with tempfile.NamedTemporaryFile() as file:
                file.write(compiled.asm["cubin"])
                file.flush()
                usage = subprocess.check_output(
                    [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True
                )
            used = {name.lower(): int(value) for name, value in re.findall(r"(REG|STACK):(\d+)", usage)}
            print(
                json.dumps(
                    {"kernel": compiled.name, "card": card, "shared": compiled.metadata.shared, **used, **constants}
                )
            )


if __name__ == "__main__":
    sab_kernels.forward, sab_kernels.backward = Compiler(sab_kernels.forward), Compiler(sab_kernels.backward)
    sab.fused.obstacle = lambda *_: None
    for width, k_top, mental_updates in [(128, 5, True), (128, None, False), (1000, 10, True)]:
        model = sab.SAB(10, width, 10, k_top=k_top, mental_updates=mental_updates, backend="triton")
        model(torch.zeros(2, 320, 10)).outputs.sum().backward()
