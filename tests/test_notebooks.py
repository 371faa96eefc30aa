import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_stored_with_outputs_and_without_widget_state(path):
    text = path.read_text(encoding="utf-8")
    code = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    assert len(text.encode()) < 500_000
    assert "jupyter.widget" not in text
    assert all(cell["outputs"] for cell in code)
    assert any(cell["outputs"][0]["output_type"] == "stream" and not cell["metadata"].get("tags") for cell in code)
    assert all((path.parent / link).exists() for link in re.findall(r"\]\(([\w-]+\.ipynb)\)", text))


def test_moving_the_threshold_by_one_rank_fails_the_notebook_run(tmp_path):
    """The change is made in the kernel at start-up, so the source that the lesson displays stays the same."""
    startup = tmp_path / "profile_default" / "startup"
    startup.mkdir(parents=True)
    (startup / "fault.py").write_text(
        "import functools\n"
        "from teachkit.sab import weights as w\n"
        "w.threshold = functools.wraps(w.threshold)(lambda scores, k, right=w.threshold: right(scores, k + 1))\n"
    )
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "-p", "no:cacheprovider", NOTEBOOKS[1]]
    run = subprocess.run(command, env=os.environ | {"IPYTHONDIR": str(tmp_path)}, capture_output=True, text=True)
    assert run.returncode == 1
    assert "[0.5, 0.38, 0.12, 0.0]" in run.stdout
