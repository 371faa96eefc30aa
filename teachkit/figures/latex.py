"""Reads a LaTeX document as LaTeX would: its slides, their pictures, and the files in which it looks for each."""

import re
from dataclasses import dataclass
from pathlib import Path

from pylatexenc.latex2text import LatexNodes2Text

from teachkit.figures.tex import File, Passage

SUFFIXES = (".pdf", ".png", ".jpg", ".jpeg", ".PDF", ".PNG", ".JPG", ".JPEG", ".eps")  # in pdfLaTeX's order
COMMAND = re.compile(r"\\(begin\{frame\}|[A-Za-z@]+)")
DEFINITION = re.compile(r"((re)?new|provide)(command|environment)|[gex]?def")
INPUTS = re.compile(r"input|include|subfile(include)?|(sub)?(import|inputfrom|includefrom)")
PACKAGES = {
    "usepackage": "{}.sty",
    "RequirePackage": "{}.sty",
    "documentclass": "{}.cls",
    "usetheme": "beamertheme{}.sty",
}


@dataclass(eq=False)
class Frame:
    """A slide. Outside any, a picture and the rest of its paragraph count as a frame that is no slide."""

    passages: list[Passage]  # its own, and then those of the files and macros that it uses
    title: str = ""
    is_a_slide: bool = True

    def find(self, pattern: str) -> list[Passage]:
        return list(dict.fromkeys(found for passage in self.passages for found in passage.find(pattern)))


@dataclass(frozen=True)
class Graphic:
    reference: Path  # as the document writes it
    folders: list[Path]  # the document's own, and then those of \import and \graphicspath
    suffixes: tuple[str, ...]
    frame: Frame
    command: Passage  # the whole \includegraphics
    argument: Passage

    def candidates(self) -> list[Path]:
        """The files that LaTeX tries, in order."""
        names = [self.reference] if self.reference.suffix else map(self.reference.with_suffix, self.suffixes)
        return [folder / name for name in names for folder in self.folders]

    def shown(self) -> Path | None:
        """The file that the document shows now."""
        return next((path for path in self.candidates() if path.is_file()), None)

    def home(self) -> Path:
        """That file, or a new one. A new file with a bare name goes to the first folder of `\\graphicspath`."""
        is_bare = self.reference.parent == Path()
        return self.shown() or self.folders[1 if is_bare and len(self.folders) > 1 else 0] / self.reference


