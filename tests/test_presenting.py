"""What a presenter can choose for a slide figure: its source, data, look and frames."""

import copy
import io
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageColor
from plotly.offline import get_plotlyjs
from pypdf import PdfReader

from teachkit import explorers, sab
from teachkit.experiments import records
from teachkit.figures.catalogue import SLIDES
from teachkit.figures.data import SHIPPED, Data
from teachkit.figures.style import Style, parse_size
from teachkit.plots import dark, export, theme

needs_browser = pytest.mark.skipif(not export.browser(), reason="no Chrome or Chromium")
IN_A_SLOT = [name for name, slide in SLIDES.items() if slide.slot]


@pytest.fixture
def drawn(monkeypatch):
    """The figures that a command would have written, by file name. No browser starts."""
    figures = {}
    monkeypatch.setattr(export, "browser", lambda: "chromium")
    monkeypatch.setattr(export, "write", lambda files, _: figures.update({p.name: each for p, each in files.items()}))
    return figures


def save(model, folder):
    model.backend = "reference"  # which has nothing to compile
    sab.save(model, folder)


def stamp(figure):
    return next(figure.select_annotations({"name": "stamp"})).text.replace("<br>", " ")


def changed(name, change):
    record = copy.deepcopy(SHIPPED(name))
    for row in record["values"]:
        change(row)
    return Data(name, record)


def swapping(first, second):
    def swap(row):
        method = records.method_of(row)
        row["method"] = {first: second, second: first}.get(method, method)

    return swap


@pytest.mark.parametrize(
    ("name", "stated"),
    [
        ("sab/transfer-accuracy", [0.41]),
        ("sas/fig6-generation", [19418, 16960, 0.2167, 0.0667]),
        ("sas/fig7a-latency", [2.4, 4.6, 5.6]),
        ("sas/fig7b-budget", [2.4, 13]),
        ("sas/fig7c-breakdown", [0.21, 0.9]),
        ("sas/fig8a-loss", [54.4, 17.0, 18.8]),
    ],
)
def test_paper_is_the_stated_numbers_alone_and_the_default_puts_ours_after_them(name, stated):
    paper, ours, default = (SLIDES[name].draw(source=source).figure for source in ("paper", "ours", None))
    papers_values, our_values, both = ([y for trace in each.data for y in trace.y] for each in (paper, ours, default))
    assert papers_values == pytest.approx(stated)
    assert both == papers_values + our_values
    assert "Measured" not in stamp(paper)
    assert "Reported" not in stamp(ours)


@pytest.mark.parametrize("name", ["sab/table-copying", "sas/table-ablations"])
def test_a_table_of_one_source_does_not_mention_the_other(name):
    assert "Measured" not in SLIDES[name].draw(source="paper").figure.to_json()
    assert "paper" not in stamp(SLIDES[name].draw(source="ours").figure)


def test_a_group_leaves_out_what_has_no_such_source_and_a_deck_keeps_it(teachkit, drawn, tmp_path):
    assert "sab/attention-map" in teachkit("figures sab --source paper").partition("Left out")[2]
    assert "transfer-accuracy.pdf" in drawn
    assert "attention-map.pdf" not in drawn
    (tmp_path / "a.tex").write_text(r"\includegraphics{fig5b-recall}\includegraphics{fig7c-breakdown}")
    assert "invent no curve:\n  sas/fig5b-recall\n" in teachkit("figures --deck a.tex --source paper")
    assert "Measured" in stamp(drawn["fig5b-recall.pdf"])
    assert "Measured" not in stamp(drawn["fig7c-breakdown.pdf"])


def test_the_figure_and_the_command_disagree_with_union_recall_only_if_the_record_does(teachkit, drawn, tmp_path):
    assert "does not support" in teachkit("figures fig5b-recall")
    assert "unlike the paper" in drawn["fig5b-recall.pdf"].to_json()
    records.save(changed("sas-at-scale", swapping("distillation-then-sas", "distillation")).record, tmp_path / "a.json")
    assert "does not support" not in teachkit("figures fig5b-recall --run a.json")
    assert "as in the paper" in drawn["fig5b-recall.pdf"].to_json()


@pytest.mark.parametrize(
    ("name", "change", "shipped_has_doubt"),
    [
        ("sab/transfer-accuracy", lambda row: row["transfer"].update({"5000": 0.4}), True),
        ("sas/fig5a-mass", swapping("distillation-then-sas", "distillation"), False),
        ("sas/fig7a-latency", lambda row: row.update(dense=5.5 * row["ours"]), True),
        ("sas/fig7c-breakdown", lambda row: row.update(top_k=9, score=0.5, attend=0.5), True),
        ("sas/fig8a-loss", swapping("softmax-gate-full-scope", "sigmoid-gate"), False),
        ("sas/fig8b-grad", swapping("softmax-gate-full-scope", "straight-through"), False),
    ],
)
def test_each_verdict_follows_its_record(name, change, shipped_has_doubt):
    slide = SLIDES[name]
    assert bool(slide.draw().doubt) == shipped_has_doubt
    assert bool(slide.draw(changed(slide.record, change)).doubt) != shipped_has_doubt


