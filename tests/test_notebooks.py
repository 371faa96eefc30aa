import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from teachkit import lab
from teachkit.site import pages

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
LESSONS = [path for path in NOTEBOOKS if path.name.startswith(("sab-", "sas-", "both-"))]
FACILITATOR = FOLDER / "for-the-facilitator.ipynb"
THRESHOLD_LESSON = FOLDER / "sab-3-threshold-normalization.ipynb"


def cells(path, kind):
    return [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == kind]


def text_of(path, kind="markdown"):
    return "\n".join("".join(cell["source"]) for cell in cells(path, kind))


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


def anchors(path):
    return [heading.replace(" ", "-") for heading in re.findall(r"^#+ (.*)$", text_of(path), re.MULTILINE)]


@each(NOTEBOOKS)
def test_stored_with_outputs_and_without_widget_state(path):
    assert path.stat().st_size < 500_000
    assert "jupyter.widget" not in path.read_text(encoding="utf-8")
    assert all(cell["outputs"] for cell in cells(path, "code"))


@each(LESSONS)
def test_a_lesson_prints_something_that_nbval_compares(path):
    compared = [cell for cell in cells(path, "code") if not cell["metadata"].get("tags")]
    assert any(output["output_type"] == "stream" for cell in compared for output in cell["outputs"])


@each(NOTEBOOKS)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)\)", text_of(path)):
        linked = FOLDER / target if target else path
        assert linked in NOTEBOOKS, target
        assert not anchor or anchor in anchors(linked), anchor


def test_every_term_of_the_glossary_is_used_in_a_lesson():
    terms = re.findall(r"^### (.*?)(?: in SA[BS])?$", text_of(FOLDER / "glossary.ipynb"), re.MULTILINE)
    lessons = "\n".join(map(text_of, LESSONS)).lower()
    assert [term for term in terms if term.lower().removeprefix("sab's ").split(" block")[0] not in lessons] == []


@pytest.mark.parametrize(("paper", "other"), [("sab", "SAS"), ("sas", "SAB")])
def test_a_track_stands_alone(paper, other):
    for path in FOLDER.glob(f"{paper}-*.ipynb"):
        before_the_closing_line = text_of(path).rpartition("Next: ")[0]
        assert before_the_closing_line
        assert other not in re.sub(r"\(glossary[^)]*\)", "", before_the_closing_line), path.name


@pytest.mark.parametrize(("paper", "slides"), [("SAB", 23), ("SAS", 29)])
def test_the_facilitators_page_maps_every_slide(paper, slides):
    rows = re.findall(rf"^\| ([\d, ]+) \|.*\[{paper} \d\]", text_of(FACILITATOR), re.MULTILINE)
    assert sorted(int(slide) for row in rows for slide in row.split(",")) == list(range(1, slides + 1))


@each(LESSONS)
def test_every_question_has_an_answer_folded_under_it(path):
    section = text_of(path).partition("## Worth arguing about")[2].partition("\n## ")[0]
    questions = re.split(r"^\d\. ", section, flags=re.MULTILINE)[1:]
    assert ["<details>" in question for question in questions] == [True, True]


@each([FOLDER / lab.START, *LESSONS])
def test_a_picture_comes_first(path):
    opening, first_code, *_ = json.loads(path.read_bytes())["cells"]
    prose = re.sub(r"(?s)<span data-site.*?</span>|^# [^\n]*|\]\(.*?\)", "", "".join(opening["source"]))
    assert len(prose.split()) <= 60
    assert any("image/png" in output.get("data", {}) for output in first_code["outputs"])


def test_the_routes_fill_their_meetings():
    tables = text_of(FACILITATOR).split("| Lesson | 25 | 60 |")[1:]
    assert len(tables) == 2
    for table in tables:
        minutes = re.findall(r"\.ipynb\) \| *(\d*) *\| (\d+) \|", table)
        assert [sum(int(cell or 0) for cell in column) for column in zip(*minutes, strict=True)] == [25, 60]


@each(NOTEBOOKS)
def test_lessons_use_only_documented_names(path):
    docs = "\n".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    code = text_of(path, "code")
    names = set(re.findall(r"\b(?:sab|sas|explorers|credit)\.(\w+)", code))
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("teachkit"):
            names |= {node.module, *(each.name for each in node.names)}
    assert [name for name in names if not re.search(rf"\b{re.escape(name)}\b", docs)] == []


def test_moving_the_threshold_by_one_rank_fails_the_notebook_run(tmp_path):
    startup = tmp_path / "profile_default" / "startup"
    startup.mkdir(parents=True)
    (startup / "fault.py").write_text(
        "from teachkit import sab\n"
        "sab.threshold_weights = lambda scores, k_top, right=sab.threshold_weights: right(scores, k_top + 1)\n"
    )
    command = [sys.executable, "-m", "pytest", "-xvv", "--nbval", "--nbval-current-env", "-p", "no:cacheprovider"]
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    run = subprocess.run([*command, THRESHOLD_LESSON], env=environment, capture_output=True, text=True)
    assert run.returncode == 1
    assert "[0.5000, 0.3750, 0.1250, 0.0000]" in run.stdout


@each(NOTEBOOKS)
def test_the_site_gives_no_instruction_that_needs_jupyterlab(path):
    on_the_site = re.sub(pages.LAB_ONLY, r"\1", text_of(path))
    only_in_the_lab = r"Run ▸|\*\*(Train|Save figure|Read my text)\*\*|[Rr]un (the|its|that) cell|data-site"
    assert not re.search(only_in_the_lab, on_the_site)
