import re
import runpy
from pathlib import Path

import pytest

from teachkit import storage
from teachkit.experiments import records, registry
from teachkit.experiments.sab.recipes import PRESETS, Recipe
from teachkit.experiments.sas import recipes as recipes_sas

DOCS = Path(__file__).parents[1] / "docs"


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


def examples(name):
    return re.findall(r"```python\n(.*?)```", page(name), re.DOTALL)


def run(code, folder, monkeypatch):
    """As a script in an empty folder. Returns the records of the runs that it finished."""
    monkeypatch.chdir(folder)
    (folder / "example.py").write_text(code, encoding="utf-8")
    runpy.run_path("example.py")
    return [records.load(path) for path in folder.glob("runs/*/result.json")]


@pytest.mark.parametrize("name", ["python.md", "transformers.md", "sas-training.md"])
def test_a_pages_examples_run_in_order(tmp_path, monkeypatch, name):
    assert run("\n".join(examples(name)), tmp_path, monkeypatch)


@pytest.mark.parametrize("code", examples("your-own.md"), ids=lambda code: re.search(r'"runs/([\w-]+)', code)[1])
def test_each_idea_of_ones_own_is_short_and_trains(tmp_path, monkeypatch, code):
    assert len([line for line in code.splitlines() if line]) <= 20
    for record in run(code, tmp_path, monkeypatch) or pytest.fail("no run finished"):
        first, *_, last = record["values"]["history"]
        assert last["step"] == 20
        assert last["loss"] != first["loss"]


@pytest.mark.parametrize("name", ["sas-results.md", "benchmarks.md"])
def test_tables_are_those_of_the_shipped_records(name):
    """A table that was printed from a record has its columns lined up, so its second line starts with "| -"."""
    shipped = [records.load(path) for path in (storage.ASSETS / "records").glob("*.json")]
    printed = "\n".join(registry.table(record) for record in shipped if record["name"] in registry.STUDIES)
    tables = re.findall(r"^\|.*\n\| -.*(?:\n\|.*)+", page(name), re.MULTILINE)
    assert tables
    assert [table for table in tables if table not in printed] == []


def test_every_preset_and_field_is_documented():
    assert [name for name in [*PRESETS, *Recipe().settings()] if f"`{name}`" not in page("sab-training.md")] == []
    names = [*recipes_sas.PRESETS, *recipes_sas.LAPTOP.settings()]
    assert [name for name in names if f"`{name}`" not in page("sas-training.md")] == []


def test_links_lead_somewhere():
    for path in [*DOCS.glob("*.md"), DOCS.parent / "README.md", DOCS.parent / "figures" / "README.md"]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text(encoding="utf-8")):
            assert (linked := path.parent / target if target else path).exists(), (path, target)
            assert not anchor or f"# {anchor}\n" in re.sub("(?<!#) ", "-", linked.read_text(encoding="utf-8").lower())
