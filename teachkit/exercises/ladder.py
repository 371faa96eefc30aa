"""The kernel exercises. Each rung can be answered by a Triton kernel, or by a PyTorch function for one program."""

from dataclasses import replace
from functools import partial
from random import Random

import torch
from torch import Tensor
from torch.nn.functional import pad

from teachkit.exercises import launching
from teachkit.exercises.exercise import EXERCISES, Case, Trial, exercise
from teachkit.exercises.launching import BLOCK, DIM


def attention_case(random: Random, *queries: int) -> Case:
    k, v = torch.randn(2, random.randint(2 * BLOCK + 1, 4 * BLOCK), DIM)
    return torch.randn(*queries, DIM), k, v


def selection_case(random: Random) -> Case:
    q, k, v = attention_case(random, 2)
    blocks = torch.tensor([random.sample(range(len(k.split(BLOCK))), 2) for _ in q])
    return q, k, v, blocks, -3 * torch.rand(len(q), 2)


def six_tokens(*queries: int, more: Case = (), words: str = "") -> list[Trial]:
    """A case whose output is its attention weights, and the same with logits that an exponential cannot hold."""

    def case(logits: list[float]) -> Case:
        k = torch.tensor(logits)[:, None].repeat(1, DIM) / DIM**0.5
        return torch.ones(*queries, DIM), k, torch.eye(len(logits), DIM), *more

    overflow = "The exponential of a large logit overflows. Subtract the peak, the highest logit so far, before `exp`."
    return [
        Trial(case([0, 1, 0, 1, 2, 1]), f"logits 0, 1, 0, 1 | 2, 1 in blocks of 4{words}, and one-hot values"),
        Trial(case([0, 100, 0, 1, 2, 1]), f"logits 0, 100, 0, 1 | 2, 1 in blocks of 4{words}", overflow),
    ]


NOT_PADDED = ("value=-torch.inf", "value=0", "Places beyond the last token have a logit of 0. They need -inf.")
NOT_SCALED = (" / DIM**0.5", "", "Nearly. Divide q·k by the square root of DIM.")
LSE = "The output is right, but the log-sum-exp is not."


@exercise(
    {"the sums": "one number for each program"},
    lambda random: (torch.randn(random.randint(BLOCK + 1, 4 * BLOCK)),),
    [Trial((torch.arange(1.0, 7),), "x is 1, 2, 3, 4 | 5, 6 in blocks of 4")],
    axis="block",
)
def block_sum(x: Tensor) -> Tensor:
    return torch.stack([tile.sum() for tile in x.split(BLOCK)])


@exercise(
    {"the logits": "BLOCK numbers"},
    lambda random: attention_case(random)[:2],
    [Trial(six_tokens()[0].arguments[:2], "6 keys in blocks of 4")],
    NOT_PADDED,
    NOT_SCALED,
    axis="token",
)
def block_logits(q: Tensor, k: Tensor) -> Tensor:
    return pad(k @ q / DIM**0.5, (0, -len(k) % BLOCK), value=-torch.inf).view(-1, BLOCK)


@exercise(
    {"the output": "DIM numbers", "the log-sum-exp": "one number"},
    attention_case,
    six_tokens(),
    NOT_PADDED,
    NOT_SCALED,
    ("logits.softmax(1)", "(logits - logits.amax(1, True)).exp()", "Divide the output by the terms' sum."),
    ("logsumexp(1)", "logsumexp(1) - logits.amax(1)", f"{LSE} Add back the peak that you subtracted."),
    ("logsumexp(1)", "logsumexp(1).exp()", f"{LSE} Take the logarithm of the sum."),
    ("logits.logsumexp(1)", "(logits.logsumexp(1) - logits.amax(1)).exp()", f"{LSE} It is peak + log(sum)."),
)
def block_attention(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    logits = pad(k @ q / DIM**0.5, (0, -len(k) % BLOCK), value=-torch.inf).view(-1, BLOCK)
    values = pad(v, (0, 0, 0, -len(v) % BLOCK)).view(-1, BLOCK, DIM)
    return (logits.softmax(1)[:, None] @ values)[:, 0], logits.logsumexp(1)


@exercise(
    {"the output": "DIM numbers"},
    lambda random: attention_case(random, 2),
    six_tokens(1),
    NOT_SCALED,
    (" * shrink", "", "When the peak rises, shrink both of the old sums by exp(old peak − new peak)."),
    ("total * shrink", "total", "You shrink `mixed` when the peak rises. Shrink `total` too."),
    ("mixed * shrink", "mixed", "You shrink `total` when the peak rises. Shrink `mixed` too."),
    ("mixed / total", "mixed", "At the end, divide `mixed` by `total`."),
    ("        peak = new_peak", "", "Keep the new peak for the next block."),
    axis="token",
)
def online_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    peak = torch.full([len(q), 1], -torch.inf)
    total = mixed = torch.zeros(len(q), 1)
    for keys, values in zip(k.split(BLOCK), v.split(BLOCK), strict=True):
        logits = q @ keys.T / DIM**0.5  # [queries, BLOCK]
        new_peak = peak.maximum(logits.amax(1, keepdim=True))
        shrink = (peak - new_peak).exp()
        terms = (logits - new_peak).exp()
        total = total * shrink + terms.sum(1, keepdim=True)
        mixed = mixed * shrink + terms @ values
        peak = new_peak
    return mixed / total


@exercise(
    {"the output": "DIM numbers"},
    selection_case,
    six_tokens(1, more=(torch.tensor([[1, 0]]), torch.tensor([[-2.0, -1]])), words=" with log-gates -1 | -2"),
    NOT_SCALED,
    ("blocks, log_gates)", "blocks, 0.0)", "That is attention with no gates. Add each block's log-gate."),
    ("(1, blocks,", "(1, torch.arange(2).expand_as(blocks),", "A slot is not a block: look it up in `blocks`."),
    axis="token",
)
def gated_attention(q: Tensor, k: Tensor, v: Tensor, blocks: Tensor, log_gates: Tensor) -> Tensor:
    by_block = torch.full([len(q), len(k.split(BLOCK))], -torch.inf).scatter(1, blocks, log_gates)
    by_token = by_block.repeat_interleave(BLOCK, 1)[:, : len(k)]
    return (q @ k.T / DIM**0.5 + by_token).softmax(-1) @ v


for name in ("block_sum", "block_logits", "block_attention", "online_attention", "gated_attention"):
    rung = EXERCISES.pop(name)  # its right answer returns what all the programs write
    run = partial(launching.run_kernel, rung)
    EXERCISES[f"{name}_kernel"] = replace(rung, call=run, panels=partial(launching.panels, rung))
    EXERCISES[f"{name}_tile"] = replace(rung, call=launching.run_tiles)
