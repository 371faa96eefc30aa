import re
from pathlib import Path

import pytest

from teachkit.experiments import records, registry
from teachkit.experiments.sab.recipes import PRESETS, Recipe
from teachkit.experiments.sas import recipes as recipes_sas

DOCS = Path(__file__).parents[1] / "docs"


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page("python.md"), re.DOTALL)), {})
    assert (tmp_path / "runs" / "example" / "result.json").exists()


@pytest.mark.parametrize("name", sorted(set(registry.STUDIES) - {"sweep", "sas-example"}))
def test_tables_are_those_of_the_shipped_records(name):
    assert registry.table(records.load(name)) in page("sab-results.md") + page("sas-results.md") + page("benchmarks.md")


def test_every_preset_and_field_is_documented():
    assert [name for name in [*PRESETS, *Recipe().settings()] if f"`{name}`" not in page("sab-training.md")] == []
    names = [*recipes_sas.PRESETS, *recipes_sas.LAPTOP.settings()]
    assert [name for name in names if f"`{name}`" not in page("sas-training.md")] == []


def test_links_lead_somewhere():
    for path in [*DOCS.glob("*.md"), DOCS.parent / "README.md", DOCS.parent / "figures" / "README.md"]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text(encoding="utf-8")):
            assert (linked := path.parent / target if target else path).exists(), (path, target)
            assert not anchor or f"# {anchor}\n" in re.sub("(?<!#) ", "-", linked.read_text(encoding="utf-8").lower())
