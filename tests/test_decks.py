"""Decks as people write them: where each figure goes, and what is left alone."""

import pytest

from teachkit.figures import build
from teachkit.figures.deck import Deck
from teachkit.figures.request import Request


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / "talk.tex"


def planned(folder, files, formats=None, force=False):
    deck = Deck(write(folder, files), Request(formats=formats or [], force=force))
    return [path.relative_to(folder).as_posix() for path in deck.targets]


def advice(folder, files, **choices):
    return "\n\n".join(Deck(write(folder, files), Request(**choices)).report).replace(f"{folder}/", "")


def ready(folder, text, **choices):
    """The copy of a deck, and what each of its figures shows."""
    deck = Deck(write(folder, {"talk.tex": text}), Request(copy=folder / "ready.tex", **choices))
    shown = {path.stem: (target.source, target.stamped) for path, target in deck.targets.items()}
    return deck.copies()[folder / "ready.tex"].decode(), shown


def frame(name, words=""):
    return f"\\begin{{frame}}{{A title}}\n\\includegraphics[width=3cm]{{{name}}}\n{words}\n\\end{{frame}}\n"


@pytest.mark.parametrize(
    "text",
    [
        r"\includegraphics<2>[width=3cm]{img/fig1-method}",
        r"\only<2->{\includegraphics*[alt={a [b]}, width=\linewidth]{img/fig1-method.pdf}}",
        r"\begin{frame}\[\includegraphics{img/fig1-method}\]\end{frame}",
        r"\newcommand{\figdir}{img}\includegraphics{\figdir/fig1-method}",
        r"\newcommand*\figdir{old}\renewcommand{\figdir}{img}\includegraphics{\figdir/fig1-method}",
        r"\def\a{img}\def\b{\a/fig1}\includegraphics{\b-method}",
        r"\newcommand{\method}{\includegraphics{\figdir/fig1-method}}\def\figdir{img}\method",
        r"\graphicspath{{img/}{other/}}\includegraphics{fig1-method}",
        r"\graphicspath{{other/}}\includegraphics{img/fig1-method}",
        r"\newenvironment{wide}{\begin{center}}{\end{center}}\includegraphics{img/fig1-method}",
        "\\includegraphics[width=1cm]% a comment\n{img/fig1-method} % \\includegraphics{fig8a-loss}",
        r"\begin{verbatim}\includegraphics{fig8a-loss}\end{verbatim} 5\% \includegraphics{img/fig1-method}",
        r"\input{parts/one}",
        r"\include{parts/one}",
        r"\input parts/one.tex and more",
        r"\subfile{parts/sub}",
        r"\import{parts/}{outer}",
        r"\subimport*{parts/}{outer.tex}",
        r"\usepackage[a]{amsmath, ours}\includegraphics{fig1-method}",
        r"\usetheme{Ours}\includegraphics{fig1-method}",
        r"\iffalse\includegraphics{fig8a-loss}\fi\input{parts/one}",
        r"\iffalse short\else\input{parts/one}\fi",
        r"\let\iflong\iffalse\input{parts/one}\iflong long\fi",
        r"\begin{comment}\includegraphics{fig8a-loss}\end{comment}\input{parts/one}",
        r"\input{parts/one}\end{document}\includegraphics{fig8a-loss}",
    ],
)
def test_the_figure_goes_where_latex_will_look(tmp_path, text):
    files = {"talk.tex": text, "parts/one.tex": r"\includegraphics{img/fig1-method}"}
    files["parts/sub.tex"] = r"\documentclass[../talk]{subfiles}\begin{document}\input{one}\end{document}"
    files["parts/outer.tex"] = r"\input{one}"
    files |= {"ours.sty": r"\graphicspath{{img/}}", "beamerthemeOurs.sty": r"\RequirePackage{ours}"}
    assert planned(tmp_path, files) == ["img/fig1-method.pdf"]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (r"\includegraphics{\unknown/fig8a-loss}", r"\includegraphics{\unknown/fig8a-loss}"),
        (r"\newcommand{\fig}[1]{\includegraphics{img/#1}}\fig{fig8a-loss}", r"\includegraphics{img/#1}"),
        (r"\def\loop{\loop}\loop\includegraphics{\loop}", r"\includegraphics{\loop}"),
        (r"\graphicspath{{\unknown/}}", r"\graphicspath{{\unknown/}}"),
        (r"\input{missing}", r"\input{missing}"),
        (r"\input{talk}", r"\input{talk}"),
    ],
)
def test_what_cannot_be_followed_is_named(tmp_path, capsys, text, named):
    assert planned(tmp_path, {"talk.tex": text + r"\includegraphics{fig1-method}"}) == ["fig1-method.pdf"]
    assert named in capsys.readouterr().out


