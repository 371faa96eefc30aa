import json
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch

from teachkit import exercises, lab, site

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_stored_with_outputs_and_without_widget_state(path):
    text = path.read_text(encoding="utf-8")
    code = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    assert len(text.encode()) < 500_000
    assert "jupyter.widget" not in text
    assert all(cell["outputs"] for cell in code)
    assert not code or any(c["outputs"][0]["output_type"] == "stream" and not c["metadata"].get("tags") for c in code)
    assert "TODO" not in text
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


MISTAKES = {  # as a reader would write them, and a word of the message that each should get
    "read_weights": ("t = (a - a.sort().values[-b]).clamp(min=0); return t / t.sum()", "released code"),
    "local_steps": ("return min(a, b)", "sliding window"),
    "first_memory": ("return a - a % b", "Round up"),
    "tokens_read": ("return min(a, b * c)", "own block"),
    "memories_scored": ("return a // b * a", "Early steps"),
    "selected_gates": ("top = a.topk(b); return (0 * a).scatter(0, top.indices, top.values.softmax(0))", "after Top-K"),
    "dropped_factor": ("return torch.cat([a, torch.tensor([b])]).softmax(0)[-1]", "probability"),
    "union_recall": ("return sum(len(x & y) / len(y) for x, y in zip(a, b)) / len(a)", "layer by layer"),
    "merge": ("return 0.5 * a + 0.5 * c", "plain mean"),
    "scores_trained": ("return b + 1, a", "k = 1"),
}


@pytest.mark.parametrize("path", NOTEBOOKS[1:-1], ids=lambda path: path.stem)
def test_each_exercise_takes_its_solution_and_names_a_mistake(path):
    text = "\n".join("".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"])
    assert all(part in text for part in ("minutes.", "**Predict.**", "<summary>Hint", "Worth arguing about"))
    solution, name = re.search(r"Solution</summary>\s*```python\n(def (\w+).*?)```", text, re.DOTALL).groups()

    def verdict(code):
        exec(code, scope := {"torch": torch})
        return exercises.verdict(scope[name])

    header, (mistake, word) = f"def {name}(a, b, c=0, d=0): ", MISTAKES[name]
    assert verdict(solution) == "Right."
    assert word in verdict(header + mistake)
    assert verdict(header + "return ...") == "Not done yet."
    assert verdict(header + "return 123").startswith("Not yet")
    assert verdict(header + "return 1 / 0").startswith("That raised ZeroDivisionError")
    exercise = exercises.EXERCISES[name]
    for wrong, message in exercise.mistakes:  # the cases tell every mistake from the others
        (named := partial(wrong)).__name__ = name
        assert exercises.verdict(named) == message


def test_the_site_is_offline_and_keeps_out_of_other_folders(tmp_path, monkeypatch):
    monkeypatch.setattr(lab, "lessons", lambda: [NOTEBOOKS[1], NOTEBOOKS[-1]])
    site.write(tmp_path / "site")
    page = (tmp_path / "site" / f"{NOTEBOOKS[1].stem}.html").read_text(encoding="utf-8")
    assert (page.count("Plotly.newPlot"), re.findall(r'src="([^"]*)"', page)) == (2, [site.SCRIPT])
    assert "<math" in page and "\\frac" not in page and 'href="02-gradient-paths.html"' in page
    with pytest.raises(ValueError, match="something other than"):
        site.write(tmp_path)
