import pytest
import torch
from torch import nn
from torch.testing import assert_close

from teachkit.experiments.sas import backbones


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this PyTorch has no oneDNN")
@pytest.mark.parametrize("shape", [(2, 5, 256), (3, 256), (0, 256)])
def test_onednn_gives_the_product_and_its_gradient_and_leaves_trained_layers_alone(shape):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(256, 300).requires_grad_(False), nn.Linear(300, 256))
    x = torch.randn(shape, requires_grad=True)

    def everything():
        out = model(x)
        return out, *torch.autograd.grad(out.sum(), [x, model[1].weight])

    expected = everything()
    backbones.speed_up(model)
    assert "FrozenProduct" in model[0](x).grad_fn.name()
    assert_close(everything(), expected)
