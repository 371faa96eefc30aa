"""Decks as people write them: where each figure goes, and what is left alone."""

import pytest

from teachkit.figures import build, deck


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / "talk.tex"


def planned(folder, files, formats=None, force=False):
    return [path.relative_to(folder).as_posix() for path in deck.places_in(write(folder, files), formats, force)]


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
        build.build([], write(tmp_path, files), formats=formats)
    assert [path.read_text() for path in tmp_path.rglob("fig1-method.*")] == ["mine"]
    assert planned(tmp_path, files, formats, force=True) == [forced]


def test_a_format_that_latex_ignores_may_stand_beside_a_users_figure(tmp_path):
    files = {"talk.tex": r"\includegraphics{fig1-method}", "fig1-method.png": "mine"}
    assert planned(tmp_path, files, ["html"]) == ["fig1-method.html"]
