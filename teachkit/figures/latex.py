"""Reads a LaTeX document as LaTeX would: its slides, their pictures, and the files in which it looks for each."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from pylatexenc.latex2text import LatexNodes2Text

from teachkit.figures.tex import File, Passage

SUFFIXES = (".pdf", ".png", ".jpg", ".jpeg", ".PDF", ".PNG", ".JPG", ".JPEG", ".eps")  # in pdfLaTeX's order
COMMAND = re.compile(r"\\(begin\s*\{frame\}|[A-Za-z@]+)")
DEFINITION = re.compile(r"((re)?new|provide)(command|environment)|[gex]?def")
CONDITIONAL = r"\\(if(?!f\b|thenelse)[A-Za-z@]*\b(?!\{\\)|else\b|fi\b)"
PACKAGES = {
    "usepackage": "{}.sty",
    "RequirePackage": "{}.sty",
    "documentclass": "{}.cls",
    "usetheme": "beamertheme{}.sty",
}
INPUTS = re.compile(r"input|include|subfile(include)?|(sub)?(import|inputfrom|includefrom)")


@dataclass(eq=False)
class Frame:
    """A slide. Outside any, a picture and the rest of its paragraph count as a frame without a number."""

    passages: list[Passage]  # its own, and those of the files and macros that it uses
    number: int | None = None
    title: str = ""

    def find(self, pattern: str) -> list[Passage]:
        return [found for passage in dict.fromkeys(self.passages) for found in passage.find(pattern)]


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


@dataclass
class Document:
    """Follows included files, local packages, `\\graphicspath`, switches, and macros without arguments."""

    path: Path
    files: dict[Path, File] = field(default_factory=dict)
    inclusions: list[tuple[Passage, File]] = field(default_factory=list)  # each file, and where its name stands
    frames: list[Frame] = field(default_factory=list)
    graphics: list[Graphic] = field(default_factory=list)
    unresolved: list[str] = field(default_factory=list)  # the commands that could not be followed

    def __post_init__(self) -> None:
        self.folder = self.path.parent
        self.imported: list[Path] = []  # the folders of the \import commands that are being read, innermost first
        self.graphics_folders: list[str] = []
        self.suffixes: tuple[str, ...] = SUFFIXES
        self.macros: dict[str, Passage] = {}
        self.switches = {"iftrue": True, "iffalse": False}
        self.inside: list[Passage] = []  # what is being read, so that nothing is entered from within itself
        self.frame: Frame | None = None
        self.frame_count = 0
        self.has_automatic_frames = False  # such as one before each section, which makes our count wrong
        self.enter(self.whole(self.path))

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
        if name == "begin{frame}" or name.startswith("begin "):
            end = next(rest.find(r"\\end\s*\{frame\}"), rest)
            self.read_frame(here._replace(end=end.end), rest._replace(end=end.end), title=group)
            return rest._replace(start=end.end)
        if DEFINITION.fullmatch(name):
            return self.define(name, rest)
        if name in ("newif", "let"):
            return self.name_switch(rest)
        if name in self.switches:
            self.skip_branch(self.switches[name], rest)
        elif (setting := re.fullmatch(r"(.+)(true|false)", name)) and f"if{setting[1]}" in self.switches:
            self.switches[f"if{setting[1]}"] = setting[2] == "true"
        elif name == "endinput":
            return rest._replace(start=rest.end)
        elif name == "maketitle" and not self.frame:
            self.frame_count += 1
        elif INPUTS.fullmatch(name):
            self.read_input(name, rest)
        elif name in self.macros:
            self.enter(self.macros[name])
        elif group:
            return rest.after(group) if self.run_on_group(name, here, group) else rest
        return rest

    def run_on_group(self, name: str, here: Passage, group: Passage) -> bool:
        """Says whether the command has used up its group."""
        command = here._replace(end=group.end + 1)
        if name == "frame" and not self.frame:
            self.read_frame(command, group)
        elif name == "frametitle" and self.frame:
            self.frame.title = plain_text(group)
        elif name.startswith(("AtBeginS", "AtBeginPart", "againframe")):
            self.has_automatic_frames = True
        elif name == "graphicspath":
            self.graphics_folders = re.findall(r"\{([^{}]*)\}", self.expand(group, keep_braces=True))
            if not self.graphics_folders or any(map(is_unresolved, self.graphics_folders)):
                self.unresolved.append(command.words)
        elif name == "DeclareGraphicsExtensions":
            self.suffixes = tuple(re.findall(r"\.\w+", group.code))
        elif name == "includegraphics":
            self.add_graphic(command, group, here)
        elif name in PACKAGES:
            for package in group.find(r"[^\s,]+"):
                self.read_file(package, [self.folder / PACKAGES[name].format(package.code)])
        else:
            return False
        return True

    def read_frame(self, whole: Passage, body: Passage, title: Passage | None = None) -> None:
        self.frame_count += 1
        self.frame = Frame([whole], self.frame_count, plain_text(title) if title else "")
        self.frames.append(self.frame)
        self.enter(body)
        self.frame.passages.remove(body)
        self.frame = None

    def define(self, command: str, rest: Passage) -> Passage:
        name = next(rest.find(r"\\?[A-Za-z@]+\s*\}?|\\."), rest)
        body = rest._replace(start=name.end).argument()
        if body is None:
            return rest._replace(start=name.end)
        if "#" in body.code or command.endswith("environment"):
            self.unresolved += [each.words for each in body.find(r"\\(includegraphics|graphicspath)\b[^}]*\}")]
            self.has_automatic_frames |= "{frame}" in body.code
        else:
            self.macros[name.code.strip("\\} \r\n")] = body
        return rest.after(body)

    def name_switch(self, rest: Passage) -> Passage:
        """Reads \\newif\\ifdraft, or \\let\\ifdraft\\iftrue."""
        found = re.match(r"\s*\\(if[A-Za-z@]+)(?:\s*=?\s*\\if(true|false)\b)?", rest.code)
        if not found:
            return rest
        self.switches[found[1]] = found[2] == "true"
        return rest._replace(start=rest.start + found.end())

    def skip_branch(self, holds: bool, rest: Passage) -> None:
        depth = 0
        middle = None
        for each in rest.find(CONDITIONAL):
            if depth == 0 and each.code == r"\fi":
                middle = middle or each.start
                rest.file.skip(*((middle, each.start) if holds else (rest.start, middle)))
                return
            if depth == 0 and each.code == r"\else":
                middle = each.start
            depth += each.code.startswith(r"\if") - (each.code == r"\fi")

    def add_graphic(self, command: Passage, argument: Passage, here: Passage) -> None:
        reference = self.expand(argument).strip('"')
        if is_unresolved(reference):
            self.unresolved.append(command.words)
            return
        frame = self.frame
        if frame is None:
            end = next(here._replace(start=command.end).find(r"\n\s*\n|\\begin\{frame|\\frame|\\includegraphics"), None)
            frame = Frame([here._replace(end=end.start if end else here.end)])
            self.frames.append(frame)
        listed = [base / folder for base in (self.folder, *self.imported) for folder in self.graphics_folders]
        folders = [self.folder, *self.imported, *(folder for folder in listed if folder.name[:1] != "\\")]
        self.graphics.append(Graphic(Path(reference), folders, self.suffixes, frame, command, argument))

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
