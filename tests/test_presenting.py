"""What a presenter can choose for a slide figure: its source, data, look and frames."""

import copy
import io
from pathlib import Path

import pytest
import torch
from PIL import Image
from plotly.offline import get_plotlyjs
from pypdf import PdfReader

from teachkit import explorers, sab, storage
from teachkit.experiments import records
from teachkit.figures.catalogue import SLIDES
from teachkit.figures.figure import Figure, Target
from teachkit.figures.request import Request
from teachkit.figures.style import Style, parse_size
from teachkit.plots import export, theme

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
    record = copy.deepcopy(records.load(name))
    for row in record["values"]:
        change(row)
    return record


def swapping(first, second):
    return lambda row: row.update(method={first: second, second: first}.get(row["method"], row["method"]))


def figure_of(name, record=None, **request):
    figure = Figure(name, Request(**request))
    if record:
        figure.subject = figure.slide.read(record)
    return figure


def bar_lengths(figure):
    return [
        each for bar in figure.select_traces({"type": "bar"}) for each in (bar.x if bar.orientation == "h" else bar.y)
    ]


@pytest.mark.parametrize(
    ("name", "stated"),
    [
        ("fig6-generation", [19418, 16960, 0.2167, 0.0667]),
        ("fig7a-latency", [2.4, 4.6, 5.6]),
        ("fig7b-budget", [2.4, 13]),
        ("fig7c-breakdown", [0.21, 0.79, 0.9, 0.1]),
        ("fig8a-loss", [54.4, 17.0, 18.8]),
    ],
)
def test_the_default_is_the_papers_numbers_alone_and_both_puts_ours_after_them(teachkit, drawn, name, stated):
    lengths = []
    for option in ("", "--source ours", "--source both"):
        assert "slide" not in teachkit(f"figures {name} {option}")
        lengths.append(bar_lengths(drawn[f"{name}.pdf"]))
    paper, ours, both = lengths
    assert paper == pytest.approx(stated)
    assert both == paper + ours


def test_a_source_is_chosen_for_one_figure_and_the_stamp_left_off(teachkit, drawn):
    teachkit("figures fig7a-latency fig7b-budget --source fig7b-budget=ours")
    assert [stamp(figure)[3:11] for figure in drawn.values()] == ["Reported", "Measured"]
    teachkit("figures fig7a-latency table-gpqa --no-stamp")
    assert "Reported by" not in drawn["fig7a-latency.pdf"].to_json() + drawn["table-gpqa.pdf"].to_json()


def test_a_group_leaves_out_what_has_no_such_source_and_a_deck_keeps_it(teachkit, drawn, tmp_path):
    assert "sab/attention-map is left out" in teachkit("figures sab --source paper")
    assert "transfer-accuracy.pdf" in drawn
    assert "attention-map.pdf" not in drawn
    (tmp_path / "a.tex").write_text(r"\includegraphics{fig-01-forward}")
    assert "fig-01-forward shows our measurement, since it cannot" in teachkit("figures --deck a.tex --source paper")
    assert "Measured" in stamp(drawn["fig-01-forward.png"])


def with_huge_hard_gradients(row):
    if row["method"] == "straight-through":
        row["training"]["curve"] = [[loss, 10 * norm] for loss, norm in row["training"]["curve"]]


def test_verdicts_and_titles_follow_their_records():
    swapped = changed("sas-at-scale", swapping("distillation-then-sas", "distillation"))
    assert figure_of("sas/fig5b-recall").source() == "schematic"
    assert figure_of("sas/fig5b-recall").picture("schematic").stamp.endswith("Our measurement differs.")
    assert "lower, unlike" in figure_of("sas/fig5b-recall").finding
    assert figure_of("sas/fig5b-recall", swapped).source(ours_follows=True) == "ours"
    assert "higher, as in" in figure_of("sas/fig5b-recall", swapped).finding
    assert figure_of("sas/fig5a-mass").differs
    assert "lower loss, and less mass mainly in early layers" in figure_of("sas/fig5a-mass").finding
    assert "higher loss" in figure_of("sas/fig5a-mass", swapped).finding
    assert figure_of("sas/fig8b-grad").source() == "schematic"
    assert figure_of("sas/fig8b-grad", changed("sas-ablations", with_huge_hard_gradients)).source(True) == "ours"
    tied = changed("transfer", lambda row: row["transfer"].update({"5000": 0.4}))
    assert "keeps 40%" in figure_of("sab/transfer-accuracy", tied).finding


@pytest.mark.parametrize("name", [name for name in IN_A_SLOT if SLIDES[name].sources == ["ours"]])
def test_a_measurement_with_no_schematic_to_fall_back_on_bears_the_paper_out(name):
    assert not figure_of(name).differs


