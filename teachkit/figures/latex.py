"""Finds the pictures that a LaTeX document includes, and the files in which LaTeX would look for each."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pylatexenc import latexwalker
from pylatexenc.latexwalker import LatexCharsNode, LatexCommentNode, LatexGroupNode, LatexMacroNode, LatexNode

SUFFIXES = (".pdf", ".png", ".jpg", ".jpeg", ".eps")  # in the order that pdfLaTeX tries them
DEFINITIONS = ("newcommand", "renewcommand", "providecommand", "def", "gdef", "edef")
# The parser knows no commands but the verbatim ones, since it would take Beamer's <2> for an argument.
VERBATIM = latexwalker.get_default_latex_context_db().filter_context(keep_categories=["verbatim"])


@dataclass(frozen=True)
class Picture:
    reference: Path  # as the document writes it
    folders: list[Path]  # the document's own, and then those of \graphicspath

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
        self.read(parse(path), inside=(path,))

    def read(self, nodes: list[LatexNode], inside: tuple[Path | str, ...]) -> None:
        """`inside` holds the files and macros that are being read, so that none is entered from within itself."""
        rest = iter(nodes)
        for node in rest:
            if not isinstance(node, LatexMacroNode):
                self.read(getattr(node, "nodelist", []), inside)
            elif node.macroname in DEFINITIONS:
                self.define(rest, inside)
            elif node.macroname == "graphicspath":
                self.set_graphics_folders(argument(rest))
            elif node.macroname == "includegraphics":
                self.add_picture(argument(rest))
            elif node.macroname in ("input", "include"):
                self.read_file(node.macroname, next(rest, None), inside)
            elif node.macroname in self.macros and node.macroname not in inside:
                self.read(self.macros[node.macroname], (*inside, node.macroname))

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

    def add_picture(self, nodes: list[LatexNode]) -> None:
        reference = self.expand(nodes).strip().strip('"')
        if is_unresolved(reference):
            self.unresolved.append(f"\\includegraphics{{{source(nodes)}}}")
        else:
            self.pictures.append(Picture(Path(reference), [self.folder, *self.graphics_folders]))

    def read_file(self, command: str, node: LatexNode | None, inside: tuple[Path | str, ...]) -> None:
        if isinstance(node, LatexGroupNode):
            name = self.expand(node.nodelist).strip()
        else:  # without braces, the name ends at the first space
            name = "".join(source([node] if node else []).split()[:1])
        path = next((path for path in (self.folder / f"{name}.tex", self.folder / name) if path.is_file()), None)
        if path is None or path in inside:
            self.unresolved.append(f"\\{command}{{{name}}}")
        else:
            self.read(parse(path), (*inside, path))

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


def parse(path: Path) -> list[LatexNode]:
    text = path.read_text(encoding="utf-8", errors="replace")  # commands are ASCII in any encoding that LaTeX reads
    nodes, _, _ = latexwalker.LatexWalker(text, latex_context=VERBATIM, tolerant_parsing=True).get_latex_nodes()
    return nodes


def argument(rest: Iterator[LatexNode]) -> list[LatexNode]:
    """The contents of the next {group} that is not inside [options]."""
    open_brackets = 0
    for node in rest:
        if isinstance(node, LatexCharsNode):
            open_brackets += node.chars.count("[") - node.chars.count("]")
        elif isinstance(node, LatexGroupNode) and open_brackets == 0:
            return node.nodelist
    return []


def source(nodes: list[LatexNode]) -> str:
    return "".join(node.latex_verbatim() for node in nodes)


def is_unresolved(text: str) -> bool:
    """Whether a file's name is missing, or still holds a macro or an argument."""
    return not text or "\\" in text or "#" in text
