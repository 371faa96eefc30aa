"""The pieces from which a reader builds SAB. Their cases are in float64, since a gradient near a tie is large."""

from random import Random

import torch
from torch import Tensor

from teachkit import sab
from teachkit.exercises.exercise import Answer, Case, Trial, exercise
from teachkit.exercises.judge import Difference
from teachkit.plots import Drawing
from teachkit.plots.answers import credit_path
from teachkit.plots.sab.build import one_jump, one_unit_model

BATCH = 2
INPUTS = 3
HIDDEN = 6


def with_float64_zeros(answer: Answer, model: sab.SAB, x: Tensor) -> Tensor:
    """The loop starts from zeros of its own making, and may leave their type to PyTorch."""
    usual = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        return answer(model, x)
    finally:
        torch.set_default_dtype(usual)


def random_model(random: Random) -> sab.SAB:
    model = sab.SAB(INPUTS, HIDDEN, 4, random.randint(2, 3), random.randint(1, 3), random.randint(2, 4), score_size=5)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.7)
    return model.double()


def exact(*rows: object) -> Tensor:
    return torch.tensor(rows, dtype=torch.float64)


def noise(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.float64)


def step_case(random: Random) -> Case:
    memory = noise(BATCH, random.choice([1, 3, 5, 7]), HIDDEN)
    return random_model(random), noise(BATCH, INPUTS), noise(BATCH, HIDDEN), noise(BATCH, HIDDEN), memory


def paths(answer: Answer, trial: Trial, difference: Difference | None) -> list[Drawing]:
    if trial is not ONE_JUMP or not difference or not difference.name.startswith("the gradient that x "):
        return []
    credits = {"Your gradient's path": difference.given, "Target": difference.expected}
    return [credit_path(heading, each.flatten().tolist(), read=2, cuts=(4, 7)) for heading, each in credits.items()]


MEMORY = exact([[-1], [0], [1]])
SCORER = "a state is one number, W1 = 1, W2 = 0.5 and W3 = 2"
EMPTY = "At the first steps the memory is empty, and has the shape [batch, 0, hidden_size]."
ONE_JUMP = Trial(one_jump(), "8 steps with k_att = 2 and k_trunc = 3, where every read is of the memory from step 2")
SAME_OUTPUTS = "The outputs are right, but"


@exercise(
    {"the scores": "a tensor [batch, memories]"},
    lambda random: (random_model(random), noise(BATCH, HIDDEN), noise(BATCH, random.randint(1, 5), HIDDEN)),
    [
        Trial((one_unit_model(2), exact([1]), MEMORY), f"{SCORER}; ĥ = 1, and the memories are -1, 0 and 1"),
        Trial((one_unit_model(2), exact([1]), MEMORY[:, :0]), "no memories", EMPTY),
    ],
    ("torch.tanh(hidden)", "hidden", "You left out the tanh. Without it, ĥ adds the same to every score."),
    ("[:, :, 0]", "", "Nearly. Drop the last axis, which has size 1."),
    ("[:, :, 0]", ".squeeze()", "`squeeze()` also drops a batch of 1, or a lone memory. Use `squeeze(-1)`."),
    (
        "score_memory(memory) + model.score_query",
        "score_query(memory) + model.score_memory",
        "You swapped W1 and W2. `score_memory` takes the memories, and `score_query` takes ĥ.",
    ),
    gradients=True,
    axis="memory",
)
def score_memories(model: sab.SAB, provisional: Tensor, memory: Tensor) -> Tensor:
    hidden = model.score_memory(memory) + model.score_query(provisional)[:, None]  # [batch, memories, score_size]
    return model.score_out(torch.tanh(hidden))[:, :, 0]


@exercise(
    {"the weights": "a tensor [batch, memories]"},
    lambda random: (2 * noise(BATCH, random.randint(5, 8)), random.randint(1, 4)),
    [
        (exact([0, 1, 3, 4]), 2),
        Trial((exact([0, 1, 3, 4], [5, 2, 0, 1]), 2), pointer="Each row has its own threshold, and its own sum."),
        Trial((exact([1, 3, 4]), 5), pointer="With k_top memories or fewer, the threshold is the lowest score."),
        Trial((exact([]), 2), pointer="With no memories, return the empty scores as they are."),
        Trial((exact([2]), 2), pointer="Nothing is above the threshold. Never divide by a sum of 0: put 1 for it."),
        Trial((exact([2, 2, 2]), 2), pointer="When all scores tie, all weights are 0.", gradient_of=None),
        Trial(
            (exact([0, 1e-4, 3e-4, 4e-4]), 2),
            pointer="Close scores must give weights that sum to 1 too. Add no small number to the sum.",
        ),
    ],
    ("- threshold", "- threshold.detach()", "Do not detach the threshold: the memory that sets it learns too."),
    ("total, 1)", "total.detach(), 1)", "Do not detach the sum: raising one weight lowers the others."),
    ("k_top + 1", "k_top", "Your threshold is the k_top-th largest score. Take the next one down."),
    ("(scores - threshold).relu()", "scores * (scores > threshold)", "Subtract the threshold from the scores."),
    (".relu()", "", "A score below the threshold gets weight 0. Use `relu`."),
    (" / torch.where(total > 0, total, 1)", "", "Those are the amounts above the threshold. Divide by their sum."),
    gradients=True,
    axis="memory",
)
def weigh_memories(scores: Tensor, k_top: int) -> Tensor:
    threshold = scores.topk(min(k_top + 1, scores.shape[1])).values[:, -1:]  # [batch, 1]
    excess = (scores - threshold).relu()
    total = excess.sum(1, keepdim=True)
    return excess / torch.where(total > 0, total, 1)


