"""SABLayer against nn.LSTM, which it equals when it stores nothing, and against itself in other arrangements."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence, unpack_sequence
from torch.testing import assert_close

from teachkit import sab

both = pytest.mark.parametrize("backend", ["reference", "cpu"])


def make(*arguments, **settings):
    torch.manual_seed(0)
    return sab.SABLayer(3, 5, *arguments, **settings).double()


def draw(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def with_gradients(results, inputs, **options):
    return results, torch.autograd.grad(sum(each.sin().sum() for each in results), inputs, **options)


@both
@pytest.mark.parametrize("form", ["time first", "batch first", "packed"])
def test_with_no_memories_and_no_cuts_it_is_nn_lstm(backend, form):
    layer = make(2, form == "batch first", k_att=99, k_trunc=None, backend=backend)
    lstm = nn.LSTM(3, 5, 2, batch_first=layer.batch_first).double()
    cells = [each.cell.state_dict().items() for each in layer.layers]
    lstm.load_state_dict({f"{name}_l{n}": value for n, cell in enumerate(cells) for name, value in cell})
    x, h0, c0 = draw(4, 7, 3) if layer.batch_first else draw(7, 4, 3), draw(2, 4, 5), draw(2, 4, 5)

    def answer(model):
        if form != "packed":
            output, (h, c) = model(x, (h0, c0))
            return with_gradients([output, h, c], [x, h0, c0])
        rows = [x[:length, row] for row, length in enumerate([2, 7, 1, 2])]
        output, (h, c) = model(pack_sequence(rows, enforce_sorted=False), (h0, c0))
        return with_gradients([*unpack_sequence(output), h, c], [x, h0, c0])

    assert_close(answer(layer), answer(lstm))


def test_one_layer_is_sab_without_its_readout():
    layer = make(batch_first=True, k_top=2)
    model = sab.SAB(3, 5, 1, k_top=2, backend="reference").double()
    model.load_state_dict(layer.layers[0].state_dict(), strict=False)
    x = draw(2, 12, 3)
    steps = [step.h for step, _ in model.unroll(x, model.initial_state(2))]
    output, _ = layer(x)
    assert_close(output, torch.stack(steps, 1))
    output.sum().backward()
    assert all(parameter.grad.any() for parameter in layer.parameters())


@both
@pytest.mark.parametrize("mental_updates", [True, False])
def test_chunks_give_one_calls_outputs_and_gradients(backend, mental_updates):
    layer = make(2, k_top=2, k_trunc=3, mental_updates=mental_updates, backend=backend)
    x = draw(12, 2, 3)
    outputs, state = [], None
    for chunk in x.split([1, 4, 1, 6]):
        output, state = layer(chunk, state)
        outputs.append(output)
    whole, end = layer(x)
    inputs = [x, *layer.parameters()]
    assert_close(with_gradients([torch.cat(outputs), *state], inputs), with_gradients([whole, *end], inputs))


def test_a_detached_state_keeps_its_memories_and_a_plain_pair_drops_them():
    layer, x = make(), draw(12, 2, 3)
    _, state = layer(x[:7])
    rest, _ = layer(x[7:], copy.deepcopy(state.detach()))
    assert_close(rest, layer(x)[0][7:])
    assert not torch.autograd.grad(rest.sum(), x)[0][:7].any()
    assert not torch.allclose(layer(x[7:], tuple(state))[0], rest)


@both
@torch.no_grad()
def test_each_packed_sequence_gets_what_it_would_get_alone(backend):
    layer = make(2, k_top=2, backend=backend)
    rows = [draw(length, 3) for length in (9, 6, 1)]
    output, state = layer(pack_sequence(rows))
    for row, (x, found) in enumerate(zip(rows, unpack_sequence(output), strict=True)):
        expected, (h, c) = layer(x[:, None])
        assert_close([found, state[0][:, row], state[1][:, row]], [expected[:, 0], h[:, 0], c[:, 0]])
    with pytest.raises(ValueError, match=r"different lengths .* tuple\(state\)"):
        layer(draw(4, 3, 3), state)


def test_second_derivatives_through_the_state():
    def penalty(backend):
        layer, x, c0 = make(k_top=2, backend=backend), draw(8, 2, 3), draw(1, 2, 5)
        _, (d_c0,) = with_gradients(layer(x, (c0.cos(), c0))[1], [c0], create_graph=True)
        return torch.autograd.grad(d_c0.square().sum(), x)

    assert_close(penalty("cpu"), penalty("reference"))


def test_autocast():
    layer, x = sab.SABLayer(3, 5, 2, k_top=None), torch.randn(8, 2, 3)
    with torch.autocast("cpu"):
        output, _ = layer(x.bfloat16())
    assert_close(output.float(), layer(x)[0], atol=0.05, rtol=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make(0), "num_layers .* got 0"),
        (lambda: make()(draw(4, 2, 9)), r"\[time, batch, input_size=3\], got \[4, 2, 9\]"),
        (lambda: make(2)(draw(4, 2, 3), (draw(1, 2, 5), draw(1, 2, 5))), r"num_layers=2, batch=2, hidden=5\], got"),
        (lambda: make()(draw(4, 2, 3), draw(2, 2, 5)), "two tensors"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
