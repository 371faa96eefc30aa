"""Decks as people write them: where each figure goes, and what is left alone."""

import pytest

from teachkit.figures import build
from teachkit.figures.catalogue import SLIDES
from teachkit.figures.deck import Deck, Outcome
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
    deck = Deck(write(folder, files), Request(**choices))
    slides = {target.name: SLIDES[target.name] for target in deck.targets.values()}
    outcomes = {name: Outcome(name, each.sources[0], each.our_data(), each.draw()) for name, each in slides.items()}
    return "\n\n".join(deck.report(outcomes)).replace(f"{folder}/", "")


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
    ],
)
def test_the_figure_goes_where_latex_will_look(tmp_path, text):
    files = {"talk.tex": text, "parts/one.tex": r"\includegraphics{img/fig1-method}"}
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
        ("b/fig1-method.jpg", None, "b/fig1-method.pdf"),
    ],
)
def test_a_users_figure_is_neither_replaced_nor_hidden_without_force(tmp_path, own, formats, forced):
    files = {"talk.tex": r"\graphicspath{{a/}{b/}}\includegraphics{fig1-method}", own: "mine"}
    with pytest.raises(ValueError, match="did not write"):
        build.build([], write(tmp_path, files), request=Request(formats=formats or []))
    assert [path.read_text() for path in tmp_path.rglob("fig1-method.*")] == ["mine"]
    assert planned(tmp_path, files, formats, force=True) == [forced]


def test_a_format_that_latex_ignores_may_stand_beside_a_users_figure(tmp_path):
    files = {"talk.tex": r"\includegraphics{fig1-method}", "fig1-method.png": "mine"}
    assert planned(tmp_path, files, ["html"]) == ["fig1-method.html"]


METHOD = r"\includegraphics[width=3cm]{fig1-method}"
CREDIT = "Redrawn after Fig. 1, PDF p. 2. Green arrows denote backward flow."


@pytest.mark.parametrize(
    ("line", "pasted"),
    [
        (r"\src{Original Fig. 1; $k_{\rm top}=3$. Author image.}", rf"\src{{{CREDIT}}}"),
        ("{\\tiny\\color{gray} Original~Fig. 1,\n p. 2.\\par}", rf"{{\tiny\color{{gray}} {CREDIT}\par}}"),
        ("Source: Original Figure 1 % ask first\nMore words", f"Source: {CREDIT} % ask first"),
        (r"\begin{center}Original Fig. 1\end{center}", rf"\begin{{center}}{CREDIT}\end{{center}}"),
    ],
)
def test_a_source_line_is_rewritten_in_its_own_markup(tmp_path, line, pasted):
    files = {
        "talk.tex": r"\maketitle \begin{frame}{Other}Original Fig. 9\end{frame} \input{part}",
        "part.tex": f"\\begin{{frame}}[t]{{The \\emph{{gate}}, 50\\%}}\n{METHOD}\n{line}\n\\end{{frame}}",
    }
    heading, place, latex = advice(tmp_path, files).split("\n")
    assert heading == "Slide 3, “The gate, 50%”"
    assert place.startswith("part.tex:3: replace th")
    assert latex == pasted


def test_a_pasted_line_needs_no_more_change_and_a_missing_one_is_offered(tmp_path):
    assert advice(tmp_path, {"talk.tex": rf"\frame{{\frametitle{{A}}{METHOD}\src{{{CREDIT}}}}}"}) == ""
    offered = advice(tmp_path, {"talk.tex": rf"\frame{{\frametitle{{A}}{METHOD}}}\frame{{All are author assets.}}"})
    assert offered.startswith("Slide 1, “A”\ntalk.tex:1: the figure has no source line")
    assert CREDIT in offered
    assert "Slide 2\ntalk.tex:1: “author assets” is not true" in offered


def test_only_the_slide_that_our_figure_contradicts_is_named_as_unsupported(tmp_path):
    slides = {"Mass": "fig5a-mass", "Recall": "fig5b-recall", "Top-K": "fig7c-breakdown"}
    frames = [rf"\begin{{frame}}{{{title}}}\includegraphics{{{name}}}\end{{frame}}" for title, name in slides.items()]
    *_, differing, unsupported = advice(tmp_path, {"talk.tex": "\n".join(frames)}).split("\n\n")
    assert [title for title in slides if f"“{title}”" in differing] == ["Top-K"]
    assert [title for title in slides if f"“{title}”" in unsupported] == ["Recall"]
    assert "does not support" in unsupported
    assert "Slide 2, “Recall” (talk.tex:2)" in unsupported


def test_a_deck_that_took_the_overlays_gets_its_frames_from_then_on(tmp_path):
    text = advice(tmp_path, {"talk.tex": rf"\frame{{{METHOD}\src{{{CREDIT}}}}}"}, frames=True)
    _, _, pasted = text.split("\n", 2)
    assert r"\includegraphics<2|handout:0>[width=3cm]{fig1-method-2}%" in pasted
    assert planned(tmp_path, {"talk.tex": pasted}) == [f"fig1-method-{frame}.pdf" for frame in (1, 2, 3, 4)]


def test_a_frame_does_not_hide_a_users_file(tmp_path):
    with pytest.raises(ValueError, match="would hide"):
        advice(tmp_path, {"talk.tex": METHOD, "fig1-method-2.png": "mine"}, frames=True)
