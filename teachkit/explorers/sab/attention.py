"""The explorers of what a model reads."""

from typing import Any

import torch
from torch import Tensor

from teachkit import sab
from teachkit.data import drawing_from, generator
from teachkit.experiments.sab import results
from teachkit.explorers.explorer import Explorer, Presets, Stored, registered, slider
from teachkit.explorers.sab.subject import SHIPPED, SHORT_DELAY, Subject, budget_slider, subject_of
from teachkit.plots import Picture, theme
from teachkit.plots.sab.answering import ANSWERS, DIGITS, answering, sequence, shipped
from teachkit.plots.sab.attention import Reads, attention_picture, lock_in_picture, staircase_picture
from teachkit.plots.sab.reproduction import queries_picture
from teachkit.sab import credit

LOCKED = "copy-100-locked"


@torch.no_grad()
def reads_of(model: sab.SAB, x: Tensor, **budgets: Any) -> Reads:
    """For one sequence, [time, input_size]."""
    model = credit.with_settings(model, **budgets)
    return Reads(model(x[None].double()).attention[0], credit.memory_steps(model, len(x)))


def attention_of(subject: Subject, reading_step: int, **budgets: Any) -> Picture:
    reads = reads_of(subject.model, subject.x, **budgets)
    return attention_picture(reads, reading_step, subject.inputs, theme.measured(f"{subject.name}, on one sequence."))


@registered
def attention_maps(model: sab.SAB | None = None, x: Tensor | None = None) -> Explorer:
    """Which memories each step reads, in any SAB. With no arguments, the shipped model as it learns to copy."""
    if model is None and x is None:
        return through_training()
    subject = subject_of(model, x)
    time = len(subject.x)

    def plot(k_top: int, k_att: int, reading_step: int) -> Picture:
        return attention_of(subject, reading_step, k_top=subject.k_top(k_top), k_att=k_att)

    controls = {
        "k_top": budget_slider("k_top", subject.model.k_top),
        "k_att": budget_slider("k_att", subject.model.k_att),
        "reading_step": slider("step that reads", range(1, time + 1), time, 412),
    }
    presets: Presets = {"One read": {"k_top": 1}, "Store every step": {"k_att": 1}}
    stored = Stored(groups=[("k_top", "k_att"), ("reading_step",)])
    return Explorer(plot, controls, presets, "Click a row to choose its step.", stored=stored)


def through_training() -> Explorer:
    (recorded,) = results.load(SHIPPED).values
    steps = sab.snapshots(SHIPPED)

    def plot(step: int, example: int, delay: int, k_top: int, k_att: int) -> Picture:
        model = credit.with_settings(shipped(SHIPPED, step), k_top=k_top, k_att=k_att)
        digits = tuple(sab.Copying(1).example(example).target[0, -len(DIGITS) :].tolist()) if example else DIGITS
        how = f"{SHIPPED} at delay {delay}, k_att {k_att} and k_top {k_top}. The curve is from its training."
        return staircase_picture(answering(model, digits, delay), recorded.curve("accuracy"), step, theme.measured(how))

    controls = {
        "step": slider("updates", steps, steps[-1], width=320),
        "example": slider("example", range(20), 0),
        "delay": slider("delay", [1, 5, 10, 20, 30, 50, 75, 100, 150, 200, 250], 100),
        "k_top": slider("k_top", range(1, 11), 5),
        "k_att": slider("k_att", range(1, 7), 2),
    }
    presets: Presets = {"Untrained": {"step": 0}, "One read": {"k_top": 1}, "Store every step": {"k_att": 1}}
    return Explorer(plot, controls, presets, stored=Stored(groups=[("step", "delay"), ("k_top", "k_att")]))


@registered
def lock_in() -> Explorer:
    """The attention maps of a model that learned to copy, and of one that is locked in."""
    accuracies = [results.load(name).values[0].accuracy for name in (SHIPPED, LOCKED)]
    stamp = theme.measured(f"{SHIPPED}, and a failed run picked to show lock-in. Maps at delay 20, accuracy at 100.")
    (x,) = sequence(DIGITS, 20)
    maps = [reads_of(shipped(name), x) for name in (SHIPPED, LOCKED)]
    return Explorer(lambda: lock_in_picture(maps[0], maps[1], accuracies, stamp), {})


@registered
def released_code() -> Explorer:
    """The queries of the shipped model's odd answers, through its own scorer and through that of the authors' code."""
    run = answering(shipped(SHIPPED), DIGITS, SHORT_DELAY)
    memory = run.memory[None, : run.steps[0].weights.shape[1]].double()  # those that the first answer has
    queries = {answer: (run.steps[answer - 1].h - run.steps[answer - 1].s).double() for answer in ANSWERS[::2]}

    @torch.no_grad()
    def weights(scorer: sab.SAB, k_top: int) -> dict[int, list[float]]:
        model = credit.with_settings(scorer, k_top=k_top)
        scores = {answer: model.score(query, model.key(memory))[0] for answer, query in queries.items()}
        return {answer: run.pool(model.weigh(each)) for answer, each in scores.items()}

    def plot(k_top: int, seed: int) -> Picture:
        with drawing_from(generator(seed, "weights")):
            released = sab.ReleasedSAB(input_size=10, hidden_size=64, output_size=10)
        stamp = theme.measured(
            f"{SHIPPED}'s queries, on one list of its memories, at delay {SHORT_DELAY} and k_top {k_top}."
        )
        return queries_picture(run, weights(shipped(SHIPPED), k_top), weights(released, k_top), stamp)

    controls = {"k_top": slider("k_top", range(1, 8), 5), "seed": slider("the released scorer's seed", range(8), 0)}
    return Explorer(plot, controls)
