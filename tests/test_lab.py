import json

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from teachkit import lab


def write(path, *sources):
    nbformat.write(new_notebook(cells=[new_code_cell(source) for source in sources]), path)


def sources(folder):
    return {path.name: nbformat.read(path, 4).cells[0].source for path in folder.glob("*.ipynb")}


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    """The lessons of an installed wheel."""
    folder = tmp_path / "shipped"
    folder.mkdir()
    for name in "abc":
        write(folder / f"{name}.ipynb", f"{name}1")
    monkeypatch.setattr(lab, "PACKAGED", folder)
    monkeypatch.chdir(tmp_path)
    return folder


def run_and_save(path):
    notebook = nbformat.read(path, 4)
    notebook.cells[0].outputs = [new_output("stream", text="printed")]
    notebook.cells[0].execution_count = 1
    notebook.cells.append(new_code_cell(""))
    nbformat.write(notebook, path)


def test_an_upgrade_refreshes_what_was_only_run_and_goes_beside_what_was_edited(shipped):
    folder = lab.prepare(None)
    assert folder.name == "teachkit-lessons"
    run_and_save(folder / "a.ipynb")
    write(folder / "b.ipynb", "mine")
    (folder / "c.ipynb").unlink()
    lab.prepare(None)
    assert sources(folder) == {"a.ipynb": "a1", "b.ipynb": "mine", "c.ipynb": "c1"}
    assert "printed" in (folder / "a.ipynb").read_text()

    for name in "ab":
        write(shipped / f"{name}.ipynb", f"{name}2")
    for _ in range(2):
        lab.prepare(None)
        assert sources(folder) == {"a.ipynb": "a2", "b.ipynb": "mine", "b-new.ipynb": "b2", "c.ipynb": "c1"}
    assert sources(folder / "earlier") == {"a.ipynb": "a1"}

    write(shipped / "a.ipynb", "a3")
    lab.prepare(None)
    assert sources(folder / "earlier") == {"a.ipynb": "a1", "a.1.ipynb": "a2"}
    assert "printed" in (folder / "earlier" / "a.ipynb").read_text()

    write(folder / "b-new.ipynb", "mine too")
    write(shipped / "b.ipynb", "b3")
    lab.prepare(None)
    assert [sources(folder)[f"b{end}.ipynb"] for end in ("", "-new", "-new2")] == ["mine", "mine too", "b3"]


def test_of_lessons_that_no_longer_exist_only_unedited_copies_go(shipped):
    folder = lab.prepare(None)
    write(folder / "b.ipynb", "mine")
    (folder / "duplicate.ipynb").write_bytes((folder / "a.ipynb").read_bytes())
    for name in "ab":
        (shipped / f"{name}.ipynb").unlink()
    lab.prepare(None)
    assert sources(folder) == {"b.ipynb": "mine", "c.ipynb": "c1", "duplicate.ipynb": "a1"}
    assert sources(folder / "earlier") == {"a.ipynb": "a1"}


def test_the_first_releases_copies_are_known_without_a_ledger(shipped, tmp_path, request):
    old = (request.config.rootpath / "tests/fixtures/v1/11-for-the-facilitator.ipynb").read_bytes()
    copy = tmp_path / "copies" / "11-for-the-facilitator.ipynb"
    copy.parent.mkdir()
    copy.write_text(json.dumps(json.loads(old)))
    lab.prepare(copy.parent)
    assert not copy.exists()


def test_a_damaged_copy_is_kept_and_a_tilde_is_the_home_folder(shipped, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "course").mkdir()
    (tmp_path / "course" / "a.ipynb").write_text("half a file")
    assert lab.prepare(lab.Path("~/course")) == tmp_path / "course"
    assert (tmp_path / "course" / "a.ipynb").read_text() == "half a file"
    assert (tmp_path / "course" / "a-new.ipynb").exists()
