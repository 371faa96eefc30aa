"""Stretches of LaTeX files, and edits to them that leave every other byte as it was."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

UNREAD = re.compile(
    r"\\begin\{(verbatim\*?|comment|lstlisting|minted)\}.*?\\end\{\1\}|\\verb\*?([^a-zA-Z]).*?\2"
    r"|\\iffalse\b(?:(?!\\if|\\else).)*?\\fi\b"  # of a switch that has more to it, both branches are read
    r"|\\[\\%{}]|%[^\r\n]*|\\endinput\b.*|(?<=\\end\{document\}).*",
    re.DOTALL,
)
OPTION = re.compile(r"\s+|\*|<[^<>]*>|#\d")
CLOSING = {"{": "}", "[": "]"}


class File:
    """`code` is the text with spaces in place of what LaTeX does not run, such as comments."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.text = path.read_bytes().decode(errors="surrogateescape")  # commands are ASCII in any of its encodings
        self.code = UNREAD.sub(lambda found: " " * len(found[0]), self.text)

    def edited(self, edits: Iterable["Edit"]) -> bytes:
        newline = "\r\n" if "\r\n" in self.text else "\n"
        text = ""
        at = 0
        for start, end, words in sorted({(each.start, each.end, words) for each, words in edits if each.file is self}):
            text += self.text[at:start] + words.replace("\n", newline)
            at = max(at, end)
        return (text + self.text[at:]).encode(errors="surrogateescape")


class Passage(NamedTuple):
    file: File
    start: int
    end: int

    @property
    def code(self) -> str:
        return self.file.code[self.start : self.end]

    @property
    def words(self) -> str:
        return self.file.text[self.start : self.end]

    @property
    def place(self) -> str:
        line = self.file.text.count("\n", 0, self.start) + 1
        return f"{self.file.path}:{line}"

    @property
    def line_start(self) -> "Passage":
        """The empty passage at the start of its first line."""
        start = self.file.text.rfind("\n", 0, self.start) + 1
        return Passage(self.file, start, start)

    def find(self, pattern: str) -> Iterator["Passage"]:
        """A space in the pattern stands for any spaces or line break."""
        for found in re.compile(pattern.replace(" ", r"[\s~]+"), re.DOTALL).finditer(self.file.code, *self[1:]):
            yield Passage(self.file, *found.span())

    def argument(self) -> "Passage | None":
        """What is inside the {group} that this passage starts with, after any <overlay> and [options]."""
        at = self.start
        while at < self.end:
            if option := OPTION.match(self.file.code, at):
                at = option.end()
            elif self.file.code[at] == "[":
                at = self.closing(at) + 1
            else:
                return Passage(self.file, at + 1, self.closing(at)) if self.file.code[at] == "{" else None
        return None

    def closing(self, opening: int) -> int:
        code = self.file.code
        depth = 0
        for at in range(opening + 1, self.end):
            if depth == 0 and code[at] == CLOSING[code[opening]]:
                return at
            depth += (code[at] == "{") - (code[at] == "}")
        return self.end

    def after(self, group: "Passage") -> "Passage":
        """The rest of this passage, from the group's closing brace."""
        return self._replace(start=group.end + 1)


Edit = tuple[Passage, str]  # and the words that take its place