def test_a_trace_without_gaps_does_not_support_its_slide():
    assert not SLIDES["sab/fig-02-backward"].draw().doubt
    assert "skips none" in SLIDES["sab/fig-02-backward"].draw(k_trunc=20).doubt


def test_ones_own_model_is_drawn_and_named_as_text(teachkit, drawn, tmp_path):
    torch.manual_seed(0)
    save(sab.SAB(10, 8, 10), tmp_path / "a$_<i>{x}")
    (tmp_path / "a.tex").write_text(r"\includegraphics{fig-01-forward} Original Fig. 1 ")
    assert r"a\$\_" in teachkit("figures --deck a.tex --run 'a$_<i>{x}'")
    assert "no snapshots" in teachkit("figures attention-map --run 'a$_<i>{x}' --set delay=5")
    teachkit("figures explorer/gradient_paths --run 'a$_<i>{x}' --format png")
    for figure in drawn.values():
        assert "copy-" not in stamp(figure)
    for figure in [each for name, each in drawn.items() if not name.endswith(".json")]:
        assert "the model “a&#36;_&lt;i&gt;{x}”" in stamp(figure)
    assert (
        drawn["fig-01-forward.png"].layout.annotations[1:-1]
        != SLIDES["sab/fig-01-forward"].draw().figure.layout.annotations[1:-1]
    )


