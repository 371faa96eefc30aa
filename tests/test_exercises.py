"""The checker says "Right." to every right answer, however it is written, and names what is wrong with the others."""

import json
import math
import re
import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from teachkit import backends, exercises
from teachkit.exercises import EXERCISES, ladder, verdict

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
PRELUDE = "import torch\nfrom teachkit.exercises import load_triton\ntriton, tl = load_triton()\n"
INTERPRETS = backends.has_triton() and backends.interpreting()
needs_triton = pytest.mark.skipif(not INTERPRETS, reason="needs Triton's interpreter")


def cells(kind):
    every = (cell for path in NOTEBOOKS for cell in json.loads(path.read_bytes())["cells"])
    return ["".join(cell["source"]) for cell in every if cell["cell_type"] == kind]


SOLUTIONS = "\n\n".join(
    re.findall(r"Solution</summary>\s*```python\n(.*?)```", "\n".join(cells("markdown")), re.DOTALL)
)


@pytest.fixture
def define(tmp_path, monkeypatch):
    """Runs code from a file, where Triton can find a kernel's source, and returns the names that it defines."""
    if not INTERPRETS:
        monkeypatch.setattr(ladder, "find_spec", lambda name: None)

    def run(code):
        path = tmp_path / f"answers{len(list(tmp_path.iterdir()))}.py"
        path.write_text(PRELUDE + code, encoding="utf-8")
        return runpy.run_path(str(path))

    return run


def named(name, function):
    function = partial(function)
    function.__name__ = name
    return function


def each_exercise():
    return [pytest.param(name, marks=[needs_triton] * name.endswith("_kernel")) for name in EXERCISES]


@pytest.mark.parametrize("name", each_exercise())
def test_the_lessons_solution_is_right_and_its_blank_is_not_done(define, name):
    assert verdict(define(SOLUTIONS)[name]) == "Right."
    (blank,) = [source for source in cells("code") if f"check({name})" in source]
    assert verdict(define(blank.split("\ncheck(")[0])[name]) == "Not done yet."


@pytest.mark.parametrize("name", [name for name in EXERCISES if not name.endswith(("_kernel", "_tile"))])
def test_the_cases_tell_each_mistake_from_the_right_answer(name):
    for mistake in EXERCISES[name].mistakes:
        assert verdict(named(name, mistake.answer)) == mistake.message


@pytest.mark.parametrize("name", [name for name in EXERCISES if not name.endswith("_kernel")])
def test_a_wrong_type_a_wrong_number_and_an_error_are_told_apart(name):
    assert verdict(named(name, lambda *_: "three")).startswith(f"Not yet: return {EXERCISES[name].returns}.")
    assert verdict(named(name, lambda *_: 123.0)).startswith("Not yet")
    assert verdict(named(name, lambda *_: 1 / 0)).startswith("That raised ZeroDivisionError")


def weights_by_a_loop(scores, k_top):
    threshold = sorted(scores.tolist())[-k_top - 1]
    excess = [max(score - threshold, 0) for score in scores.tolist()]
    return [each / sum(excess) for each in excess]


def weights_in_place(scores, k_top):
    scores -= scores.sort().values[-k_top - 1].item()
    return scores.clamp_(min=0).div_(scores.sum())


def gates_by_scatter(scores, top_k):
    best = scores.topk(top_k).indices
    return torch.zeros_like(scores).scatter(0, best, (scores.exp() / scores.exp().sum())[best])


