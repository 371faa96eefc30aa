"""The checker says "Right." to every right answer, however it is written, and names what is wrong with the others."""

import json
import re
from functools import partial
from pathlib import Path

import pytest
import torch

from teachkit import backends, exercises, sab, sas
from teachkit.exercises import EXERCISES, build_sab, build_sas, launching, verdict
from teachkit.plots import theme

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
PRELUDE = "import math, torch, numpy as np, teachkit.exercises\ntriton, tl = teachkit.exercises.load_triton()\n"
INTERPRETS = backends.TRITON_INSTALLED and backends.interpreting()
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
        monkeypatch.setattr(backends, "TRITON_INSTALLED", False)

    def run(code):
        path = tmp_path / f"answers{len(list(tmp_path.iterdir()))}.py"
        path.write_text(PRELUDE + code, encoding="utf-8")
        names = {"__name__": path.stem}
        exec(compile(PRELUDE + code, path, "exec"), names)
        return names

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
    for mistake, message in EXERCISES[name].mistakes():
        assert verdict(named(name, mistake)).startswith(message + "\n")


@pytest.mark.parametrize("name", [name for name in EXERCISES if not name.endswith("_kernel")])
def test_a_wrong_type_a_wrong_number_and_an_error_are_told_apart(name):
    part, form = next(iter(EXERCISES[name].returns.items()))
    assert verdict(named(name, lambda *_: "three")).startswith(f"Not yet: return {part} ({form})")
    assert verdict(named(name, lambda *_: 123.0)).startswith("Not yet")
    assert verdict(named(name, lambda *_: 1 / 0)).startswith("That raised ZeroDivisionError")


def answer_to(name, body, define):
    """A function with the exercise's signature. The other pieces beside it are the lessons' solutions."""
    signature = re.search(rf"(@triton.jit\n)?def {name}\(.*?\):", SOLUTIONS, re.DOTALL)[0]
    return define(f"{SOLUTIONS}\n\n{signature}\n    " + body.replace("; ", "\n    "))[name]


