"""The kernel exercises. Each rung can be answered by a Triton kernel, or by a PyTorch function for one program."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from random import Random
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from teachkit import backends
from teachkit.exercises.judge import Answer, CannotCheckError, Case, Exercise, Mistake

BLOCK = 16
DIM = 8
SLOTS = 3  # selected blocks for each query
SIZES = {"BLOCK": BLOCK, "DIM": DIM, "SLOTS": SLOTS}
SPARE = 1000.0  # lies beyond the end of each input, so that a load without a mask gives a wrong answer, not a crash
UNWRITTEN = -12345.0  # fills an output before the kernel runs
NO_TRITON = "Triton is not installed here, so this kernel cannot run. Write the PyTorch version of this rung."


def load_triton() -> tuple[Any, Any]:
    """`triton` and `triton.language`, set to run on the CPU. Without Triton, stand-ins that let a kernel be defined."""
    if find_spec("triton") is None:
        return SimpleNamespace(jit=lambda function: function), SimpleNamespace(constexpr=int)
    if "triton" in sys.modules and not backends.interpreting():
        raise RuntimeError("Triton was imported for a GPU, and cannot change: restart Python, and call this first")
    os.environ["TRITON_INTERPRET"] = "1"
    import triton.language

    return triton, triton.language


@dataclass(frozen=True)
class Rung:
    """A kernel takes (inputs..., outputs..., time, SIZES...). A tile function takes (program, inputs..., BLOCK)."""

    exercise: Exercise  # whose answers take the inputs, and return what all the programs write
    programs: Callable[..., int]  # how many run, given the inputs
    time_axis: int  # the input whose length is `time`
    sizes: tuple[str, ...] = ("BLOCK", "DIM")
    mistakes_of_kernels: list[Mistake] = field(default_factory=list)

    def run_kernel(self, kernel: Any, *inputs: Tensor) -> Any:
        if find_spec("triton") is None:
            raise CannotCheckError(NO_TRITON)
        if not hasattr(kernel, "fn"):
            raise CannotCheckError("Put @triton.jit above the function, to make it a kernel.")
        expected = self.exercise.right(*inputs)
        outputs = [
            torch.full_like(each, UNWRITTEN) for each in (expected if isinstance(expected, tuple) else [expected])
        ]
        roomy = [with_room(each) for each in (*inputs, *outputs)]
        kernel[(self.programs(*inputs),)](*roomy, len(inputs[self.time_axis]), *(SIZES[name] for name in self.sizes))
        written = roomy[len(inputs) :]
        if all((each == UNWRITTEN).all() for each in written):
            return ...
        return tuple(written) if isinstance(expected, tuple) else written[0]

    def run_tiles(self, tile: Answer, *inputs: Tensor) -> Any:
        results = [tile(program, *inputs, BLOCK) for program in range(self.programs(*inputs))]
        if all(isinstance(each, tuple) for each in results):
            return tuple(stacked(parts) for parts in zip(*results, strict=True))
        return stacked(results)

    def exercises(self, name: str) -> dict[str, Exercise]:
        def launcher(run: Answer) -> Callable[[Answer], Answer]:
            return lambda answer: lambda *inputs: run(answer, *inputs)

        mistakes = [*self.exercise.mistakes, *self.mistakes_of_kernels]
        return {
            f"{name}_kernel": replace(self.exercise, launch=launcher(self.run_kernel), mistakes=mistakes),
            f"{name}_tile": replace(self.exercise, launch=launcher(self.run_tiles)),
        }


def with_room(tensor: Tensor) -> Tensor:
    """A copy at the start of a larger buffer."""
    buffer = torch.full([tensor.numel() + 4 * BLOCK * DIM], SPARE if tensor.is_floating_point() else 0).to(tensor)
    return buffer[: tensor.numel()].view_as(tensor).copy_(tensor)


def stacked(results: Any) -> Any:
    """The programs' results as one tensor, or else the first that is no number or tensor."""
    odd = [each for each in results if not isinstance(each, Tensor | float)]
    return odd[0] if odd else torch.stack([torch.as_tensor(each) for each in results])


