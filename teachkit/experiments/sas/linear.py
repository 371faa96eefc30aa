"""Faster products for a frozen float32 backbone on a CPU.

PyTorch gives them to MKL, which leaves AVX-512 unused on AMD's processors. An "mkldnn" tensor goes to oneDNN instead.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

FEWEST_WEIGHTS = 2**16  # in a smaller layer, the conversion costs more than it saves


class FrozenProduct(torch.autograd.Function):
    """x @ weightᵀ + bias, with a gradient for x alone. Plain autograd would keep x and the result, in both layouts."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, bias: Tensor | None, x: Tensor) -> Tensor:
        ctx.save_for_backward(weight)
        return nn.functional.linear(x.to_mkldnn(), weight, bias).to_dense()

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[None, None, Tensor]:
        (weight,) = ctx.saved_tensors
        return None, None, FrozenProduct.apply(weight.T, None, d_out)


def speed_up(model: nn.Module) -> None:
    """Makes the model's large, frozen linear layers multiply with oneDNN."""
    for layer in model.modules():
        if type(layer) is nn.Linear and not layer.weight.requires_grad and layer.weight.numel() >= FEWEST_WEIGHTS:
            layer.forward = partial(FrozenProduct.apply, layer.weight, layer.bias)  # type: ignore[method-assign]