EXCESS = "excess = (scores - scores.topk(min(k_top + 1, scores.shape[1])).values[:, -1:])"
TOTAL = "total = excess.sum(1, keepdim=True)"
KEPT = "kept = scores >= scores.topk(top_k).values[:, -1:]"
BEST = "best = scores.topk(top_k).indices"
BLOCKS = "b = k.view(len(k), -1, block_size, k.shape[2])"
LOGITS = "z = torch.einsum('bd,btd->bt', q, k) / q.shape[1] ** 0.5; g = log_gates.repeat_interleave(block_size, 1)"
PADDED = "g = torch.cat([g, torch.zeros(len(g), z.shape[1] - g.shape[1])], 1)"
MIXED = "return torch.einsum('bt,btd->bd', p, v)"
RIGHT_IN_OTHER_STYLES = [
    ("score_memories", "q = model.score_query(provisional).unsqueeze(1); "
     "return model.score_out((q + model.score_memory(memory)).tanh()).squeeze(-1)"),
    ("weigh_memories", f"{EXCESS}.relu(); {TOTAL}; return excess / total.clamp(min=1e-12)"),
    ("weigh_memories", f"{EXCESS}.relu(); {TOTAL}; return torch.where(total > 0, excess / total, 0)"),
    ("weigh_memories", f"{EXCESS}.relu(); {TOTAL}; return excess / (total + 1e-9)"),
    ("weigh_memories", f"{EXCESS}.clamp(min=0); return torch.nn.functional.normalize(excess, p=1)"),
    ("weigh_memories", f"if scores.shape[1] < 2: return torch.zeros_like(scores); {EXCESS}.clamp(min=0); {TOTAL}; "
     "return excess / (total + (total == 0))"),
    ("summarise_blocks", f"{BLOCKS}; return torch.cat([b.max(2)[0], b.min(2)[0], b.mean(2)], 2) @ key_weight"),
    ("score_blocks", "return torch.einsum('bi,ij,bnj->bn', q, query_weight, summaries) / q.shape[1] ** 0.5"),
    ("block_log_gates", f"{KEPT}; return scores - scores.logsumexp(1, True) + kept.float().log()"),
    ("block_log_gates", f"{BEST}; "
     "return torch.full_like(scores, -torch.inf).scatter(1, best, scores.log_softmax(1).gather(1, best))"),
    ("block_log_gates", f"{KEPT}; return torch.where(kept, scores.softmax(1), 0).log()"),
    ("block_log_gates", f"{KEPT}; return scores.softmax(1).log().masked_fill(~kept, -math.inf)"),
    ("attend", f"{LOGITS}; z[:, : g.shape[1]] += g; p = z.softmax(1); {MIXED}"),
    ("useful_weight", "return 1 / (1 + blanks * np.exp(-lead))"),
    ("merge", "return (a * lse_a.exp() + b * lse_b.exp()) / (lse_a.exp() + lse_b.exp())"),
    ("merge", "return a + (b - a) / (1 + math.exp(lse_a - lse_b))"),
    ("block_sum_tile", "return float(x.split(BLOCK)[program].sum())"),
    ("online_attention_tile", "return (k @ q[program] / math.sqrt(8)).softmax(0) @ v"),
]  # fmt: skip
WRONG = [  # an exercise, an attempt at it, and words that the verdict must hold
    ("score_memories", "return model.score_out((model.score_memory(memory) + model.score_query(provisional)).tanh())"
     "[..., 0]", "Your line: return model.score_out("),
    ("weigh_memories", f"{EXCESS}.relu(); {TOTAL}; return excess / (total + 1e-6)", "Add no small number"),
    ("weigh_memories", f"{EXCESS}.relu(); return excess / excess.sum()", "Each row has its own"),
    ("weigh_memories", f"{EXCESS}.relu(); {TOTAL}; return excess / total", "Never divide by a sum of 0"),
    ("weigh_memories", f"{EXCESS}.clamp(min=0); {TOTAL}; return torch.where(total > 0, excess / total, 0)", "nan"),
    ("weigh_memories", f"{EXCESS}.relu(); {TOTAL}; return excess / total.clamp(min=1)", "Close scores"),
    ("weigh_memories", f"{EXCESS}.relu(); return excess.softmax(1)", "target: [0, 0, 0.4, 0.6]"),
    ("weigh_memories", f"excess = (scores - scores.topk(k_top + 1).values[:, -1:]).relu(); {TOTAL}; "
     "return excess / total", "the threshold is the lowest score"),
    ("weigh_memories", "scores -= scores.min(); return scores", "in place"),
    ("summarise_blocks", f"{BLOCKS}; return torch.cat([b.mean(2), b.amax(2), b.amin(2)], 2) @ key_weight", "order"),
    ("summarise_blocks", f"{BLOCKS}; return torch.cat([b.max(2), b.min(2), b.mean(2)], 2)", "Your line: return"),
    ("score_blocks", "return (summaries @ (q @ query_weight.detach())[..., None])[..., 0] / 2",
     "the gradient that query_weight gets"),
    ("block_log_gates", f"{KEPT}; return torch.log(scores.softmax(-1) * kept)", "NaN gradient"),
    ("block_log_gates", f"{KEPT}; return torch.where(kept, scores.log_softmax(1), -1e9)", "target: [-inf, -inf"),
    ("block_log_gates", f"{KEPT}; return (scores - scores.logsumexp(1, True).detach()).where(kept, -torch.inf)",
     "Look for `detach`"),
    ("block_log_gates", f"{BEST}; "
     "return torch.full(scores.shape, -torch.inf).scatter(1, best, scores.log_softmax(1).gather(1, best))", "float32"),
    ("attend", f"{LOGITS}; p = z.softmax(1); {MIXED}", "left out the gates"),
    ("attend", f"{LOGITS}; v = v[:, : g.shape[1]]; p = (z[:, : g.shape[1]] + g).softmax(1); {MIXED}", "own block"),
    ("attend", f"{LOGITS}; g = log_gates.repeat(1, block_size); {PADDED}; p = (z + g).softmax(1); {MIXED}", "`repeat`"),
    ("attend", f"{LOGITS}; {PADDED}; p = z.softmax(1) * g.exp(); {MIXED}", "after the softmax"),
    ("attend", f"{LOGITS}; {PADDED}; p = (z + g).exp() / (z + g).exp().sum(1, True); {MIXED}", "overflows"),
    ("merge", "return 0.5 * a + 0.5 * b", "plain mean"),
    ("block_logits_tile", "return k[program * BLOCK : (program + 1) * BLOCK] @ q / 8**0.5", "pad the last block"),
    ("block_sum_kernel", "token = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK); "
     "return tl.sum(tl.load(x + token, mask=token < time), 0)", "use `tl.store`"),
    ("block_sum_kernel", "tl.store(out - 1000, 0.0)", "out + -1000"),
    ("block_sum_kernel", "tl.store(out, x.sum())", "That raised"),
]  # fmt: skip
EDITED_SOLUTIONS = [  # an exercise, a change to the lessons' solutions, and what the checker then says
    ("score_memories", "(from_memory + from_query))[:, :, 0]", "(from_memory + from_query))", "last axis"),
    (
        "score_memories",
        "from_memory = model.score_memory(memory)",
        "from_memory = memory[..., :5]",
        "score_memory.weight gets",
    ),
    ("weigh_memories", "(scores - threshold)", "(scores - threshold.detach())", "Do not detach the threshold"),
    ("sab_step", "h = provisional + s", "h = provisional", "did not add the summary"),
    ("sab_step", "torch.cat([h, s], 1)", "torch.cat([provisional, s], 1)", "takes the new h"),
    ("sab_step", "return output, h, c", "return output, h", "has 2 parts"),
    ("run_sab", "(step - 1) % model.k_trunc == 0", "False", "never cut"),
    ("run_sab", "(step - 1) % model.k_trunc == 0", "step % model.k_trunc == 1", "Right."),
    ("run_sab", "(step - 1) % model.k_trunc == 0", "step % model.k_trunc == 0", "one step early"),
    ("run_sab", "c = c.detach()", "c.detach()", "Detach c too"),
    ("run_sab", "c = c.detach()", "c, memory = c.detach(), memory.detach()", "detach the memories at a cut"),
    ("run_sab", "[memory, h[:, None]]", "[memory, h.detach()[:, None]]", "as you store them"),
    ("run_sab", "torch.stack(outputs, 1)", "torch.stack(outputs)", "dim=1"),
    ("run_sab", "model.hidden_size)", "model.hidden_size, dtype=torch.float32)", "x.new_zeros"),
    ("run_sab", "x.new_zeros(batch,", "torch.zeros(batch,", "Right."),
    ("block_logits_tile", "torch.full([BLOCK], -torch.inf)", "torch.zeros(BLOCK)", "need -inf"),
    ("block_attention_tile", "peak = logits.max()", "peak = 0", "overflows"),
    ("block_attention_tile", "peak + torch.log(total)", "torch.log(total)", "Add back the peak"),
    ("block_attention_tile", "peak + torch.log(total)", "peak", "wrong number in the log-sum-exp"),
    ("online_attention_tile", "total * shrink", "total", "Shrink `total` too"),
    ("gated_attention_tile", " + log_gate  #", "  #", "no gates"),
    ("block_sum_kernel", ", mask=token < time, other=0.0", "", "x + 6, which is outside x. Mask the load"),
    ("block_sum_kernel", "tl.store(out + program,", "tl.store(out,", "out + 1, so it is never written"),
    ("block_logits_kernel", 'tl.where(exists, logits, -float("inf")))', "logits)", "need -inf"),
    ("block_logits_kernel", ", mask=exists[:, None], other=0.0", "", "Mask the load"),
    ("block_attention_kernel", "tl.store(lse + program, peak + tl.log(total))", "", "lse + 0, so it is never written"),
    ("block_attention_kernel", "peak = tl.max(logits, 0)", "peak = 0.0", "overflows"),
    ("online_attention_kernel", "mixed * shrink", "mixed", "Shrink `mixed` too"),
    ("gated_attention_kernel", "logits += tl.load", "logits += 0 * tl.load", "no gates"),
]


