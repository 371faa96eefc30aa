"""The pieces from which a reader builds SAS, for one head and one query."""

from random import Random

import torch
from torch import Tensor
from torch.nn.functional import pad

from teachkit.exercises.exercise import Case, Trial, exercise

BATCH = 2
DIM = 4


def summary_case(random: Random) -> Case:
    block_size = random.randint(2, 5)
    return torch.randn(BATCH, block_size * random.randint(1, 4), DIM), torch.randn(3 * DIM, DIM), block_size


def attention_case(random: Random) -> Case:
    block_size = random.randint(2, 5)
    history = random.randint(3, 5)
    k, v = torch.randn(2, BATCH, history * block_size + random.randint(1, block_size), DIM)
    return torch.randn(BATCH, DIM), k, v, block_log_gates(torch.randn(BATCH, history), 2), block_size


def even_attention(gates: list[float], logit: float = 0) -> Case:
    """Blocks of 2, one own token, and equal logits. The values are one-hot, so the output is the attention weights."""
    time = 2 * len(gates) + 1
    k = torch.full([1, time, time], logit / time**0.5)
    return torch.ones(1, time), k, torch.eye(time)[None], torch.tensor([gates]).log(), 2


SCORES = torch.tensor([[0.0, 0.5, 1.0, 1.5]], dtype=torch.float64)
EVEN = "Every q·k is the same, and the values are one-hot, so the output is the attention weights"
OTHER_ORDERS = ("high, mean, low", "low, high, mean", "low, mean, high", "mean, high, low", "mean, low, high")
GATED = "(logits + by_token).softmax(-1)"


@exercise(
    {"the summaries": "a tensor [batch, blocks, dim]"},
    summary_case,
    [
        Trial(
            (torch.tensor([[[1.0], [3], [8], [4], [0], [2]]]), torch.tensor([[100.0], [10], [1]]), 2),
            "keys 1, 3 | 8, 4 | 0, 2, and a key_weight that gives 100 × maximum + 10 × minimum + mean",
        )
    ],
    *(("high, low, mean", order, "The order is maximum, minimum, mean.") for order in OTHER_ORDERS),
    ("(-1, block_size))", "(block_size, -1)).transpose(1, 2)", "A block is block_size tokens in a row."),
    ("(-1, block_size))", "(block_size, -1))", "Reshape to [batch, blocks, block_size, dim], and pool axis 2."),
    (" @ key_weight", "", "Those are the pooled keys. Multiply them by key_weight."),
    gradients=True,
    axis="block",
)
def summarise_blocks(k: Tensor, key_weight: Tensor, block_size: int) -> Tensor:
    blocks = k.unflatten(1, (-1, block_size))  # [batch, blocks, block_size, dim]
    high = blocks.amax(2)
    low = blocks.amin(2)
    mean = blocks.mean(2)
    return torch.cat([high, low, mean], -1) @ key_weight


@exercise(
    {"the scores": "a tensor [batch, blocks]"},
    lambda random: (torch.randn(BATCH, DIM), torch.randn(DIM, DIM), torch.randn(BATCH, random.randint(1, 6), DIM)),
    [
        Trial(
            (torch.eye(DIM)[:1], 2 * torch.arange(16.0).view(DIM, DIM), torch.eye(DIM)[None, 1:]),
            "q @ query_weight is [0, 2, 4, 6], and the three summaries pick out its last three numbers",
        )
    ],
    (" / summaries.shape[-1] ** 0.5", "", "Nearly. Divide by the square root of dim."),
    (" ** 0.5", "", "Nearly. Divide by the square root of dim, and not by dim."),
    ("q @ query_weight ", "q @ query_weight.T", "The gate query is q @ query_weight."),
    ("q @ query_weight ", "q", "Multiply q by query_weight first, which gives the gate query."),
    gradients=True,
    axis="block",
)
def score_blocks(q: Tensor, query_weight: Tensor, summaries: Tensor) -> Tensor:
    gate_query = q @ query_weight  # [batch, dim]
    return (summaries * gate_query[:, None]).sum(-1) / summaries.shape[-1] ** 0.5