RIGHT_IN_OTHER_STYLES = [
    ("local_steps", lambda step, k: step % k or k),
    ("local_steps", lambda step, k: torch.tensor(step - (step - 1) // k * k)),
    ("first_memory", lambda step, k: -(-step // k) * k),
    ("first_memory", lambda step, k: np.ceil(step / k) * k),
    ("read_weights", weights_by_a_loop),
    ("read_weights", weights_in_place),
    ("steps_behind_a_read", lambda step, k: [t for t in range(1, step + 1) if (t - 1) // k == (step - 1) // k]),
    ("steps_behind_a_read", lambda step, k: range((step - 1) // k * k + 1, step + 1)),
    ("early_share", lambda weights, k, last: sum(w for n, w in enumerate(weights.tolist(), 1) if n * k <= last)),
    ("early_share", lambda weights, k, last: 1 - weights[last // k :].sum()),
    ("memories_scored", lambda steps, k: (torch.arange(steps) // k).sum()),
    ("memories_scored", lambda steps, k: sum(steps - stored for stored in range(k, steps + 1, k))),
    ("bits_per_character", lambda p: -sum(math.log2(each) for each in p) / len(p)),
    ("bits_per_character", lambda p: torch.log(1 / p).mean().item() / math.log(2)),
    ("scores_trained", lambda n, k: [(k + 1) * (k != 1), n]),
    ("scores_trained", lambda n, k: np.array([k + 1 if k > 1 else 0, n])),
    ("tokens_read", lambda time, size, k: time - max((time - 1) // size - k, 0) * size),
    ("tokens_read", lambda time, size, k: min(time, k * size + (time % size or size))),
    ("pool_keys", lambda keys: torch.stack([keys.max(0).values, keys.min(0).values, keys.mean(0)]).flatten()),
    ("pool_keys", lambda keys: [float(pool(column)) for pool in (max, min, torch.mean) for column in keys.T]),
    ("selected_gates", gates_by_scatter),
    ("selected_gates", lambda s, k: torch.where(s.argsort(descending=True).argsort() < k, s.softmax(0), 0)),
    ("dropped_factor", lambda kept, z: torch.exp(z - torch.logsumexp(kept, 0))),
    ("dropped_factor", lambda kept, z: math.exp(z) / sum(map(math.exp, kept))),
    ("union_recall", lambda a, b: 1 - len(set.union(*b) - set.union(*a)) / len(set.union(*b))),
    ("union_recall", lambda a, b: np.mean([any(x in layer for layer in a) for x in set.union(*b)])),
    ("best_speed_up", lambda w, c, share, batch: (w / batch + c) / (w / batch + c * share)),
    ("merge", lambda a, x, b, y: (a * torch.exp(x) + b * torch.exp(y)) / (torch.exp(x) + torch.exp(y))),
    ("merge", lambda a, x, b, y: a + (b - a) / (1 + math.exp(x - y))),
    ("merge", lambda a, x, b, y: torch.tensor([x, y]).softmax(0) @ torch.tensor([a, b])),
    ("score_blocks", lambda q, w, s: torch.einsum("bi,ij,bnj->bn", q, w, s) / math.sqrt(len(w))),
    ("block_log_gates", lambda s, k: torch.stack([gates_by_scatter(row, k) for row in s]).log()),
    ("block_sum_tile", lambda program, x, block: float(x.split(block)[program].sum())),
    ("online_attention_tile", lambda program, q, k, v, _: (k @ q[program] / math.sqrt(8)).softmax(0) @ v),
]
NEAR_MISSES = [
    ("read_weights", lambda scores, k: (scores - 1).relu() / (scores - 1).relu().sum(), "Not yet"),
    ("read_weights", lambda scores, k: weights_by_a_loop(scores, 2), "Not yet"),
    ("read_weights", lambda scores, k: weights_by_a_loop(scores, k - 1), "next one down"),
    ("read_weights", lambda scores, k: scores.topk(k).values, "yours is a tensor of shape [2]"),
    ("local_steps", lambda step, k: step % k, "you give it 0"),
    ("first_memory", lambda step, k: step - step % k, "Round up"),
    ("steps_behind_a_read", lambda step, k: {step}, "return a list"),
    ("steps_behind_a_read", lambda step, k: [*range(1, step + 1)], "it should be [7, 8]"),
    ("tokens_read", lambda time, size, k: k * size, "own block"),
    ("tokens_read", lambda time, size, k: min(k, time // size) * size + time % size, "Not yet"),
    ("selected_gates", lambda s, k: gates_by_scatter(s, k) / gates_by_scatter(s, k).sum(), "after Top-K"),
    ("dropped_factor", lambda kept, z: torch.cat([kept, z[None]]).softmax(0)[-1], "probability"),
    ("union_recall", lambda a, b: set.union(*a) & set.union(*b), "return one number"),
    ("scores_trained", lambda n, k: (k + 1, n), "k = 1"),
    ("merge", lambda a, x, b, y: 0.5 * a + 0.5 * b, "plain mean"),
]
EDITED_SOLUTIONS = [  # an exercise, a change to the lessons' solutions, and what the checker then says
    ("weigh_memories", "excess / torch.where(total > 0, total, 1)", "excess / total.clamp(min=1e-12)", "Right."),
    ("weigh_memories", "excess / torch.where(total > 0, total, 1)", "excess / total", "NaN"),
    ("score_memories", "(from_memory + from_query))[:, :, 0]", "(from_memory + from_query))", "last axis"),
    ("sab_step", "torch.cat([h, s], 1)", "torch.cat([provisional, s], 1)", "Not yet"),
    ("run_sab", "(step - 1) % model.k_trunc == 0", "False", "never cut"),
    ("run_sab", "(step - 1) % model.k_trunc == 0", "step % model.k_trunc == 1", "Right."),
    ("run_sab", "c = c.detach()", "pass", "Detach c too"),
    ("run_sab", "[memory, h[:, None]]", "[memory, h.detach()[:, None]]", "detach the memories"),
    ("summarise_blocks", "blocks.amin(2), blocks.mean(2)", "blocks.mean(2), blocks.amin(2)", "Not yet"),
    ("attend", "(k * q[:, None]).sum(-1) / dim**0.5", "(k * q[:, None]).sum(-1)", "square root"),
    ("attend", "own_block = torch.zeros(", "own_block = -9 + torch.zeros(", "Not yet"),
    ("block_logits_tile", "torch.full([BLOCK], -torch.inf)", "torch.zeros(BLOCK)", "need -inf"),
    ("block_attention_tile", "peak = logits.max()", "peak = 0", "NaN"),
    ("online_attention_tile", "total * shrink", "total", "Not yet"),
    ("gated_attention_tile", " + log_gate  #", "  #", "no gates"),
    ("block_sum_kernel", ", mask=token < time, other=0.0", "", "Mask the load"),
    ("block_logits_kernel", 'tl.where(exists, logits, -float("inf")))', "logits)", "need -inf"),
    ("online_attention_kernel", "mixed * shrink", "mixed", "Not yet"),
    ("gated_attention_kernel", "logits += tl.load", "logits += 0 * tl.load", "no gates"),
]


@pytest.mark.parametrize(("name", "answer"), RIGHT_IN_OTHER_STYLES)
def test_right_answers_in_other_styles(name, answer):
    assert verdict(named(name, answer)) == "Right."


@pytest.mark.parametrize(("name", "answer", "words"), NEAR_MISSES)
def test_near_misses(name, answer, words):
    assert words in verdict(named(name, answer))


@pytest.mark.parametrize(("name", "old", "new", "words"), EDITED_SOLUTIONS)
def test_one_change_to_a_solution(define, name, old, new, words):
    if name.endswith("_kernel") and not INTERPRETS:
        pytest.skip("needs Triton's interpreter")
    assert old in SOLUTIONS
    assert words in verdict(define(SOLUTIONS.replace(old, new))[name])


def test_without_triton_the_kernels_can_be_defined_and_the_tiles_are_checked(define, monkeypatch):
    monkeypatch.setattr(ladder, "find_spec", lambda name: None)
    solutions = define(SOLUTIONS)
    assert verdict(solutions["gated_attention_kernel"]) == ladder.NO_TRITON
    assert verdict(solutions["gated_attention_tile"]) == "Right."


def test_assemble_takes_the_readers_piece_only_when_it_is_right(define, capsys):
    right = define(SOLUTIONS)["weigh_memories"]
    wrong = named("score_memories", lambda *_: ...)
    pieces = exercises.assemble(right, wrong)
    assert pieces.weigh_memories is right
    assert pieces.score_memories is EXERCISES["score_memories"].right
    assert capsys.readouterr().out.startswith("weigh_memories: yours\nscore_memories: the course’s")


def test_a_check_leaves_the_readers_random_numbers_alone(define):
    before = torch.get_rng_state()
    assert verdict(define(SOLUTIONS)["run_sab"]) == "Right."
    assert torch.equal(torch.get_rng_state(), before)
