"""Faster linear layers for a frozen float32 backbone on a CPU. Their products take over half of a training step.

PyTorch gives float32 products to MKL, which leaves AVX-512 unused on AMD's processors. PyTorch's other library,
oneDNN, uses it everywhere.
"""

from typing import Any

import torch
from torch import Tensor, nn

FEWEST_WEIGHTS = 2**16  # in a smaller layer, the call costs more than it saves


def speed_up(model: nn.Module) -> None:
    """Makes the model's large linear layers multiply with oneDNN, if this processor can gain from that."""
    if not torch.backends.mkldnn.is_available() or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return
    for layer in model.modules():
        if type(layer) is nn.Linear and layer.weight.numel() >= FEWEST_WEIGHTS:
            layer.__class__ = OneDNNLinear


class OneDNNLinear(nn.Linear):
    """nn.Linear, by oneDNN while it is frozen, in float32 and on a CPU."""

    def forward(self, x: Tensor) -> Tensor:
        is_frozen = not any(weight.requires_grad for weight in self.parameters())
        is_float32 = x.dtype == self.weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if is_frozen and is_float32 and x.is_cpu and x.numel():
            return FrozenProduct.apply(x, self.weight, self.bias)
        return super().forward(x)


class FrozenProduct(torch.autograd.Function):
    """x @ weightᵀ + bias, with a gradient for x alone."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(weight)
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")  # "none": no activation follows

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, None, None]:
        (weight,) = ctx.saved_tensors
        return FrozenProduct.apply(d_out, weight.T, None), None, None