def blocks_in(tokens: Tensor) -> int:
    return -(-len(tokens) // BLOCK)


def awkward_length(random: Random) -> int:
    return BLOCK * random.randint(2, 3) + random.randint(1, BLOCK - 1)


def in_blocks(by_token: Tensor, filling: float) -> Tensor:
    """[time] -> [blocks, BLOCK]."""
    return torch.nn.functional.pad(by_token, (0, -len(by_token) % BLOCK), value=filling).view(-1, BLOCK)


def block_logits(q: Tensor, k: Tensor, filling: float = -torch.inf) -> Tensor:
    return in_blocks(k @ q / DIM**0.5, filling)


def block_attention(q: Tensor, k: Tensor, v: Tensor, filling: float = -torch.inf) -> tuple[Tensor, Tensor]:
    logits = block_logits(q, k, filling)  # [blocks, BLOCK]
    values = torch.nn.functional.pad(v, (0, 0, 0, -len(v) % BLOCK)).view(-1, BLOCK, DIM)
    return (logits.softmax(1)[:, None] @ values)[:, 0], logits.logsumexp(1)


def attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | float = 0) -> Tensor:
    return (q @ k.T / DIM**0.5 + bias).softmax(-1) @ v


def mean_of_blocks(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return torch.stack([block_attention(query, k, v)[0].mean(0) for query in q])


def gated_attention(q: Tensor, k: Tensor, v: Tensor, blocks: Tensor, log_gates: Tensor) -> Tensor:
    by_block = torch.full([len(q), blocks_in(k)], -torch.inf).scatter(1, blocks, log_gates)
    return attention(q, k, v, by_block.repeat_interleave(BLOCK, 1)[:, : len(k)])


def attention_case(random: Random, *queries: int) -> Case:
    """The logits are large enough that an exponential overflows unless the highest is subtracted first."""
    k, v = torch.randn(2, awkward_length(random), DIM)
    return random.choice([1, 1, 60]) * torch.randn(*queries, DIM), k, v


def selection_case(random: Random) -> Case:
    q, k, v = attention_case(random, 2)
    blocks = torch.tensor([random.sample(range(blocks_in(k)), SLOTS) for _ in q])
    return q, k, v, blocks, -3 * torch.rand(len(q), SLOTS)


BEYOND_THE_END = "Places beyond the last token have a logit of 0 in your answer. They need -inf."
RUNGS = {
    "block_sum": Rung(
        Exercise(lambda x: in_blocks(x, 0).sum(1), "one number", lambda random: (torch.randn(awkward_length(random)),)),
        programs=blocks_in,
        time_axis=0,
        sizes=("BLOCK",),
        mistakes_of_kernels=[
            Mistake(lambda x: in_blocks(x, SPARE).sum(1), "The last program reads past the end of x. Mask the load.")
        ],
    ),
    "block_logits": Rung(
        Exercise(
            block_logits,
            "BLOCK logits",
            lambda random: attention_case(random)[:2],
            mistakes=[
                Mistake(lambda q, k: block_logits(q, k, filling=0), BEYOND_THE_END),
                Mistake(lambda q, k: block_logits(q * DIM**0.5, k), "Nearly. Divide by the square root of DIM."),
            ],
        ),
        programs=lambda q, k: blocks_in(k),
        time_axis=1,
    ),
    "block_attention": Rung(
        Exercise(
            block_attention,
            "the block's output, and its log-sum-exp",
            attention_case,
            mistakes=[Mistake(lambda *case: block_attention(*case, filling=0), BEYOND_THE_END)],  # type: ignore[misc]
        ),
        programs=lambda q, k, v: blocks_in(k),
        time_axis=1,
    ),
    "online_attention": Rung(
        Exercise(
            attention,
            "the query's output, DIM numbers",
            lambda random: attention_case(random, 2),
            mistakes=[Mistake(mean_of_blocks, "You averaged the blocks' outputs. Some blocks hold more attention.")],
        ),
        programs=lambda q, k, v: len(q),
        time_axis=1,
    ),
    "gated_attention": Rung(
        Exercise(
            gated_attention,
            "the query's output, DIM numbers",
            selection_case,
            mistakes=[
                Mistake(
                    lambda q, k, v, blocks, log_gates: gated_attention(q, k, v, blocks, 0 * log_gates),
                    "That is sparse attention with no gates. Add each block's log-gate to its logits.",
                )
            ],
        ),
        programs=lambda q, *_: len(q),
        time_axis=1,
        sizes=("BLOCK", "DIM", "SLOTS"),
    ),
}
EXERCISES = {key: each for name, rung in RUNGS.items() for key, each in rung.exercises(name).items()}
