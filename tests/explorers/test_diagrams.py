import re

import pytest

from teachkit.explorers.sas import diagrams as sas_diagrams
from teachkit.plots import diagram
from tests.explorers.driver import drive


def title(explorer):
    return explorer.figure.layout.title.text


def boxes(explorer, look):
    return sum(shape.fillcolor == look.fill for shape in explorer.figure.layout.shapes)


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
    sas_diagrams.kv_cache: check_cache,
    sas_diagrams.block_choice: check_blocks,
    sas_diagrams.attn_gate: check_stage,
    sas_diagrams.training_signal: check_signal,
}


@pytest.mark.parametrize("make", CHECKS, ids=lambda make: make.__name__)
def test_every_extreme_corner_and_preset(make):
    drive(make.__name__, CHECKS[make])
