from pathlib import Path

import pytest


@pytest.mark.parametrize("paper", ["sab", "sas"])
def test_a_papers_folder_can_be_read_in_one_sitting(paper):
    files = (Path(__file__).parents[1] / "teachkit" / paper).glob("*.py")
    assert 0 < sum(len(path.read_bytes().splitlines()) for path in files) < 1000
