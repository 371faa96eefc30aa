"""Starting weights. Ours: the paper does not give any, and they decide whether a model learns to copy."""

import torch
from torch import Tensor, nn

from teachkit.sab.baselines import LSTM
from teachkit.sab.model import SAB


@torch.no_grad()
def initialise_lstm(model: nn.Module, input_range: float, forget_bias: float) -> None:
    """Wider input weights and a forget bias. With PyTorch's own, a one-hot symbol barely moves the state."""
    for name, parameter in model.named_parameters():
        if "weight_ih" in name:
            parameter.uniform_(-input_range, input_range)
        if "bias_ih" in name:
            _, forget_gate, _, _ = parameter.chunk(4)
            forget_gate.add_(forget_bias)


@torch.no_grad()
def initialise_chrono(model: LSTM, longest_delay: int) -> None:
    """The start that suits a plain LSTM on long delays, known as chrono initialisation.

    Each unit starts by keeping its contents for a time drawn between 1 and `longest_delay` steps.
    """
    initialise_lstm(model, input_range=1, forget_bias=0)
    input_gate, forget_gate, _, _ = model.lstm.get_parameter("bias_ih_l0").chunk(4)
    forget_gate.uniform_(1, longest_delay).log_()
    input_gate.copy_(-forget_gate)


@torch.no_grad()
def initialise_for_novelty(model: SAB, x: Tensor, query_scale: float = 2.5) -> None:
    """Start the scorer as "the less like the average state on x, the better".

    A read adds a memory to h, and h becomes a memory. If the average state raises the score, each new memory beats
    those it read, attention locks onto the newest, and h grows into a running sum. With random weights that is a coin
    toss. Here the average state lowers the score, so the same loop damps itself. The cell starts forgetful, which
    keeps the states of unusual inputs apart from those that follow them. W2 is multiplied by `query_scale`, to bend
    the tanh sooner: in its linear range the query adds the same to every score, and cannot choose among memories.
    """
    initialise_lstm(model, input_range=3, forget_bias=-2)
    if not has_scorer_layers(model):
        return
    average = average_state(model, x)
    signs = model.score_out.weight.T.sign() if isinstance(model.score_out, nn.Linear) else 1  # [score_size, 1]
    model.score_memory.weight.copy_(-signs * average / average.square().sum())
    model.score_query.weight.mul_(query_scale)


def has_scorer_layers(model: SAB) -> bool:
    """Whether W1, W2 and W3 are still there. Layers that a subclass has put in their place keep their own start."""
    layers = dict(model.named_children())
    matrices = [layers.get("score_memory"), layers.get("score_query")]
    if not all(isinstance(each, nn.Linear) and each.out_features == model.score_size for each in matrices):
        return False
    return isinstance(layers.get("score_out"), nn.Linear | nn.Identity)


def average_state(model: SAB, x: Tensor) -> Tensor:
    """The mean hidden state of the cell alone, [hidden_size]."""
    total = x.new_zeros(model.hidden_size)
    state = None
    for x_t in x.unbind(1):
        state = model.cell(x_t, state)
        total += state[0].mean(0)
    return total / x.shape[1]