@pytest.mark.parametrize(
    ("own", "formats", "forced"),
    [
        ("b/fig1-method.pdf", None, "b/fig1-method.pdf"),
        ("b/fig1-method.png", None, "b/fig1-method.png"),
        ("b/fig1-method.png", ["pdf"], "b/fig1-method.pdf"),
        ("b/fig1-method.PNG", None, "b/fig1-method.pdf"),
        ("b/fig1-method.jpg", None, "b/fig1-method.pdf"),
    ],
)
def test_a_users_figure_is_neither_replaced_nor_hidden_without_force(tmp_path, own, formats, forced):
    files = {"talk.tex": r"\graphicspath{{a/}{b/}}\includegraphics{fig1-method}", own: "mine"}
    with pytest.raises(ValueError, match="did not write"):
        build.build([], write(tmp_path, files), None, Request(formats=formats or []))
    assert [path.read_text() for path in tmp_path.rglob("fig1-method.*")] == ["mine"]
    assert planned(tmp_path, files, formats, force=True) == [forced]


def test_a_format_that_latex_ignores_may_stand_beside_a_users_figure(tmp_path):
    files = {"talk.tex": r"\includegraphics{fig1-method}", "fig1-method.png": "mine"}
    assert planned(tmp_path, files, ["html"]) == ["fig1-method.html"]


@pytest.mark.parametrize(
    ("name", "credit", "true_credit"),
    [
        ("fig1-method", r"\src{Original Fig. 1, Eq. (10). Author image.}", r"\src{Schematic after Fig. 1, Eq. (10).}"),
        ("fig1-method", "{\\tiny Original~Fig. 1,\n p. 2.\\par}", "{\\tiny Schematic after Fig. 1,\n p. 2.\\par}"),
        ("fig7c-breakdown", "Redrawn from Fig. 7 % Original Fig. 7", "Numbers from Fig. 7 % Original Fig. 7"),
        ("fig5b-recall", "Original Fig. 5(b).", "The paper's idea, drawn with no data, in place of Fig. 5(b)."),
        ("fig8a-loss", "Original Fig. 8(a), p. 20.", "Numbers from the ablation table, in place of Fig. 8(a), p. 20."),
        (
            "attention-map",
            "Original attention map from Table 3. Author vector asset.",
            "Measured with teachkit (the model copy-200 at delay 200), in place of the attention map from Table 3.",
        ),
    ],
)
def test_a_credit_is_made_true_in_the_presenters_words_and_replaces_the_stamp(tmp_path, name, credit, true_credit):
    copy, shown = ready(tmp_path, frame(name, credit), our_slides=False)
    paper = "sab" if name == "attention-map" else "sas"
    assert copy == frame(f"ready-figures/{paper}/{name}.pdf", true_credit)
    assert not shown[name][1]
    assert ready(tmp_path, copy, our_slides=False) == (copy, shown)


def test_a_figure_keeps_its_stamp_wherever_no_credit_gives_its_source(tmp_path):
    assert ready(tmp_path, frame("fig1-method"))[1] == {"fig1-method": ("schematic", True)}
    two = frame("fig7a-latency", r"\includegraphics{fig7b-budget} Original Fig. 7")
    copy, shown = ready(tmp_path, two, sources={"fig7b-budget": "ours"}, our_slides=False)
    assert shown == {"fig7a-latency": ("paper", True), "fig7b-budget": ("ours", True)}
    assert "Redrawn after Fig. 7" in copy
    unedited = Deck(write(tmp_path, {"talk.tex": frame("fig1-method", "Original Fig. 1")}), Request())
    assert [target.stamped for target in unedited.targets.values()] == [True]
    assert "talk.tex:3: change “Original” to “Schematic after”" in unedited.report[0]


