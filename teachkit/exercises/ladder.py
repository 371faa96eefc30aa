"""The kernel exercises. Each rung can be answered by a Triton kernel, or by a PyTorch function for one program."""

from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from teachkit.exercises import launching
from teachkit.exercises.exercise import Answer, Case, Exercise, Trial, slips
from teachkit.exercises.judge import NOT_DONE, NotTriedError, WrongAnswerError
from teachkit.plots import Drawing
from teachkit.plots.answers import addresses

BLOCK = 4
DIM = 8
NO_TRITON = "Triton is not installed here, so this kernel cannot run. Write the PyTorch version of this rung."


@dataclass(frozen=True)
class Rung:
    """A kernel takes (inputs..., outputs..., time, sizes...). A tile function takes (program, inputs..., BLOCK)."""

    exercise: Exercise  # whose answers take the inputs, and return what all the programs write
    per_query: bool = False  # whether a program looks after a query, or else a block

    def programs(self, inputs: Case) -> int:
        return len(inputs[0]) if self.per_query else len(inputs[-1].split(BLOCK))

    def tensors(self, inputs: Case) -> dict[str, Tensor]:
        """The kernel's arguments: the inputs, and outputs that are still blank."""
        expected = self.exercise.right(*inputs)
        outputs = zip(("out", "lse"), expected if isinstance(expected, tuple) else [expected], strict=False)
        blank = {name: torch.full_like(each, torch.nan) for name, each in outputs}
        return self.exercise.named(inputs) | blank

    def run(self, kernel: Any, inputs: Case) -> tuple[dict[str, Tensor], list[launching.Touched]]:
        tensors = self.tensors(inputs)
        sizes = [len(tensors["x"]), BLOCK] if "x" in tensors else [len(tensors["k"]), BLOCK, DIM]
        slots = tensors["blocks"].shape[1:] if "blocks" in tensors else []
        return tensors, launching.launch(kernel, self.programs(inputs), tensors, *sizes, *slots)

    def run_kernel(self, kernel: Any, *inputs: Tensor) -> Any:
        if not launching.has_triton():
            raise NotTriedError(NO_TRITON)
        if not hasattr(kernel, "fn"):
            raise WrongAnswerError("put @triton.jit above the function, to make it a kernel.")
        tensors, touched = self.run(kernel, inputs)
        outputs = list(tensors)[len(inputs) :]
        if not any(touched):
            raise NotTriedError(NOT_DONE)
        if not any(each["out"] or each["lse"] for each in touched):
            raise WrongAnswerError("your kernel stores nothing. A kernel cannot `return` its result: use `tl.store`.")
        for name, tensor in tensors.items():
            offsets = set().union(*(each[name] for each in touched))
            if strays := sorted(offsets - set(range(tensor.numel()))):
                cure = "Check the address." if name in outputs else "Mask the load, or check its address."
                raise WrongAnswerError(f"you reach {name} + {strays[0]}, which is outside {name}. {cure}")
            if name in outputs and (unwritten := sorted(set(range(tensor.numel())) - offsets)):
                raise WrongAnswerError(f"no program stores to {name} + {unwritten[0]}, so it is never written.")
        return [tensors[name] for name in outputs]

    def panels(self, kernel: Any, trial: Trial, difference: object) -> list[Drawing]:
        """The first program that touches other addresses than it should, on a worked case."""
        if not trial.words or not hasattr(kernel, "fn"):
            return []
        tensors, touched = self.run(kernel, trial.arguments)
        shapes = {name: torch.atleast_2d(tensor).shape for name, tensor in tensors.items()}
        for program, yours in enumerate(touched):
            target = {name: self.wanted(name, tensor, program) for name, tensor in tensors.items()}
            if any(yours[name] != offsets for name, offsets in target.items()):
                views = {f"What your program {program} loads and stores": yours, "Target": target}
                return [addresses(heading, shapes, each) for heading, each in views.items()]
        return []

    def wanted(self, name: str, tensor: Tensor, program: int) -> set[int]:
        """The offsets that a program should touch in a worked case, whose query reads every block."""
        offsets = torch.arange(tensor.numel()).view_as(tensor)
        if not self.per_query and name != "q":
            offsets = offsets[program] if name in ("out", "lse") else offsets.split(BLOCK)[program]
        return set(offsets.flatten().tolist())

    def run_tiles(self, tile: Answer, *inputs: Tensor) -> Any:
        results = [tile(program, *inputs, BLOCK) for program in range(self.programs(inputs))]
        if all(isinstance(each, tuple) for each in results):
            return tuple(stacked(parts) for parts in zip(*results, strict=True))
        return stacked(results)

    def exercises(self, name: str) -> dict[str, Exercise]:
        kernel = replace(self.exercise, launch=lambda answer: partial(self.run_kernel, answer), panels=self.panels)
        tile = replace(self.exercise, launch=lambda answer: partial(self.run_tiles, answer))
        return {f"{name}_kernel": kernel, f"{name}_tile": tile}


