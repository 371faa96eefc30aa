"""The algorithm in the authors' released code, as changes to Algorithm 1. Written from a description of it."""

from typing import Any

import torch
from torch import Tensor, nn

from teachkit.sab.model import SAB
from teachkit.sab.run import State

EPSILON = 1e-7
STARTING_SPREAD = 0.01  # the standard deviation of the scorer's first weights


class ReleasedSAB(SAB):
    """The score is w · tanh([h; m]), with no hidden layer. Its weighting rule is its own, and has no gradient floor.

    The h term is the same for every memory, so it cancels against the threshold: once there are more than k_top
    memories, the weights do not depend on the query.
    """

    def __init__(self, input_size: int, hidden_size: int, output_size: int, **settings: Any) -> None:
        super().__init__(input_size, hidden_size, output_size, **{**settings, "score_size": 1})
        self.add_module("score_out", nn.Identity())
        nn.init.normal_(self.score_memory.weight, std=STARTING_SPREAD)
        nn.init.normal_(self.score_query.weight, std=STARTING_SPREAD)

    def key(self, memory: Tensor) -> Tensor:
        return self.score_memory(torch.tanh(memory))

    def score(self, provisional: Tensor, keys: Tensor) -> Tensor:
        return keys[..., 0] + self.score_query(torch.tanh(provisional))

    def weigh(self, scores: Tensor) -> Tensor:
        """The threshold is just above the k_top-th largest score, so at most k_top - 1 memories are read."""
        if self.k_top is None:
            raise ValueError("k_top must be an integer in the released variant, got None")
        if scores.shape[-1] <= self.k_top:
            return scores
        threshold = scores.topk(self.k_top).values[..., -1:] + EPSILON
        excess = (scores - threshold).relu()
        return excess / (excess.sum(-1, keepdim=True) + EPSILON)

    def cuts_before(self, t: int) -> bool:
        return super().cuts_before(t + 1)

    def initial_state(self, batch: int) -> State:
        """The zero state is the first memory."""
        state = super().initial_state(batch)
        memory = state.h[:, None]  # [batch, 1, hidden]
        return state._replace(memory=memory, keys=self.key(memory).detach())
