"""Starting weights. Ours: the paper does not give any, and they decide whether SAB learns to copy."""

import torch
from torch import Tensor, nn

from teachkit.sab.model import SAB


@torch.no_grad()
def initialise_lstm(model: nn.Module, input_range: float, forget_bias: float) -> None:
    """PyTorch's input weights suit dense input; a one-hot symbol barely moves the state with them."""
    for name, parameter in model.named_parameters():
        if "weight_ih" in name:
            parameter.uniform_(-input_range, input_range)
        if "bias_ih" in name:
            parameter.chunk(4)[1].add_(forget_bias)


@torch.no_grad()
def initialise_chrono(lstm: nn.LSTM, longest_delay: int) -> None:
    """The start that suits a plain LSTM on long delays (Tallec and Ollivier, 2018).

    Each unit starts by keeping its contents for a time drawn between 1 and `longest_delay` steps.
    """
    initialise_lstm(lstm, input_range=1, forget_bias=0)
    input_bias, forget_bias, _, _ = lstm.get_parameter("bias_ih_l0").chunk(4)
    forget_bias.uniform_(1, longest_delay).log_()
    input_bias.copy_(-forget_bias)


@torch.no_grad()
def initialise_for_novelty(model: SAB, x: Tensor) -> None:
    """Start the scorer as "the less like the average state on x, the better".

    A read adds a memory to h, and h becomes a memory. If the average state raises the score, each new memory beats
    those it read, attention locks onto the newest, and h grows into a running sum. With random weights that is a coin
    toss. Here the average state lowers the score, so the same loop damps itself. The cell starts forgetful, which
    keeps the states of unusual inputs apart from those that follow them. W2 starts large enough to bend the
    tanh: in its linear range the query adds the same to every score, and cannot choose among memories.
    """
    initialise_lstm(model, input_range=3, forget_bias=-2)
    state, total = None, torch.zeros_like(model.cell.weight_hh[0])
    for x_t in x.unbind(1):
        state = model.cell(x_t, state)
        total += state[0].mean(0)
    average = total / x.shape[1]
    signs = model.score_out.weight.T.sign() if isinstance(model.score_out, nn.Linear) else 1
    model.score_memory.weight.copy_(-signs * average / average.square().sum())
    model.score_query.weight.mul_(2.5)