@exercise(
    {"the output": "a tensor [batch, output_size]", "h": "[batch, hidden]", "c": "[batch, hidden]"},
    step_case,
    [
        Trial(
            (one_unit_model(2), *exact([[0]], [[0]], [[0]]), MEMORY),
            f"{SCORER}; x, h and c are 0, the memories are -1, 0 and 1, and the output is h + s + 1",
        ),
        Trial((one_unit_model(2), *exact([[0]], [[0]], [[0]]), MEMORY[:, :0]), "no memories", EMPTY),
    ],
    ("provisional + s", "provisional", "You did not add the summary to the state. The new h is ĥ + s."),
    ("provisional + s", "h + s", "Add the summary to the provisional state ĥ, and not to the old h."),
    ("h, new_c\n", "provisional, new_c\n", "Return h = ĥ + s, and not the provisional state ĥ."),
    ("h, new_c\n", "h, c\n", "Return the new c that the cell gave you, and not the old one."),
    ("h, new_c\n", "new_c, h\n", "Return h before c."),
    ("[h, s]", "[provisional, s]", "The readout takes the new h = ĥ + s, and not the provisional state ĥ."),
    ("[h, s]", "[s, h]", "The readout takes h first, and then s."),
    ("model, provisional,", "model, h,", "Score the memories against the provisional state, not the old h."),
    ("* memory", "* memory.detach()", "You detach the memories, so no credit can jump back to them."),
    ("weights[", "weights.detach()[", "You detach the weights, so the scorer gets no gradient."),
    gradients=True,
    uses=["score_memories", "weigh_memories"],
)
def sab_step(model: sab.SAB, x: Tensor, h: Tensor, c: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    provisional, new_c = model.cell(x, (h, c))
    weights = weigh_memories(score_memories(model, provisional, memory), model.k_top)
    s = (weights[:, :, None] * memory).sum(1)  # [batch, hidden]
    h = provisional + s
    return model.readout(torch.cat([h, s], 1)), h, new_c


@exercise(
    {"the outputs": "a tensor [batch, time, output_size]"},
    lambda random: (random_model(random), noise(BATCH, random.randint(9, 11), INPUTS)),
    [ONE_JUMP],
    ("model.cuts_before(step)", "False", f"{SAME_OUTPUTS} the gradient is never cut. Detach h and c."),
    ("model.cuts_before(step)", "True", f"{SAME_OUTPUTS} you cut at every step, not once in a window."),
    ("before(step)", "before(step + 1)", f"{SAME_OUTPUTS} your cuts come one step early. Count from 1."),
    ("before(step)", "before(step - 1)", f"{SAME_OUTPUTS} your cuts come one step late. Cut, then step."),
    ("c.detach()", "c", f"{SAME_OUTPUTS} the gradient leaks through c. Detach c too."),
    ("h.detach()", "h", f"{SAME_OUTPUTS} the gradient leaks through h. Detach h too."),
    ("h[:, None]", "h.detach()[:, None]", f"{SAME_OUTPUTS} you detach the memories as you store them."),
    (
        "c.detach()",
        "c.detach(); memory = memory.detach()",
        f"{SAME_OUTPUTS} you detach the memories at a cut, so no credit jumps it. Detach only h and c.",
    ),
    ("h.detach()", "0 * h.detach()", "A cut keeps the values of h and c. It stops only their gradient."),
    ("step % model", "(step - 1) % model", "You store the wrong steps. Store k_att, 2 k_att, and so on."),
    ("step % model.k_att == 0", "True", "You store every step. Store only the multiples of k_att."),
    ("step % model.k_att == 0", "False", "Your memory stays empty. Keep the result of `torch.cat`."),
    ("h[:, None]", "c[:, None]", "You store c. A memory is the hidden state h."),
    ("outputs, 1)", "outputs)", "Your outputs are [time, batch, ...]. Use `torch.stack(outputs, dim=1)`."),
    ("outputs, 1)", "outputs, 1).detach()", f"{SAME_OUTPUTS} they have no gradient at all."),
    gradients=True,
    axis="step",
    uses=["score_memories", "weigh_memories", "sab_step"],
    call=with_float64_zeros,
    panels=paths,
)
def run_sab(model: sab.SAB, x: Tensor) -> Tensor:
    h, c, memory, *_ = model.initial_state(len(x))
    outputs = []
    for step, x_step in enumerate(x.unbind(1), 1):
        if model.cuts_before(step):
            h = h.detach()
            c = c.detach()
        output, h, c = sab_step(model, x_step, h, c, memory)
        outputs.append(output)
        if step % model.k_att == 0:
            memory = torch.cat([memory, h[:, None]], 1)
    return torch.stack(outputs, 1)
