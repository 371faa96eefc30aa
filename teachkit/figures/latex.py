"""Finds the pictures that a LaTeX document includes, and the files in which LaTeX would look for each.

It also finds the slide that shows each picture, and the words on that slide that say where the picture comes from.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pylatexenc import latexwalker
from pylatexenc.latex2text import LatexNodes2Text
from pylatexenc.latexwalker import LatexCharsNode, LatexCommentNode, LatexGroupNode, LatexMacroNode, LatexNode

SUFFIXES = (".pdf", ".png", ".jpg", ".jpeg", ".eps")  # in the order that pdfLaTeX tries them
DEFINITIONS = ("newcommand", "renewcommand", "providecommand", "def", "gdef", "edef")
# The parser knows no commands but the verbatim ones, since it would take Beamer's <2> for an argument.
VERBATIM = latexwalker.get_default_latex_context_db().filter_context(keep_categories=["verbatim"])
SOURCE_LINE = re.compile(
    r"Original[\s~]+(Fig|Table|attention map|image|plot|diagram)|Redrawn (from|after)|Measured with teachkit"
)
AUTHORS_OWN = re.compile(r"\b[Aa]uthor (vector )?(assets?|images?)\b")


class Passage(NamedTuple):
    """A stretch of one file."""

    path: Path
    text: str  # the whole file
    start: int
    end: int

    @property
    def place(self) -> str:
        line = self.text.count("\n", 0, self.start) + 1
        return f"{self.path}:{line}"

    @property
    def words(self) -> str:
        return self.text[self.start : self.end]

    def lines_with(self, words: str) -> str:
        """The whole lines that hold the passage, with these words in its place."""
        before = self.text[: self.start].rpartition("\n")[2]
        after = self.text[self.end :].partition("\n")[0]
        return f"{before}{words}{after}".strip()


@dataclass(eq=False)
class Frame:
    """A slide. Outside any, a picture and the text up to the next one count as a frame without a number."""

    number: int | None = None
    title: str = ""
    source_lines: list[Passage] = field(default_factory=list)
    attributions: list[Passage] = field(default_factory=list)  # which call some figure the authors' own


@dataclass(frozen=True)
class Picture:
    reference: Path  # as the document writes it
    folders: list[Path]  # the document's own, and then those of \graphicspath
    frame: Frame
    command: Passage  # the whole \includegraphics

    @property
    def options(self) -> str:
        """Such as [width=3cm]."""
        found = re.search(r"\[.*\]", self.command.words, re.DOTALL)
        return found[0] if found else ""

    def candidates(self) -> list[Path]:
        """The files that LaTeX tries, in order."""
        names = [self.reference] if self.reference.suffix else [self.reference.with_suffix(each) for each in SUFFIXES]
        return [folder / name for name in names for folder in self.folders]

    def shown(self) -> Path | None:
        """The file that the document shows now."""
        return next((path for path in self.candidates() if path.is_file()), None)


class Document:
    """Follows `\\input`, `\\include`, `\\graphicspath` and macros without arguments."""

    def __init__(self, path: Path) -> None:
        self.folder = path.parent
        self.graphics_folders: list[Path] = []
        self.macros: dict[str, list[LatexNode]] = {}
        self.pictures: list[Picture] = []
        self.unresolved: list[str] = []  # the commands that could not be followed
        self.frames = [Frame()]  # the last is the one being read
        self.frame_count = 0
        self.has_automatic_frames = False  # such as one before each section, which makes our count wrong
        self.files: dict[str, Path] = {}  # by their text, which is all that a node knows of its file
        self.read(self.parse(path), inside=(path,))

    def parse(self, path: Path) -> list[LatexNode]:
        text = path.read_text(encoding="utf-8-sig", errors="replace")  # commands are ASCII in any of LaTeX's encodings
        self.files[text] = path
        nodes, _, _ = latexwalker.LatexWalker(text, latex_context=VERBATIM, tolerant_parsing=True).get_latex_nodes()
        return nodes

    def passage(self, node: LatexNode, start: int, end: int) -> Passage:
        text = node.parsing_state.s
        return Passage(self.files[text], text, start, end)

    def read(self, nodes: list[LatexNode], inside: tuple[Path | str, ...]) -> None:
        """`inside` holds the files and macros that are being read, so that none is entered from within itself."""
        rest = iter(nodes)
        for node in rest:
            if isinstance(node, LatexCharsNode):
                self.find_sources(node, nodes)
            elif getattr(node, "environmentname", "") == "frame":
                self.read_frame(node.nodelist, inside)
            elif not isinstance(node, LatexMacroNode):
                self.read(getattr(node, "nodelist", []), inside)
            elif node.macroname == "frame" and self.frames[-1].number is None:
                self.read_frame(argument(rest), inside)
            elif node.macroname == "frametitle":
                self.frames[-1].title = self.plain_text(argument(rest))
            elif node.macroname == "maketitle" and self.frames[-1].number is None:
                self.frame_count += 1
            elif node.macroname.startswith(("AtBeginS", "AtBeginPart", "againframe")):
                self.has_automatic_frames = True
            elif node.macroname in DEFINITIONS:
                self.define(rest, inside)
            elif node.macroname == "graphicspath":
                self.set_graphics_folders(argument(rest))
            elif node.macroname == "includegraphics":
                self.add_picture(node, next_group(rest))
            elif node.macroname in ("input", "include"):
                self.read_file(node.macroname, next(rest, None), inside)
            elif node.macroname in self.macros and node.macroname not in inside:
                self.read(self.macros[node.macroname], (*inside, node.macroname))

    def read_frame(self, nodes: list[LatexNode], inside: tuple[Path | str, ...]) -> None:
        self.frame_count += 1
        title = next_group(iter(nodes))
        before_title = source(nodes[: nodes.index(title)]) if title else ""
        has_title = title is not None and re.fullmatch(r"(\s|<.*>|\[.*\])*", before_title, re.DOTALL)
        self.frames.append(Frame(self.frame_count, self.plain_text(title.nodelist) if title and has_title else ""))
        self.read(nodes, inside)
        self.frames.append(Frame())

    def plain_text(self, nodes: list[LatexNode]) -> str:
        return " ".join(LatexNodes2Text().latex_to_text(source(nodes)).split())

    def find_sources(self, node: LatexCharsNode, siblings: list[LatexNode]) -> None:
        """A source line that opens a group runs to the group's end. Any other ends with its line."""
        text = node.parsing_state.s
        if found := SOURCE_LINE.search(node.chars):
            start = node.pos + found.start()
            end = siblings[-1].pos + siblings[-1].len
            opens_a_group = re.fullmatch(r"\{(\s|\\\w+(\{\w*\})?)*", text[siblings[0].pos - 1 : start])
            words = text[start:end] if opens_a_group else re.split(r"\n|(?<!\\)%", text[start:end])[0]
            words = re.sub(r"(\s|\\par|\\\\)+$", "", words)
            self.frames[-1].source_lines.append(self.passage(node, start, start + len(words)))
        if found := AUTHORS_OWN.search(node.chars):
            self.frames[-1].attributions.append(self.passage(node, node.pos + found.start(), node.pos + found.end()))

    def define(self, rest: Iterator[LatexNode], inside: tuple[Path | str, ...]) -> None:
        name = next((source(getattr(node, "nodelist", [node])) for node in rest if "\\" in node.latex_verbatim()), "")
        body = argument(rest)
        if "#" in source(body):
            self.read(body, inside)  # what depends on its arguments is reported as unresolved
        else:
            self.macros[name.strip().removeprefix("\\")] = body

    def set_graphics_folders(self, nodes: list[LatexNode]) -> None:
        folders = [self.expand(node.nodelist) for node in nodes if isinstance(node, LatexGroupNode)]
        if not folders or any(map(is_unresolved, folders)):
            self.unresolved.append(f"\\graphicspath{{{source(nodes)}}}")
        self.graphics_folders = [self.folder / folder for folder in folders if not is_unresolved(folder)]

    def add_picture(self, command: LatexNode, group: LatexGroupNode | None) -> None:
        nodes = group.nodelist if group else []
        reference = self.expand(nodes).strip().strip('"')
        if group is None or is_unresolved(reference):
            self.unresolved.append(f"\\includegraphics{{{source(nodes)}}}")
            return
        if self.frames[-1].number is None:
            self.frames.append(Frame())
        whole = self.passage(command, command.pos, group.pos + group.len)
        self.pictures.append(Picture(Path(reference), [self.folder, *self.graphics_folders], self.frames[-1], whole))

    def read_file(self, command: str, node: LatexNode | None, inside: tuple[Path | str, ...]) -> None:
        if isinstance(node, LatexGroupNode):
            name = self.expand(node.nodelist).strip()
        else:  # without braces, the name ends at the first space
            name = "".join(source([node] if node else []).split()[:1])
        path = next((path for path in (self.folder / f"{name}.tex", self.folder / name) if path.is_file()), None)
        if path is None or path in inside:
            self.unresolved.append(f"\\{command}{{{name}}}")
        else:
            self.read(self.parse(path), (*inside, path))

    def expand(self, nodes: list[LatexNode], inside: tuple[str, ...] = ()) -> str:
        """The text, with each known macro replaced by its body."""
        text = ""
        for node in nodes:
            if isinstance(node, LatexGroupNode):
                text += self.expand(node.nodelist, inside)
            elif isinstance(node, LatexMacroNode) and node.macroname in self.macros and node.macroname not in inside:
                text += self.expand(self.macros[node.macroname], (*inside, node.macroname))
            elif not isinstance(node, LatexCommentNode):
                text += node.latex_verbatim()
        return text


def argument(rest: Iterator[LatexNode]) -> list[LatexNode]:
    group = next_group(rest)
    return group.nodelist if group else []


def next_group(rest: Iterator[LatexNode]) -> LatexGroupNode | None:
    """The next {group} that is not inside [options]."""
    open_brackets = 0
    for node in rest:
        if isinstance(node, LatexCharsNode):
            open_brackets += node.chars.count("[") - node.chars.count("]")
        elif isinstance(node, LatexGroupNode) and open_brackets == 0:
            return node
    return None


def source(nodes: list[LatexNode]) -> str:
    return "".join(node.latex_verbatim() for node in nodes)


def is_unresolved(text: str) -> bool:
    """Whether a file's name is missing, or still holds a macro or an argument."""
    return not text or "\\" in text or "#" in text