def each(rows):
    return [pytest.param(*row, marks=[needs_triton] * row[0].endswith("_kernel"), id=row[0]) for row in rows]


@pytest.mark.parametrize(("name", "body"), each(RIGHT_IN_OTHER_STYLES))
def test_right_answers_in_other_styles(define, name, body):
    assert verdict(answer_to(name, body, define)) == "Right."


@pytest.mark.parametrize(("name", "body", "words"), each(WRONG))
def test_a_wrong_answer_is_pointed_to_its_mistake(define, name, body, words):
    assert words in verdict(answer_to(name, body, define))


@pytest.mark.parametrize(("name", "old", "new", "words"), each(EDITED_SOLUTIONS))
def test_one_change_to_a_solution(define, name, old, new, words):
    assert old in SOLUTIONS
    assert words in verdict(define(SOLUTIONS.replace(old, new))[name])


def test_a_verdict_gives_the_smallest_case_and_names_the_gradient(define):
    answer = define(SOLUTIONS.replace("- threshold)", "- threshold.detach())"))["weigh_memories"]
    assert verdict(answer).splitlines()[1:] == [  # the last weight is (4 - t) / (3 + 4 - 2 t), at t = 1
        "The case: scores = [[0, 1, 3, 4]], k_top = 2.",
        "Compare the gradient that scores gets from the last number of the weights.",
        "  yours:  [0, 0, -0.12, 0.08]",
        "  target: [0, 0.04, -0.12, 0.08]",
    ]