def stacked(results: Any) -> Any:
    """The programs' results as one tensor, or else the first that is no number or tensor."""
    if odd := [each for each in results if not isinstance(each, Tensor | float)]:
        return odd[0]
    tensors = [torch.as_tensor(each) for each in results]
    if len({each.shape for each in tensors}) > 1:
        counts = f"the first program returns {tensors[0].numel()} numbers, and the last returns {tensors[-1].numel()}"
        raise WrongAnswerError(f"{counts}. A tile has a fixed size, so pad the last block's logits with -inf.")
    return torch.stack(tensors)


def block_sum(x: Tensor) -> Tensor:
    return torch.stack([tile.sum() for tile in x.split(BLOCK)])


def block_logits(q: Tensor, k: Tensor) -> Tensor:
    return pad(k @ q / DIM**0.5, (0, -len(k) % BLOCK), value=-torch.inf).view(-1, BLOCK)


def block_attention(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    logits = pad(k @ q / DIM**0.5, (0, -len(k) % BLOCK), value=-torch.inf).view(-1, BLOCK)
    values = pad(v, (0, 0, 0, -len(v) % BLOCK)).view(-1, BLOCK, DIM)
    return (logits.softmax(1)[:, None] @ values)[:, 0], logits.logsumexp(1)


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


def gated_attention(q: Tensor, k: Tensor, v: Tensor, blocks: Tensor, log_gates: Tensor) -> Tensor:
    by_block = torch.full([len(q), len(k.split(BLOCK))], -torch.inf).scatter(1, blocks, log_gates)
    by_token = by_block.repeat_interleave(BLOCK, 1)[:, : len(k)]
    return (q @ k.T / DIM**0.5 + by_token).softmax(-1) @ v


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
RUNGS = {
    "block_sum": Rung(
        Exercise(
            block_sum,
            "one number",
            lambda random: (torch.randn(random.randint(BLOCK + 1, 4 * BLOCK)),),
            [Trial((torch.arange(1.0, 7),), "x is 1, 2, 3, 4 | 5, 6 in blocks of 4")],
            parts=["the sums"],
            axis="block",
        )
    ),
    "block_logits": Rung(
        Exercise(
            block_logits,
            "BLOCK logits",
            lambda random: attention_case(random)[:2],
            [Trial(six_tokens()[0].arguments[:2], "6 keys in blocks of 4")],
            slips(block_logits, NOT_PADDED, NOT_SCALED),
            parts=["the logits"],
            axis="token",
        )
    ),
    "block_attention": Rung(
        Exercise(
            block_attention,
            "the block's output, and its log-sum-exp",
            attention_case,
            six_tokens(),
            slips(
                block_attention,
                NOT_PADDED,
                NOT_SCALED,
                ("logits.softmax(1)", "(logits - logits.amax(1, True)).exp()", "Divide the output by the terms' sum."),
                ("logsumexp(1)", "logsumexp(1) - logits.amax(1)", f"{LSE} Add back the peak that you subtracted."),
                ("logsumexp(1)", "logsumexp(1).exp()", f"{LSE} Take the logarithm of the sum."),
                (
                    "logits.logsumexp(1)",
                    "(logits.logsumexp(1) - logits.amax(1)).exp()",
                    f"{LSE} It is peak + log(sum).",
                ),
            ),
            parts=["the output", "the log-sum-exp"],
        )
    ),
    "online_attention": Rung(
        Exercise(
            online_attention,
            "the query's output, DIM numbers",
            lambda random: attention_case(random, 2),
            six_tokens(1),
            slips(
                online_attention,
                NOT_SCALED,
                (" * shrink", "", "When the peak rises, shrink both of the old sums by exp(old peak − new peak)."),
                ("total * shrink", "total", "You shrink `mixed` when the peak rises. Shrink `total` too."),
                ("mixed * shrink", "mixed", "You shrink `total` when the peak rises. Shrink `mixed` too."),
                ("mixed / total", "mixed", "At the end, divide `mixed` by `total`."),
                ("        peak = new_peak", "", "Keep the new peak for the next block."),
            ),
            parts=["the output"],
            axis="token",
        ),
        per_query=True,
    ),
    "gated_attention": Rung(
        Exercise(
            gated_attention,
            "the query's output, DIM numbers",
            selection_case,
            six_tokens(1, more=(torch.tensor([[1, 0]]), torch.tensor([[-2.0, -1]])), words=" with log-gates -1 | -2"),
            slips(
                gated_attention,
                NOT_SCALED,
                ("blocks, log_gates)", "blocks, 0.0)", "That is attention with no gates. Add each block's log-gate."),
                (
                    "(1, blocks,",
                    "(1, torch.arange(2).expand_as(blocks),",
                    "A slot is not a block: look it up in `blocks`.",
                ),
            ),
            parts=["the output"],
            axis="token",
        ),
        per_query=True,
    ),
}
EXERCISES = {key: each for name, rung in RUNGS.items() for key, each in rung.exercises(name).items()}
