"""What SAB's fused kernels take and what they keep for the backward pass, on either device."""

from typing import Any, NamedTuple


class Weights(NamedTuple):
    """Each matrix multiplies from the right."""

    cell: Any  # [input + hidden + 1, 4 * hidden]: takes [x; h; 1] to the LSTM's gates i, f, g, o
    memory: Any  # W1 [hidden, score]
    query: Any  # W2 [hidden, score]
    out: Any  # W3 [score]


class Budgets(NamedTuple):
    k_top: int  # 0: softmax over all memories
    k_att: int
    k_trunc: int
    mental_updates: int  # 0 or 1: Triton's interpreter takes no bool in a tuple
    elapsed: int  # steps taken before this call
    stored: int  # memories made before this call


class Tape(NamedTuple):
    """Linear in length: of a step's scores, only the k_top + 1 that can get gradient leave a trace.

    Without a backward pass, `gates`, `cells` and `queries` may be shorter than time, and are then written in a ring.
    """

    x: Any  # [time, batch, input]
    gates: Any  # [time, batch, 4 * hidden], after their activations
    cells: Any  # [1 + time, batch, hidden]
    features: Any  # [1 + time, batch, 2 * hidden]: [h; s]
    queries: Any  # [time, batch, score]: W2 ĥ
    memory: Any  # [batch, memories, hidden]
    keys: Any  # [batch, memories, score]: W1 m
    chosen: Any  # [time, batch, k_top + 1] int32: the best memories in order; the last is the threshold
    excess: Any  # [time, batch, k_top + 1]: their scores less the threshold; 0 in unused places
    gradient_floor: Any  # [1]: added to the sum of the excesses where the backward pass divides by it


class Upstream(NamedTuple):
    """The gradients of what a call returned."""

    features: Any  # [time, batch, 2 * hidden]
    c: Any  # [batch, hidden]: of each row's c after its last step
    memory: Any  # [batch, memories, hidden]
    lengths: Any  # [batch] int64: which step that is, counted from 1


class StateCredit(NamedTuple):
    """The gradient of the loss with respect to the state."""

    h: Any  # [rows, hidden]
    c: Any  # [rows, hidden]
    memory: Any  # [rows, memories, hidden]
    keys: Any  # [rows, memories, score]
