import re

import pytest

from teachkit import explorers
from teachkit.explorers.sab import diagrams as sab_diagrams
from teachkit.explorers.sas import diagrams as sas_diagrams
from teachkit.plots import diagram
from tests.explorers.driver import drive


def title(explorer):
    return explorer.figure.layout.title.text


def boxes(explorer, look):
    return sum(shape.fillcolor == look.fill for shape in explorer.figure.layout.shapes)


def check_copying(explorer, delay, answer):
    assert f"step {answer} is the right output of step {answer + delay + 10}" in title(explorer)
    assert boxes(explorer, diagram.ACTIVE) == 2


def check_routes(explorer, method):
    assert boxes(explorer, diagram.TRAINED) == {"full BPTT": 12, "truncated BPTT": 3, "SAB": 6}[method]


def check_stage(explorer, stage):
    stages = list(explorer.controls["stage"].options)
    assert f"Stage {stages.index(stage) + 1}:" in title(explorer)
    assert boxes(explorer, diagram.ACTIVE) > 0


def check_cache(explorer, step):
    reads = sum(shape.type == "path" and shape.line.width == 1.3 for shape in explorer.figure.layout.shapes)
    assert reads == (5 + step if step else 1 + 2 + 3 + 4 + 5)


def check_blocks(explorer, position, top_k):
    read = int(re.search(r"reads (\d+) of", title(explorer))[1])
    scores = min(top_k, position // 4)
    assert read == boxes(explorer, diagram.CHOSEN) - scores + 1


def check_signal(explorer, view):
    assert boxes(explorer, diagram.TRAINED) == (view in ("distillation", "SAS in training"))


CHECKS = {
    sab_diagrams.copying_task: check_copying,
    sab_diagrams.backward_routes: check_routes,
    sab_diagrams.sab_step: check_stage,
    sas_diagrams.kv_cache: check_cache,
    sas_diagrams.block_choice: check_blocks,
    sas_diagrams.attn_gate: check_stage,
    sas_diagrams.training_signal: check_signal,
}


def test_reset_returns_to_the_view_that_a_lesson_opened():
    explorer = explorers.named("backward_routes", {"method": "SAB"})
    explorer.buttons["Truncated BPTT"].click()
    explorer.buttons["Reset"].click()
    assert explorer.values == {"method": "SAB"}


@pytest.mark.parametrize("make", CHECKS, ids=lambda make: make.__name__)
def test_every_extreme_corner_and_preset(make):
    drive(make.__name__, CHECKS[make])