def test_the_jump_has_gaps_and_grows_with_the_delay():
    assert not figure_of("sab/fig-02-backward").differs
    assert figure_of("sab/fig-02-backward", settings={"k_trunc": 40}).differs
    for delay in (11, 201):
        (drawing,) = figure_of("sab/fig-02-backward", settings={"delay": delay}).picture("ours").panels
        assert f"<b>a jump of {delay + 17 - 8} steps</b>" in [
            each.text for each in drawing.words
        ]  # answer 7 reads step 8


def test_ones_own_model_is_drawn_and_named_as_text(teachkit, drawn, tmp_path):
    torch.manual_seed(0)
    save(sab.SAB(10, 8, 10), tmp_path / "a$_<i>{x}")
    (tmp_path / "a.tex").write_text(r"\includegraphics{fig-01-forward} Original Fig. 1 ")
    assert r"a\$\_" in teachkit("figures --deck a.tex --run 'a$_<i>{x}'")
    assert "no snapshots" in teachkit("figures attention-map --run 'a$_<i>{x}' --set delay=5")
    teachkit("figures explorer/gradient_paths --run 'a$_<i>{x}' --format png")
    for figure in [each for name, each in drawn.items() if not name.endswith(".json")]:
        assert "the model “a&#36;_&lt;i&gt;{x}”" in stamp(figure)


def test_a_model_of_ones_own_task_is_traced_on_its_example(teachkit, drawn, tmp_path):
    save(sab.SAB(3, 8, 2), tmp_path / "mine")
    assert "teachkit's own runs:\n  sab/attention-map" in teachkit("figures fig-02-backward attention-map --run mine")
    assert "on random input" in stamp(drawn["fig-02-backward.png"])
    storage.save_tensors(tmp_path / "mine" / storage.EXAMPLE_FILE, "example", {"x": torch.rand(9, 3)}, {})
    teachkit("figures fig-01-forward --run mine")
    assert "Step 9 scores 4 memories" in drawn["fig-01-forward.png"].to_json()


