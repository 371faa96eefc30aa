"""The pieces from which a reader builds SAB. The right answer to each is what the package computes."""

import copy
from collections.abc import Callable
from random import Random
from typing import Any

import torch
from torch import Tensor

from teachkit import sab
from teachkit.exercises.judge import Answer, Case, Exercise, Mistake

BATCH = 2
INPUTS = 3
HIDDEN = 6


def small_model(random: Random) -> sab.SAB:
    """Its scores are far apart, so that rounding does not decide what is read."""
    budgets = {"k_top": random.randint(2, 3), "k_att": random.randint(1, 3), "k_trunc": random.randint(2, 4)}
    model = sab.SAB(INPUTS, HIDDEN, 4, score_size=5, backend="reference", **budgets)  # type: ignore[arg-type]
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.7)
    return model


def some_memory(random: Random) -> Tensor:
    return torch.randn(BATCH, random.choice([0, 1, 3, 5, 7]), HIDDEN)


def score_memories(model: sab.SAB, provisional: Tensor, memory: Tensor) -> Tensor:
    return sab.SAB.score(model, provisional, model.score_memory(memory))


def score_without_tanh(model: sab.SAB, provisional: Tensor, memory: Tensor) -> Tensor:
    return model.score_out(model.score_memory(memory) + model.score_query(provisional)[:, None])[..., 0]


def weigh_over_the_batch(scores: Tensor, k_top: int) -> Tensor:
    if scores.shape[1] == 0:
        return scores
    excess = (scores - scores.topk(min(k_top + 1, scores.shape[1])).values[:, -1:]).relu()
    return excess / excess.sum().clamp(min=1e-12)


def sab_step(model: sab.SAB, x: Tensor, h: Tensor, c: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    step = model.step(x, sab.State(h, c, memory, model.key(memory)))
    return model.readout(torch.cat([step.h, step.s], -1)), step.h, step.c


def step_that_keeps_the_provisional_state(model: sab.SAB, x: Tensor, h: Tensor, c: Tensor, memory: Tensor) -> Any:
    return sab_step(model, x, h, c, memory)[0], *model.cell(x, (h, c))


def step_case(random: Random) -> Case:
    h, c = torch.randn(2, BATCH, HIDDEN)
    return small_model(random), torch.randn(BATCH, INPUTS), h, c, some_memory(random)


def run_sab(model: sab.SAB, x: Tensor) -> Tensor:
    return model(x).outputs


def faulty_run(
    cuts_before: Callable[[int, int], bool] = lambda step, k_trunc: (step - 1) % k_trunc == 0,
    stores_at: Callable[[int, int], bool] = lambda step, k_att: step % k_att == 0,
    stored: Callable[[Tensor], Tensor] = lambda h: h,
    carried: Callable[[Tensor], Tensor] = Tensor.detach,  # what becomes of c at a cut
) -> Answer:
    """The loop over time, with one of its decisions made wrongly."""

    def run(model: Any, x: Tensor) -> Tensor:
        h, c, memory, *_ = model.initial_state(len(x))
        outputs = []
        for step, x_step in enumerate(x.unbind(1), 1):
            if cuts_before(step, model.k_trunc):
                h = h.detach()
                c = carried(c)
            output, h, c = sab_step(model, x_step, h, c, memory)
            outputs.append(output)
            if stores_at(step, model.k_att):
                memory = torch.cat([memory, stored(h)[:, None]], 1)
        return torch.stack(outputs, 1)

    return run


def outputs_and_credit(answer: Answer, case: Case) -> Any:
    """The cuts change no output, so the gradient of the last output is compared too. In float64, as it can be large."""
    model = copy.deepcopy(case[0]).double()
    x = case[1].double().requires_grad_()
    usual = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)  # for the zeros that an answer starts from
    try:
        outputs = answer(model, x)
    finally:
        torch.set_default_dtype(usual)
    if not isinstance(outputs, Tensor) or outputs.shape[:2] != x.shape[:2] or not outputs.requires_grad:
        return outputs
    return outputs, torch.autograd.grad(outputs[:, -1].sum(), x)[0]


EXERCISES = {
    "score_memories": Exercise(
        score_memories,
        "a tensor [batch, memories]",
        lambda random: (
            small_model(random),
            torch.randn(BATCH, HIDDEN),
            torch.randn(BATCH, random.randint(1, 5), HIDDEN),
        ),
        mistakes=[
            Mistake(score_without_tanh, "You left out the tanh. Without it, ĥ adds the same amount to every score."),
            Mistake(lambda *case: score_memories(*case)[..., None], "Nearly. Drop the last axis, which has size 1."),
        ],
    ),
    "weigh_memories": Exercise(
        sab.threshold_weights,
        "a tensor [batch, memories]",
        lambda random: (2 * torch.randn(BATCH, random.randint(0, 8)), random.randint(1, 4)),
        [
            (torch.tensor([[4.0, 3.0, 1.0, 0.0], [0.0, 2.0, 5.0, 1.0]]), 2),
            (torch.tensor([[4.0, 3.0, 1.0]]), 5),
            (torch.tensor([[2.0, 2.0, 2.0]]), 2),
            (torch.tensor([[0.004, 0.003, 0.001, 0.0]]), 2),
        ],
        [Mistake(weigh_over_the_batch, "You divided by the sum of the whole batch. Each row has its own sum.")],
    ),
    "sab_step": Exercise(
        sab_step,
        "three tensors: the output, h and c",
        step_case,
        mistakes=[Mistake(step_that_keeps_the_provisional_state, "Return h = ĥ + s, and not the provisional state ĥ.")],
    ),
    "run_sab": Exercise(
        run_sab,
        "the outputs [batch, time, output_size], with their gradient history",
        lambda random: (small_model(random), torch.randn(BATCH, random.randint(9, 13), INPUTS)),
        mistakes=[
            Mistake(
                faulty_run(cuts_before=lambda *_: False),
                "The outputs are right, but the gradient is never cut. Detach h and c when a window starts.",
            ),
            Mistake(
                faulty_run(cuts_before=lambda step, k_trunc: step % k_trunc == 0),
                "The outputs are right, but your cuts come one step early. Cut before steps k_trunc + 1, and so on.",
            ),
            Mistake(faulty_run(carried=lambda c: c), "The outputs are right, but the gradient leaks. Detach c too."),
            Mistake(
                faulty_run(stored=Tensor.detach),
                "The outputs are right, but you detach the memories, so no credit can jump back to them.",
            ),
            Mistake(
                faulty_run(stores_at=lambda step, k_att: (step - 1) % k_att == 0),
                "You store the wrong steps. Count from 1, and store steps k_att, 2 k_att, and so on.",
            ),
        ],
        observe=outputs_and_credit,
    ),
}
