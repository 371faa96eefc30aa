import pytest
import torch

from teachkit import explorers
from teachkit.plots import theme
from teachkit.plots.sas import kernels
from tests.explorers.driver import drive, title


def test_the_online_softmax_is_a_softmax_over_the_blocks_so_far():
    def check(explorer, tiles, sparse):
        log_gates = torch.tensor([0.7, 0, 0.2, 1]).log() if sparse else torch.zeros(4)
        logits = (kernels.LOGITS + log_gates[:, None])[:tiles].flatten()
        weights = logits.softmax(0)
        result = weights @ kernels.VALUES[:tiles].flatten()
        assert f"{result:.2f}" in explorer.drawn.panels[1].words[-1].text

    drive("online_softmax", check)


@pytest.mark.parametrize(("program", "dim", "loaded"), [(1, 1, [4, 5, 6, 7]), (2, 1, [8, 9]), (2, 8, range(64, 80))])
def test_a_program_loads_its_own_tile_up_to_the_end(program, dim, loaded):
    loads = explorers.EXPLORERS["kernel_loads"]().at(program=program, dim=dim).drawn.panels[0]
    marked = [int(words.text) for words in loads.words if words.colour == theme.PAPER]
    assert marked == [*range(dim if dim > 1 else 0), *loaded]


def test_a_program_stores_a_whole_tile_of_logits():
    stores = explorers.kernel_loads().at(program=2, dim=8).drawn.panels[1]
    assert [words.text for words in stores.words if words.colour == theme.PAPER] == ["8", "9", "10", "11"]


@pytest.mark.parametrize(
    ("tile", "agreement", "share"), [(16, 0.0, 1 - (7 / 8) ** 16), (16, 1.0, 1 / 8), (1, 0.0, 1 / 8)]
)
def test_a_tile_computes_every_block_that_one_of_its_queries_chose(tile, agreement, share):
    computed = title(explorers.tile_skipping().at(tile=tile, agreement=agreement)).split()[-1]
    assert float(computed.removesuffix("%")) == pytest.approx(100 * share, abs=1)