def test_ones_own_record_is_drawn_and_named_as_text(teachkit, drawn, tmp_path):
    record = changed("bench-decode", lambda row: row.update(select=1, score=1, attend=2))
    records.save(record | {"hardware": "<b>Abacus"}, tmp_path / "lab" / "mine.json")
    printed = teachkit("figures fig7c-breakdown fig7a-latency --run lab/mine.json")
    assert "Drawn from lab/mine.json:\n  sas/fig7c-breakdown\n" in printed
    assert drawn["fig7c-breakdown.pdf"].data[0].x == (0.25, 0.25, 0.5)
    assert "&lt;b&gt;Abacus" in stamp(drawn["fig7c-breakdown.pdf"])
    assert "lab/mine.json" in stamp(drawn["fig7c-breakdown.pdf"])
    assert "mine.json" not in stamp(drawn["fig7a-latency.pdf"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fig5b-recall --source paper", "cannot show the paper's numbers"),
        ("table-gpqa --source ours", "cannot show our measurement"),
        ("sab --source theirs", "got 'theirs'"),
        ("sab --size big", "such as 12x6cm"),
        ("sab --size 0x5cm", "got '0x5cm'"),
        ("sab --background blue", "got 'blue'"),
        ("sab --font 'a;b'", "got 'a;b'"),
        ("fig1-method --size 8x4cm --font-size 20", "font_size must be at most 5.8"),
        ("fig5a-mass --frames", "has no frames"),
        ("fig1-method --set frame=9", "frame must be"),
        ("explorer/remembers --animation", "has no frames"),
        ("explorer/remembers --run lstm", "takes no --run"),
        ("view.json --source paper", "leave out --source"),
        ("sab --run nowhere", "nowhere does not exist"),
        ("sab --run .", "model.safetensors does not exist"),
        ("sab --run lstm", "must hold a SAB"),
        ("attention-map --run text", "are drawn from a SAB model of copying"),
        ("sab --source fig7a-latency=ours", "not one of the figures to write"),
        ("--write a.tex", "give the deck"),
        ("sas --run text", "text is a SAB model, and these figures are drawn from a record of"),
        ("fig5a-mass --run empty.json", "cannot be drawn from empty.json"),
        ("sab --run text --remeasure", "give one of them"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(teachkit, drawn, tmp_path, arguments, cause):
    sab.save(sab.LSTM(10, 4, 10), tmp_path / "lstm")
    save(sab.SAB(27, 4, 27), tmp_path / "text")
    records.save(records.load("sas-at-scale") | {"values": []}, tmp_path / "empty.json")
    assert cause in teachkit(f"figures {arguments}")
    assert not drawn


@pytest.mark.parametrize("text", ["2x1in", "50.8 x 25.4 mm", "144ptX1in", "192x96", "192×96px"])
def test_a_size_is_read_in_any_unit(text):
    assert parse_size(text)[0] == pytest.approx((144, 72))


@pytest.mark.parametrize("style", [Style(font_size=10), Style(font_size=20), Style("30x12cm", font_size=14)])
def test_text_has_the_size_that_was_asked_for(style):
    figure = Target(figure_of("sas/fig7a-latency", style=style), "paper").drawn()
    points_a_pixel = 72 * export.page_of(figure)["width"] / figure.layout.width
    assert theme.TEXT * points_a_pixel == pytest.approx(style.font_size, rel=0.01)


def test_on_a_dark_slide_the_attention_map_keeps_darker_for_more():
    figure = Target(
        figure_of("sab/attention-map", style=Style(background="dark"), settings={"delay": 5}), "ours"
    ).drawn()
    assert figure.layout.paper_bgcolor == "#1c1c1c"
    page, cell, *_ = (shape.fillcolor for shape in figure.layout.shapes)
    assert (page, cell[:14]) == ("#fdfdfd", "rgba(13,34,53,")


@pytest.mark.parametrize(
    "name", ["fig-02-backward", "fig1-method", "scene-digits", "scene-story", "scene-gate", "explorer/gradient_paths"]
)
def test_frames_differ_in_what_they_show_and_not_in_where(teachkit, drawn, name):
    printed = teachkit(f"figures {name} --frames --format pdf")
    assert [file[-6:] for file in drawn] == ["-1.pdf", "-2.pdf", "-3.pdf", "-4.pdf"]
    assert all(file in printed for file in drawn)
    assert not any("Drag" in figure.to_json() for figure in drawn.values())
    assert len({figure.to_json() for figure in drawn.values()}) == 4
    first, *others = (figure.layout for figure in drawn.values())
    for part in ("width", "height", "xaxis", "yaxis"):
        assert all(other[part] == first[part] for other in others)


def test_a_saved_view_takes_the_look(teachkit, drawn, tmp_path):
    explorers.gradient_paths().figure.write_json(tmp_path / "view.json")
    teachkit("figures view.json --background transparent-dark --size 1600x900 --font serif --format html")
    layout = drawn["view.html"].layout
    assert layout.width / layout.height == pytest.approx(16 / 9, rel=0.01)
    assert layout.paper_bgcolor == "rgba(0,0,0,0)"
    assert layout.annotations[0].font.color == theme.DARK[theme.INK]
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


def test_an_animation_keeps_a_pale_tint_apart_from_the_white_page():
    pale, white = (235, 245, 239), (255, 255, 255)
    image = Image.new("RGB", (20, 10), white)
    image.paste(pale, (0, 0, 10, 10))
    file = io.BytesIO()
    image.save(file, "PNG")
    shown = Image.open(io.BytesIO(export.animation([file.getvalue()] * 2))).convert("RGB")
    assert (shown.getpixel((0, 0)), shown.getpixel((19, 0))) == (pale, white)


@needs_browser
def test_a_font_that_is_not_installed_is_refused(teachkit, tmp_path):
    assert "got 'No Such Font'" in teachkit("figures fig1-method --font 'No Such Font'")
    assert not list(tmp_path.iterdir())


@needs_browser
def test_no_text_is_cut_or_overprinted_from_any_source_up_to_ten_points():
    playwright = pytest.importorskip("playwright.sync_api")
    find_faults = (Path(__file__).parent / "explorers" / "layout.js").read_text(encoding="utf-8")
    cases = [(name, source, None, ()) for name in IN_A_SLOT for source in SLIDES[name].sources]
    cases += [(name, None, 10, ()) for name in IN_A_SLOT]
    cases += [(name, None, None, (frame,)) for name in SLIDES if figure_of(name).has_frames for frame in (1, 2, 3)]
    faults = {}
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=export.browser()).new_page()
        page.set_content('<div id="plot"></div>')
        page.add_script_tag(content=get_plotlyjs())
        for name, source, font_size, frames in cases:
            chosen = figure_of(name, style=Style(font_size=font_size, in_a_slot=True))
            figure = Target(chosen, source or chosen.source(), frames).drawn()
            page.evaluate("(json) => Plotly.newPlot('plot', JSON.parse(json)).then(() => null)", figure.to_json())
            faults[name, source, font_size, frames] = page.locator("#plot").evaluate(find_faults)
    assert not [f"{case}: {found}" for case, found in faults.items() if found]