@exercise(
    {"the log-gates": "a tensor [batch, blocks]"},
    lambda random: (2 * torch.randn(BATCH, 4, dtype=torch.float64), random.randint(1, 4)),
    [(SCORES, 2), Trial((SCORES, 4), pointer="When top_k is the number of blocks, every block is chosen.")],
    (
        "scores.log_softmax(-1).masked_fill(dropped, -torch.inf)",
        "scores.masked_fill(dropped, -torch.inf).log_softmax(-1)",
        "You took the softmax after Top-K. SAS takes it over all the scores first.",
    ),
    (
        "log_softmax(-1).masked_fill(dropped, -torch.inf)",
        "softmax(-1).mul(~dropped).log()",
        "The values are right, but the log of a gate of 0 has a NaN gradient. Take the log before you mask.",
    ),
    ("-torch.inf", "0", "A log-gate of 0 is a gate of 1, which is wide open. A dropped block needs -inf."),
    (".masked_fill(dropped, -torch.inf)", "", "You keep every block. A dropped block needs -inf."),
    ("-torch.inf)", "-torch.inf).exp()", "Those are the gates. Return their logs."),
    ("log_softmax", "softmax", "The chosen blocks have their gates. They need the logs of their gates."),
    (".log_softmax(-1)", "", "Those are raw scores. Take log_softmax."),
    ("scores <", "scores <=", "You drop the top_k-th best block too."),
    gradients=True,
    axis="block",
)
def block_log_gates(scores: Tensor, top_k: int) -> Tensor:
    dropped = scores < scores.topk(top_k).values[:, -1:]
    return scores.log_softmax(-1).masked_fill(dropped, -torch.inf)


@exercise(
    {"the output": "a tensor [batch, dim]"},
    attention_case,
    [
        Trial(even_attention([0.25, 0.75]), f"two blocks of 2 with gates 0.25 and 0.75, and 1 own token. {EVEN}"),
        Trial(even_attention([0, 0.5]), f"two blocks of 2 with gates 0 and 0.5, and 1 own token. {EVEN}"),
        Trial(even_attention([0.25, 0.75], 100), "every logit is 100", "The exponential overflows. Use `softmax`."),
    ],
    ("logits + by_token", "logits", "You left out the gates. Add each token's log-gate to its logit."),
    ("+ by_token", "+ by_token.where(by_token.isinf(), 0)", "You left out the chosen blocks' gates. Add them."),
    ("+ by_token", "+ by_token.detach()", "You detach the gates, which are the selector's only gradient path."),
    ("value=0", "value=-torch.inf", "You left out the own block: the last tokens, whose log-gate is 0."),
    ("value=0", "value=1", "The own block's gate is 1, so its log-gate is 0."),
    ("_interleave(block_size, 1)", "(1, block_size)", "`repeat` gives a, b, a, b. Use `repeat_interleave`."),
    (GATED, "logits.softmax(-1) * by_token.exp()", "You gate after the softmax. Add the log-gates before it."),
    (GATED, "logits.softmax(-1) + by_token", "You gate after the softmax. Add the log-gates before it."),
    (" / q.shape[-1] ** 0.5", "", "Nearly. Divide q·k by the square root of dim."),
    ("+ by_token", "+ by_token / q.shape[-1] ** 0.5", "Divide only q·k by √dim, and then add the log-gates."),
    gradients=True,
    axis="token",
)
def attend(q: Tensor, k: Tensor, v: Tensor, log_gates: Tensor, block_size: int) -> Tensor:
    logits = (k * q[:, None]).sum(-1) / q.shape[-1] ** 0.5  # [batch, time]
    history = log_gates.repeat_interleave(block_size, 1)  # [batch, tokens of the history]
    by_token = pad(history, (0, k.shape[1] - history.shape[1]), value=0)
    weights = (logits + by_token).softmax(-1)
    return (weights[:, :, None] * v).sum(1)