def test_ones_own_record_is_drawn_and_named_as_text(teachkit, drawn, tmp_path):
    record = changed("bench-decode", lambda row: row.update(top_k=1, score=1, attend=2)).record
    records.save(record | {"hardware": "<b>Abacus"}, tmp_path / "lab" / "mine.json")
    printed = teachkit("figures fig7c-breakdown fig7a-latency --run lab/mine.json")
    assert "Drawn from lab/mine.json:\n  sas/fig7c-breakdown\n" in printed
    assert drawn["fig7c-breakdown.pdf"].data[-1].y == (0.25, 0.25)
    assert "&lt;b&gt;Abacus" in stamp(drawn["fig7c-breakdown.pdf"])
    assert "lab/mine.json" in stamp(drawn["fig7c-breakdown.pdf"])
    assert "mine.json" not in stamp(drawn["fig7a-latency.pdf"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fig5b-recall --source paper", "sas/fig5b-recall has only --source ours: the deck states none"),
        ("table-gpqa --source ours", "we have no run"),
        ("sab --source theirs", "got 'theirs'"),
        ("sab --size big", "such as 12x6cm"),
        ("sab --size 0x5cm", "got '0x5cm'"),
        ("sab --background blue", "got 'blue'"),
        ("sab --font 'a;b'", "got 'a;b'"),
        ("fig1-method --size 8x4cm --font-size 20", "font_size must be at most 5.7"),
        ("fig5a-mass --frames", "has no frames"),
        ("fig1-method --set frame=9", "frame must be"),
        ("explorer/gates --animation", "has no frames"),
        ("explorer/gates --run lstm", "takes no --run"),
        ("view.json --source paper", "leave out --source"),
        ("sab --run nowhere", "nowhere does not exist"),
        ("sab --run .", "has no model.safetensors"),
        ("sab --run lstm", "must hold a SAB"),
        ("sab --run text", "needs a model of copying"),
        ("sas --run text", "text is a SAB model, and these figures are drawn from a record of"),
        ("fig5a-mass --run empty.json", "cannot be drawn from empty.json"),
        ("sab --run text --remeasure", "give one of them"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(teachkit, drawn, tmp_path, arguments, cause):
    sab.save(sab.LSTM(10, 4, 10), tmp_path / "lstm")
    save(sab.SAB(27, 4, 27), tmp_path / "text")
    records.save(SHIPPED("sas-at-scale") | {"values": []}, tmp_path / "empty.json")
    assert cause in teachkit(f"figures {arguments}")
    assert not drawn


@pytest.mark.parametrize("text", ["2x1in", "50.8 x 25.4 mm", "144ptX1in", "192x96", "192×96px"])
def test_a_size_is_read_in_any_unit(text):
    assert parse_size(text)[0] == pytest.approx((144, 72))


@pytest.mark.parametrize("style", [Style(font_size=10), Style(font_size=20), Style("30x12cm", font_size=14)])
def test_text_has_the_size_that_was_asked_for(style):
    figure = SLIDES["sas/fig5a-mass"].draw(style=style).figure
    points_a_pixel = 72 * export.page_of(figure)["width"] / figure.layout.width
    assert figure.layout.annotations[0].font.size * points_a_pixel == pytest.approx(style.font_size, rel=0.01)


def contrast(first, second):
    """As WCAG defines it."""
    luminances = []
    for colour in (first, second):
        rgb = np.array(ImageColor.getrgb(colour)) / 255
        linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
        luminances.append(linear @ [0.2126, 0.7152, 0.0722] + 0.05)
    return max(luminances) / min(luminances)


def test_on_a_dark_page_every_colour_of_text_and_lines_can_be_read():
    page = dark.dark_colour("white")
    assert contrast(page, "black") < 1.3
    for colour in (*theme.PALETTE, theme.INK, theme.RED):
        assert contrast(dark.dark_colour(colour), page) > 4.5, colour


def test_a_dark_figure_keeps_its_data_and_an_attention_map_keeps_darker_for_more():
    light = explorers.gradient_paths().figure
    before = light.to_json()
    darkened = dark.darkened(light)
    assert light.to_json() == before
    assert [each["y"] for each in darkened.to_dict()["data"]] == [each["y"] for each in light.to_dict()["data"]]
    assert '"white"' not in darkened.to_json()
    attention = SLIDES["sab/attention-map"].draw(style=Style(background="dark"), delay=5).figure
    assert attention.data[0].marker.colorscale[0][1] == "#ffffff"
    assert attention.layout.shapes[0].fillcolor == "white"


@pytest.mark.parametrize("name", ["fig-02-backward", "fig1-method", "explorer/gradient_paths"])
def test_frames_differ_in_what_they_show_and_not_in_where(teachkit, drawn, name):
    printed = teachkit(f"figures {name} --frames --format pdf")
    assert [file[-6:] for file in drawn] == ["-1.pdf", "-2.pdf", "-3.pdf", "-4.pdf"]
    assert all(file in printed for file in drawn)
    assert len({figure.to_json() for figure in drawn.values()}) == 4
    first, *others = (figure.layout for figure in drawn.values())
    for part in ("width", "height", "margin", "xaxis", "yaxis", "legend"):
        assert all(other[part] == first[part] for other in others)


def test_a_saved_view_takes_the_look(teachkit, drawn, tmp_path):
    explorers.gates().figure.update_layout(width=1000).write_json(tmp_path / "view.json")
    teachkit("figures view.json --background transparent-dark --size 1600x900 --font serif --format html")
    layout = drawn["view.html"].layout
    assert layout.width / layout.height == pytest.approx(16 / 9, rel=0.01)
    assert layout.paper_bgcolor == "rgba(0,0,0,0)"
    assert contrast(layout.title.font.color, "black") > 7
    assert layout.font.family.startswith("serif")


@needs_browser
def test_files_have_their_size_and_transparency_and_the_animation_its_frames(teachkit, tmp_path):
    (tmp_path / "a.tex").write_text(r"\includegraphics{fig1-method.pdf}\includegraphics{fig1-method.png}")
    teachkit("figures --deck a.tex --size 960x400px --background transparent-dark --animation")
    box = PdfReader(tmp_path / "fig1-method.pdf").pages[0].mediabox
    assert (box.width, box.height) == pytest.approx((720, 300))
    for suffix, count in {"png": 1, "gif": 4}.items():
        image = Image.open(io.BytesIO((tmp_path / f"fig1-method.{suffix}").read_bytes()))
        assert (image.size, image.n_frames) == ((960, 400), count)
        assert image.convert("RGBA").getpixel((955, 5))[3] == 0


@needs_browser
def test_a_font_that_is_not_installed_is_refused(teachkit, tmp_path):
    assert "got 'No Such Font'" in teachkit("figures fig1-method --font 'No Such Font'")
    assert not list(tmp_path.iterdir())


@needs_browser
def test_no_text_is_cut_or_overprinted_from_any_source_up_to_ten_points():
    playwright = pytest.importorskip("playwright.sync_api")
    find_faults = (Path(__file__).parent / "explorers" / "layout.js").read_text(encoding="utf-8")
    cases = [(name, source, None) for name in IN_A_SLOT for source in SLIDES[name].sources]
    cases += [(name, None, 10) for name in IN_A_SLOT]
    faults = {}
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=export.browser()).new_page()
        page.set_content('<div id="plot"></div>')
        page.add_script_tag(content=get_plotlyjs())
        for name, source, font_size in cases:
            figure = SLIDES[name].draw(source=source, style=Style(font_size=font_size, in_a_slot=True)).figure
            page.evaluate("(json) => Plotly.newPlot('plot', JSON.parse(json)).then(() => null)", figure.to_json())
            faults[name, source, font_size] = page.locator("#plot").evaluate(find_faults)
    assert not [f"{case}: {found}" for case, found in faults.items() if found]