def test_our_measurement_follows_the_papers_numbers_or_a_schematic_once(tmp_path):
    slides = [frame(name, r"\src{Original Fig. 1}") for name in ("fig7c-breakdown", "fig5b-recall", "scene-story")]
    copy, shown = ready(tmp_path, "".join(slides))
    assert {name: source for name, (source, _) in shown.items()} == {
        "fig7c-breakdown": "paper",
        "fig7c-breakdown-ours": "ours",
        "fig5b-recall": "schematic",
        "fig5b-recall-ours": "ours",
        "scene-story": "ours",
    }
    assert (
        copy.index("breakdown.pdf")
        < copy.index(r"{Our Top-K takes 57\% of the time at 512K")
        < copy.index("recall.pdf")
    )
    assert copy.count(r"\src{Measured with teachkit: ") == 2
    assert ready(tmp_path, copy) == (copy, shown)


def test_words_that_hold_only_for_the_authors_figure_are_marked_and_named(tmp_path):
    text = frame("transfer-accuracy", "OOM is not a\n zero-accuracy point.") + r"\frame{Figures are author assets.}"
    copy, _ = ready(tmp_path, text)
    assert (
        '% teachkit: check "OOM is not a zero-accuracy point", which is true only of the authors\' figure.\nOOM' in copy
    )
    assert "Figures are drawn with teachkit." in copy
    assert ready(tmp_path, copy)[0] == copy
    assert 'talk.tex:3: check "OOM is not a zero-accuracy point"' in advice(tmp_path, {"talk.tex": text})
    copy, _ = ready(tmp_path, text + r"\includegraphics{their-own}")
    assert '% teachkit: check "author assets"' in copy


def test_a_slide_is_named_by_its_line_and_title(tmp_path):
    unseen = r"\iffalse\frame{a}\fi \begin{comment}\frame{b}\end{comment}"
    text = (
        rf"\maketitle {unseen}{chr(10)}\frame{{\frametitle{{The \emph{{gate}}, 50\%}}\includegraphics{{fig1-method}}}}"
    )
    assert advice(tmp_path, {"talk.tex": text}).startswith("talk.tex:2: The gate, 50%")


def test_an_included_file_gets_a_copy_that_keeps_its_bytes(tmp_path):
    write(
        tmp_path,
        {"talk.tex": r"\input{macros}\import{parts/}{outer.tex}", "macros.tex": "", "parts/outer.tex": r"\input{a}"},
    )
    (tmp_path / "parts/a.tex").write_bytes(b"Caf\xe9\r\n\\includegraphics{fig1-method}\r\n")
    copies = Deck(tmp_path / "talk.tex", Request(copy=tmp_path / "new.tex")).copies()
    assert {path.relative_to(tmp_path).as_posix(): text for path, text in copies.items()} == {
        "new.tex": rb"\input{macros}\import{parts/}{outer-new.tex}",
        "parts/outer-new.tex": rb"\input{a-new}",
        "parts/a-new.tex": b"Caf\xe9\r\n\\includegraphics{new-figures/sas/fig1-method.pdf}\r\n",
    }


@pytest.mark.parametrize(
    ("copy", "cause"),
    [("talk.tex", "part of the deck"), ("part.tex", "part of the deck"), ("a/b.tex", "beside the deck")],
)
def test_even_force_does_not_write_over_the_deck(tmp_path, copy, cause):
    deck = write(tmp_path, {"talk.tex": r"\input{part}", "part.tex": frame("fig1-method")})
    with pytest.raises(ValueError, match=cause):
        build.build([], deck, None, Request(copy=tmp_path / copy, force=True))


def test_a_deck_that_took_the_overlays_gets_its_frames_from_then_on(tmp_path):
    copy, _ = ready(tmp_path, frame("fig1-method"), frames=True)
    assert r"\includegraphics<2|handout:0>[width=3cm]{ready-figures/sas/fig1-method-2.pdf}%" in copy
    assert planned(tmp_path, {"talk.tex": copy}) == [f"ready-figures/sas/fig1-method-{n}.pdf" for n in (1, 2, 3, 4)]


def test_a_frame_does_not_hide_a_users_file(tmp_path):
    with pytest.raises(ValueError, match="would hide"):
        advice(tmp_path, {"talk.tex": frame("fig1-method"), "fig1-method-2.png": "mine"}, frames=True)
