"""backend="auto" gives the reference's answer, whatever has been done to the model."""

import types

import pytest
import torch
from torch import nn
from torch.nn.modules import module as torch_modules
from torch.nn.utils import parametrizations, prune
from torch.testing import assert_close

from teachkit import sab


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def own_weigh(model):
    model.weigh = types.MethodType(lambda self, scores: scores.softmax(-1), model)


def borrowed_score(model):
    model.score = sab.SAB(3, 5, 4).double().score


def own_forward(model):
    model.score_query.forward = torch.sin


def replace(name, make_layer):
    return lambda model: setattr(model, name, make_layer().double())


CHANGES = {
    "spectral norm": lambda model: nn.utils.spectral_norm(model.cell, "weight_hh"),
    "parametrization": lambda model: parametrizations.orthogonal(model.score_query),
    "pruning": lambda model: prune.l1_unstructured(model.cell, "weight_ih", 0.5),
    "forward hook": lambda model: model.cell.register_forward_hook(lambda _, __, out: (2 * out[0], out[1])),
    "pre-hook": lambda model: model.score_memory.register_forward_pre_hook(lambda _, x: x[0].square()),
    "backward hook": lambda model: model.score_query.register_full_backward_hook(lambda _, d_x, __: (0 * d_x[0],)),
    "method of the instance": own_weigh,
    "method of another instance": borrowed_score,
    "forward of a layer": own_forward,
    "subclass of a layer": replace("score_query", lambda: Doubled(5, 5, bias=False)),
    "layer with a bias": replace("score_memory", lambda: nn.Linear(5, 5)),
    "layer that broadcasts": replace("score_query", lambda: nn.Linear(5, 1, bias=False)),
    "cell without a bias": replace("cell", lambda: nn.LSTMCell(3, 5, bias=False)),
    "several layers": replace("score_out", lambda: nn.Sequential(nn.ReLU(), nn.Linear(5, 1))),
}


def case(backend, change=lambda model: None, **settings):
    torch.manual_seed(0)
    model = sab.SAB(3, 5, 4, k_top=2, backend=backend, **settings).double()
    x = torch.randn(2, 11, 3, dtype=torch.float64, requires_grad=True)
    change(model)
    return model, x


def answer(model, x):
    outputs = model(x).outputs
    return outputs, torch.autograd.grad(outputs.square().sum(), [x, *model.parameters()], materialize_grads=True)


@pytest.mark.parametrize("name", CHANGES)
def test_a_changed_model_takes_the_reference_path(name):
    changed = answer(*case("auto", CHANGES[name]))
    assert_close(changed, answer(*case("reference", CHANGES[name])))
    assert not torch.allclose(changed[1][0], answer(*case("reference"))[1][0])
    with pytest.raises(ValueError, match="backend='cpu' cannot serve"):
        answer(*case("cpu", CHANGES[name]))


def test_a_method_replaced_on_the_class(monkeypatch):
    monkeypatch.setattr(sab.SAB, "weigh", lambda self, scores: scores.softmax(-1))
    assert_close(answer(*case("auto")), answer(*case("reference")))


def test_a_global_hook():
    def double_linear_layers(layer, _, output):
        return 2 * output if isinstance(layer, nn.Linear) else None

    with torch_modules.register_module_forward_hook(double_linear_layers):
        assert_close(answer(*case("auto")), answer(*case("reference")))


def test_a_changed_readout_keeps_the_kernel_and_sees_the_batch_first():
    def sum_over_time(model):
        model.readout.register_forward_hook(lambda _, __, outputs: outputs.cumsum(1))

    assert_close(answer(*case("cpu", sum_over_time)), answer(*case("reference", sum_over_time)))


@pytest.mark.parametrize("settings", [{}, {"gradient_floor": 0.1, "mental_updates": False}])
def test_a_gradient_penalty(settings):
    def second_derivatives(model, x):
        (d_x,) = torch.autograd.grad(model(x).outputs.sum(), x, create_graph=True)
        return torch.autograd.grad(d_x.square().sum(), list(model.parameters()), materialize_grads=True)

    assert_close(second_derivatives(*case("cpu", **settings)), second_derivatives(*case("reference", **settings)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torch_func():
    def derivative(model, x):
        return torch.func.jvp(lambda x: model(x).outputs, (x,), (torch.ones_like(x),))

    assert_close(derivative(*case("auto")), derivative(*case("reference")))
