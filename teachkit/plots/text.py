"""Measures and wraps plotly's text, without a browser."""

import re
from functools import lru_cache
from html import unescape
from unicodedata import east_asian_width

LINE_SPACING = 1.3  # plotly's

# The widths of Helvetica's characters, which Arial and Liberation Sans share, in thousandths of the font's size
REGULAR = {
    191: "'", 222: "ijl‘’", 278: " !,./:;I[\\]ft|·\xa0", 333: "()-r{}`“”\"", 389: "*", 500: "Jcksvxyz^", 584: "+<=>~×−",
    611: "FTZ", 667: "&ABEKPSVXY", 722: "CDHNRUw", 778: "GOQ", 833: "Mm", 889: "%", 944: "W", 1000: "@—…→←■",
}  # fmt: skip
BOLD = {
    278: " ',./I\\ijl|·‘’\xa0", 333: "!()-:;[]ft`", 389: "*r{}", 500: 'z"“”', 584: "+<=>^~×−", 611: "?FLTZbdghnopqu",
    667: "EPSVXY", 722: "&ABCDHKNRU", 778: "GOQw", 833: "M", 889: "%m", 944: "W", 1000: "@—…→←■",
}  # fmt: skip
USUAL_WIDTH = 556  # of the digits, and of most small letters


@lru_cache(4096)
def character_width(character: str, bold: bool) -> int:
    usual = 1000 if east_asian_width(character) in "WF" else USUAL_WIDTH
    return next((width for width, characters in (BOLD if bold else REGULAR).items() if character in characters), usual)


@lru_cache(16384)
def width_of(text: str, size: float, bold: bool = False) -> float:
    """The width of the longest line, in pixels. Text that has a bold part is measured as bold."""
    bold = bold or "<b>" in text
    lines = [unescape(re.sub(r"<[^>]*>", "", line)) for line in text.split("<br>")]
    return size * max(sum(character_width(character, bold) for character in line) for line in lines) / 1000


def height_of(text: str, size: float) -> float:
    return LINE_SPACING * size * (1 + text.count("<br>")) if text else 0


def wrap(text: str, width: float, size: float, bold: bool = False) -> str:
    """Breaks the text between words, into lines of at most `width` pixels."""
    lines = []
    for paragraph in text.split("<br>"):
        line, *words = re.split(r" (?![^<]*>)", paragraph)  # at the spaces that are outside tags
        for word in words:
            if width_of(f"{line} {word}", size, bold) > width:
                lines.append(line)
                line = word
            else:
                line = f"{line} {word}"
        lines.append(line)
    return "<br>".join(lines)