def test_a_piece_is_checked_and_assembled_apart_from_a_wrong_piece_that_it_calls(define):
    names = define(SOLUTIONS.replace("(scores - threshold)", "scores"))
    wrong = names["weigh_memories"]
    assert verdict(names["sab_step"]) == verdict(names["run_sab"]) == "Right."
    mine = exercises.assemble(*(names[name] for name in ("run_sab", *EXERCISES["run_sab"].uses)))
    model, x = EXERCISES["run_sab"].trials()[-1].arguments
    model.float()
    torch.testing.assert_close(mine.run_sab(model, x.float()), build_sab.run_sab(model, x.float()))
    assert names["weigh_memories"] is wrong


def test_the_courses_loop_calls_the_readers_pieces():
    calls = []
    weigh = named("weigh_memories", lambda *case: calls.append(case) or sab.threshold_weights(*case))
    mine = exercises.assemble(weigh, named("run_sab", lambda *_: ...))
    calls.clear()
    mine.run_sab(*build_sab.ONE_JUMP.arguments)
    assert len(calls) == 8


def test_the_courses_pieces_compute_what_the_package_does():
    def attend(q, k, v, log_gates, block_size):
        blocks = torch.arange(log_gates.shape[1]).where(log_gates.isfinite(), -1)
        q, blocks, log_gates = (each[:, None, None] for each in (q, blocks, log_gates))  # one head, and one query
        return sas.block_attention(q, k[:, None], v[:, None], blocks, log_gates, block_size, "reference")[:, 0, 0]

    def run_sab(model, x):
        model.backend = "reference"
        return model(x).outputs

    assert verdict(attend) == verdict(run_sab) == verdict(named("weigh_memories", sab.threshold_weights)) == "Right."
    selector = sas.AttnGate(heads=1, kv_heads=1, dim=4, block_size=2)
    selector.key_norm = torch.nn.Identity()
    k = torch.randn(2, 6, 4)
    summaries = build_sas.summarise_blocks(k, selector.key_weight[0], 2)
    torch.testing.assert_close(summaries, selector.summarise(k[:, None])[:, 0])


def test_without_triton_the_kernels_can_be_defined_and_the_tiles_are_checked(define, monkeypatch):
    monkeypatch.setattr(backends, "TRITON_INSTALLED", False)
    solutions = define(SOLUTIONS)
    assert verdict(solutions["gated_attention_kernel"]) == launching.NO_TRITON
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


def picture_of(name, old, new, define):
    answer = define(SOLUTIONS.replace(old, new))[name]
    return exercises.drawn(answer, exercises.judged(answer))


def inked(drawing, colour):
    return [words.text for words in drawing.words if words.colour == colour]


def test_wrong_weights_are_drawn_beside_the_target(define):
    yours, target = picture_of("weigh_memories", "k_top + 1, memories", "k_top, memories", define).panels
    assert [note["text"] for note in yours.notes] == ["0", "0", "0", "1"]
    assert [note["text"] for note in target.notes] == ["0", "0", "0.4", "0.6"]


def test_a_wrong_cut_is_drawn_as_the_steps_that_get_credit(define):
    yours, target = picture_of("run_sab", "c = c.detach()", "c, memory = c.detach(), memory.detach()", define).panels
    assert inked(yours, theme.INK) == ["7", "8"]
    assert inked(target, theme.INK) == ["1", "2", "7", "8"]


@needs_triton
def test_a_wrong_load_is_drawn_as_the_addresses_that_it_touched(define):
    yours, target = picture_of("block_sum_kernel", ", mask=token < time, other=0.0", "", define).panels
    assert inked(yours, theme.PAPER) == ["4", "5", "6", "7", "1"]  # of x, and then of out
    assert inked(target, theme.PAPER) == ["4", "5", "1"]
