"""The words on a slide that say where its figure comes from."""

import re
from collections.abc import Mapping
from pathlib import Path

from pylatexenc.latexencode import unicode_to_latex

from teachkit.figures.figure import Figure
from teachkit.figures.latex import Frame
from teachkit.figures.tex import Edit, Passage

MEASURED = "Measured with teachkit"
OPENING = (  # of a credit: what stands before "Fig. 1", as a presenter or teachkit wrote it
    rf"(({MEASURED} \([^\n]*?\)|(Numbers from|The paper's idea,) [^\n]*?), in place of"
    r"|Original|Redrawn (from|after)( the numbers of)?|Schematic after|Numbers from)"
    r" (the )?(?=Fig|Table|attention map|image|plot|diagram)"
)
AUTHORS_FILE = r"[\t\x20]*\bAuthor (vector )?(asset|image)\b\.?"
AUTHORS_FILES = r"(?<=are)(?: original)? author (assets|images)\b"
UNTRUE = r"No independent [^.\n]*(training|reproduction)[^.\n]*|\boriginal Fig"
WRAPPER = re.compile(r"\\(?!textbf|textit|emph|caption)[A-Za-z]+\{$")  # such as \papersource{


def opening(figure: Figure, source: str) -> str:
    if source == "schematic":
        return "The paper's idea, drawn with no data, in place of" if figure.slide.data else "Schematic after"
    if source == "paper":
        return f"Numbers from {figure.slide.numbers}, in place of" if figure.slide.numbers else "Numbers from"
    if source == "ours":
        how = figure.method.partition(";")[0].removesuffix(".")  # the presenter's own words give the rest
        return f"{MEASURED} ({how}), in place of"
    return ""


def corrections(frame: Frame, sources: Mapping[Figure, str], has_others: bool) -> tuple[list[Edit], bool]:
    """The edits that make a slide's credits true and keep the rest of their words, and whether they give the source.

    With a credit for each figure, they are taken in order. One credit for several sources leaves it to the stamps.
    """
    if not sources:
        return [(each, " drawn with teachkit") for each in frame.find(AUTHORS_FILES) if not has_others], False
    found = frame.find(OPENING)
    openings = [opening(figure, source) for figure, source in sources.items()]
    if len(found) != len(openings):
        openings = [openings[0] if len(set(openings)) == 1 else ""] * len(found)
    edits = [(each, "") for each in frame.find(AUTHORS_FILE)]
    for passage, words in zip(found, openings, strict=True):
        article = "the " if passage.file.text[passage.end].islower() else ""
        edits.append((passage, f"{as_latex(words or 'Redrawn after')} {article}"))
    says_the_source = bool(found and all(openings)) or bool(frame.find(f"{MEASURED}:"))
    return [(passage, words) for passage, words in edits if passage.words != words], says_the_source


def warnings(frame: Frame, sources: Mapping[Figure, str], has_others: bool) -> list[tuple[Passage, str]]:
    """The words that only the presenter can mend, and what to say of each."""
    patterns = {UNTRUE: "is no longer true"}
    if has_others:
        patterns[r"\bauthor (assets|images)\b"] = "is not true of teachkit's figures"
    for figure, source in sources.items():
        patterns |= dict.fromkeys(figure.slide.their_words, "is true only of the authors' figure")
        if source == "ours" and (settings := figure.settings):
            changed = ", ".join(f"{name}={value}" for name, value in settings.items())
            patterns[r"(?<=\$)[^$]*=\d+(?=\$)"] = f"may not hold for a figure with {changed}"
    found = [(passage, reason) for pattern, reason in patterns.items() for passage in frame.find(pattern)]
    return [(passage, f'check "{" ".join(passage.words.split())}", which {reason}.') for passage, reason in found]


def our_slide(after: Frame, references: Mapping[Figure, Path]) -> str:
    """A frame with our measurements side by side. Its credit has the markup of the one on the frame before."""
    how = " ".join(dict.fromkeys(figure.method for figure in references))
    credit = as_latex(f"{MEASURED}: {how}")
    wrappers = [WRAPPER.search(each.file.code, each.line_start.start, each.start) for each in after.find(OPENING)]
    size = rf"width={0.99 / len(references):.2f}\linewidth,height=0.72\textheight,keepaspectratio"
    lines = [
        "",
        "",
        rf"\begin{{frame}}{{{as_latex(next(iter(references)).finding)}}}",
        r"\centering",
        *(rf"\includegraphics[{size}]{{{reference.as_posix()}}}" for reference in references.values()),
        r"\par\raggedright",
        f"{wrappers[0][0]}{credit}}}" if wrappers and wrappers[0] else rf"{{\scriptsize {credit}\par}}",
        r"\end{frame}",
        "",
    ]
    return "\n".join(lines)


def as_latex(text: str) -> str:
    return unicode_to_latex(text, unknown_char_policy="replace", unknown_char_warning=False)