class Document:
    """Follows included files, local packages, `\\graphicspath`, and macros without arguments."""

    def __init__(self, path: Path) -> None:
        self.folder = path.parent
        self.files: dict[Path, File] = {}
        self.inclusions: list[tuple[Passage, File]] = []  # each file, and where its name stands
        self.frames: list[Frame] = []
        self.graphics: list[Graphic] = []
        self.unresolved: list[str] = []  # the commands that could not be followed

        self.imported: list[Path] = []  # the folders of the \import commands that are being read, innermost first
        self.graphics_folders: list[str] = []
        self.suffixes: tuple[str, ...] = SUFFIXES
        self.macros: dict[str, Passage] = {}
        self.inside: list[Passage] = []  # what is being read, so that nothing is entered from within itself
        self.frame: Frame | None = None
        self.enter(self.whole(path))

    def whole(self, path: Path) -> Passage:
        file = self.files.setdefault(path.resolve(), File(path))
        return Passage(file, 0, len(file.text))

    def enter(self, passage: Passage) -> None:
        if passage in self.inside:
            return
        if self.frame:
            self.frame.passages.append(passage)
        self.inside.append(passage)
        rest = passage
        while found := COMMAND.search(rest.file.code, rest.start, rest.end):
            rest = self.run(found[1], rest._replace(start=found.start()), rest._replace(start=found.end()))
        self.inside.pop()

    def run(self, name: str, here: Passage, rest: Passage) -> Passage:
        """Carries out the command that `here` starts with. Returns what is left to read."""
        group = rest.argument()
        if name == "begin{frame}":
            end = next(rest.find(r"\\end\s*\{frame\}"), rest).end
            self.read_frame(here._replace(end=end), rest._replace(end=end), plain_text(group) if group else "")
            return rest._replace(start=end)
        if name == "frame" and group and not self.frame:
            self.read_frame(here._replace(end=group.end + 1), group)
            return rest.after(group)
        if DEFINITION.fullmatch(name):
            return self.define(name, rest)
        if INPUTS.fullmatch(name):
            self.read_input(name, rest)
        elif name in self.macros:
            self.enter(self.macros[name])
        elif group:
            self.run_on_group(name, here._replace(end=group.end + 1), group, rest.after(group))
        return rest

    def run_on_group(self, name: str, command: Passage, group: Passage, rest: Passage) -> None:
        if name == "frametitle" and self.frame:
            self.frame.title = plain_text(group)
        elif name == "graphicspath":
            self.graphics_folders = re.findall(r"\{([^{}]*)\}", self.expand(group, keep_braces=True))
            if not self.graphics_folders or any(map(is_unresolved, self.graphics_folders)):
                self.unresolved.append(command.words)
        elif name == "DeclareGraphicsExtensions":
            self.suffixes = tuple(re.findall(r"\.\w+", group.code))
        elif name == "includegraphics":
            self.add_graphic(command, group, rest)
        elif name in PACKAGES:
            for package in group.find(r"[^\s,]+"):
                self.read_file(package, [self.folder / PACKAGES[name].format(package.code)])

    def read_frame(self, whole: Passage, body: Passage, title: str = "") -> None:
        self.frame = Frame([whole], title)
        self.frames.append(self.frame)
        self.enter(body)
        self.frame = None

    def define(self, command: str, rest: Passage) -> Passage:
        name = next(rest.find(r"\\?[A-Za-z@]+\s*\}?|\\."), rest)
        body = rest._replace(start=name.end).argument()
        if body is None:
            return rest._replace(start=name.end)
        if "#" in body.code or command.endswith("environment"):
            self.unresolved += [each.words for each in body.find(r"\\(includegraphics|graphicspath)\b[^}]*\}")]
        else:
            self.macros[name.code.strip("\\} \r\n")] = body
        return rest.after(body)

    def add_graphic(self, command: Passage, argument: Passage, rest: Passage) -> None:
        reference = self.expand(argument).strip('"')
        if is_unresolved(reference):
            self.unresolved.append(command.words)
            return
        if self.frame is None:
            end = next(rest.find(r"\n\s*\n|\\begin\{frame|\\frame|\\includegraphics|\Z")).start
            self.frames.append(Frame([command._replace(end=end)], is_a_slide=False))
        listed = [base / folder for base in (self.folder, *self.imported) for folder in self.graphics_folders]
        folders = [self.folder, *self.imported, *(folder for folder in listed if folder.name[:1] != "\\")]
        self.graphics.append(Graphic(Path(reference), folders, self.suffixes, self.frames[-1], command, argument))

    def read_input(self, command: str, rest: Passage) -> None:
        name = rest.argument() or next(rest.find(r"[^\s{}]+"), rest)  # without braces, it ends at the first space
        outer = self.imported
        base = outer[0] if outer and command.startswith("sub") else self.folder
        if command.endswith(("import", "from")):
            self.imported = [base / self.expand(name), *outer]
            name = rest.after(name).argument() or name
        written = self.expand(name)
        paths = [folder / f"{written}{suffix}" for suffix in (".tex", "") for folder in (*self.imported, self.folder)]
        if command.startswith("subfile"):
            self.imported = [(base / written).parent, *outer]
        if not self.read_file(name, paths):
            self.unresolved.append(f"\\{command}{{{name.words}}}")
        self.imported = outer

    def read_file(self, name: Passage, paths: list[Path]) -> bool:
        whole = next((self.whole(path) for path in paths if path.is_file()), None)
        if whole is None or whole in self.inside:
            return False
        self.inclusions.append((name, whole.file))
        self.enter(whole)
        return True

    def expand(self, passage: Passage, keep_braces: bool = False, inside: tuple[str, ...] = ()) -> str:
        """The text, with each known macro replaced by its body."""

        def body(found: re.Match[str]) -> str:
            if found[1] not in self.macros or found[1] in inside:
                return found[0]
            return self.expand(self.macros[found[1]], keep_braces, (*inside, found[1]))

        text = re.sub(r"\\([A-Za-z@]+)\s*", body, passage.code).strip()
        return text if keep_braces else re.sub(r"[{}]", "", text)


def plain_text(passage: Passage) -> str:
    printable = passage.words.encode(errors="replace").decode()
    return " ".join(LatexNodes2Text().latex_to_text(printable).split())


def is_unresolved(text: str) -> bool:
    """Whether a file's name is missing, or still holds a macro or an argument."""
    return not text or "\\" in text or "#" in text
