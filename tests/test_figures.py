from pathlib import Path

import pytest

from teachkit.experiments import records
from teachkit.figures.catalogue import SLIDES
from teachkit.figures.figure import Figure
from teachkit.figures.request import Request
from teachkit.plots import export

COMMITTED = Path(__file__).parents[1] / "figures"
needs_browser = pytest.mark.skipif(not export.browser(), reason="no Chrome or Chromium")


@pytest.mark.parametrize("name", SLIDES)
def test_each_source_is_stamped_as_what_it_is_and_the_figure_is_committed(name):
    figure = Figure(name, Request())
    openings = {"paper": "<b>Reported", "ours": "<b>Measured here:", "schematic": "<b>Schematic:"}
    for source in openings.keys() & figure.slide.sources:
        stamp = figure.picture(source).stamp
        assert [opening in stamp for opening in openings.values()] == [each == source for each in openings]
    assert f"]({name}.png)" in (COMMITTED / "README.md").read_text(encoding="utf-8")
    assert b"/Subtype /Image" not in (COMMITTED / f"{name}.pdf").read_bytes()


@needs_browser
def test_a_copy_is_written_beside_an_untouched_deck_and_an_edited_copy_is_kept(teachkit, tmp_path):
    originals = {
        "talk.tex": rb"\frame{\includegraphics{fig7c-breakdown} Original Fig. 7}",
        "fig7c-breakdown.pdf": b"theirs",
    }
    for name, content in originals.items():
        (tmp_path / name).write_bytes(content)
    assert "Added after it" in teachkit("figures --deck talk.tex --write ready.tex")
    assert {name: (tmp_path / name).read_bytes() for name in originals} == originals
    assert {path.name for path in tmp_path.glob("ready-figures/sas/fig*")} == {
        "fig7c-breakdown.pdf",
        "fig7c-breakdown-ours.pdf",
    }
    (tmp_path / "ready.tex").write_text("mine")
    assert "it was edited" in teachkit("figures --deck talk.tex --write ready.tex")
    assert (tmp_path / "ready.tex").read_text() == "mine"


@needs_browser
def test_a_deck_gets_its_figures_and_keeps_its_originals(teachkit, tmp_path):
    deck, folder = tmp_path / "my talk" / "slides.tex", tmp_path / "my talk" / "figures"
    folder.mkdir(parents=True)
    lines = [
        r"Café \includegraphics[width=0.9\linewidth]{figures/fig-01-forward.png}",
        r"50\% \includegraphics{figures/fig1-method} \includegraphics{figures/logo.pdf}",
        r"% \includegraphics{figures/fig8a-loss.pdf}",
    ]
    deck.write_bytes("\r\n".join(lines).encode("latin-1"))
    (folder / "fig1-method.pdf").write_bytes(b"the authors'")
    assert "did not write" in teachkit(f"figures --deck '{deck}'")
    assert [path.read_bytes() for path in folder.iterdir()] == [b"the authors'"]
    assert "logo.pdf" in teachkit(f"figures --deck '{deck}' --force")
    assert {path.name: path.read_bytes()[:4] for path in folder.glob("fig*")} == {
        "fig-01-forward.png": b"\x89PNG",
        "fig1-method.pdf": b"%PDF",
    }


def test_with_no_browser_html_works_and_an_edited_file_is_kept(teachkit, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "browser", lambda: None)
    assert "plotly_get_chrome" in teachkit("figures all")
    for _ in range(2):
        assert "Wrote figures/sas/fig1-method.html" in teachkit("figures fig1-method --format html")
    page = tmp_path / "figures/sas/fig1-method.html"
    assert page.stat().st_size > 1e6  # it holds plotly itself
    page.write_text("mine")
    assert "or it was edited" in teachkit("figures fig1-method --format html")


def test_a_failed_export_leaves_the_old_file(teachkit, tmp_path, monkeypatch):
    def crash(jobs, **_):
        jobs[0]["path"].write_bytes(b"half")
        raise OSError("the browser died")

    (old := tmp_path / "figures/sas/fig1-method.pdf").parent.mkdir(parents=True)
    old.write_bytes(b"old")
    monkeypatch.setattr(export, "browser", lambda: "chromium")
    monkeypatch.setattr("kaleido.write_fig_from_object_sync", crash)
    assert "the browser died" in teachkit("figures fig1-method --force")
    assert old.read_bytes() == b"old"


def test_remeasure_draws_from_a_new_record(teachkit, tmp_path, monkeypatch):
    fresh = records.load("bench-decode") | {"hardware": "Abacus"}
    monkeypatch.setattr("teachkit.experiments.bench.studies.bench_decode", lambda device, results: fresh)
    teachkit("figures fig7c-breakdown --remeasure --format html")
    assert "Abacus" in (tmp_path / "figures/sas/fig7c-breakdown.html").read_text(encoding="utf-8")
    assert (tmp_path / "results/abacus/bench-decode.json").exists()
