"""Tokens as words in a figure. They may be a reader's, so they stay text."""

import unicodedata
from collections.abc import Sequence

from teachkit.experiments.sas.example import LABELS
from teachkit.plots import theme

LONGEST = 16  # characters of one token
METHOD_COLOURS = {
    "dense": theme.GREY,
    "SAS": theme.TEAL,
    "distilled": theme.GOLD,
    "Quest": theme.SKY,
    "oracle": theme.BLUE,
}


def in_a_sentence(method: str) -> str:
    return "the oracle" if method == "oracle" else LABELS[method]


def visible(text: str) -> str:
    """The text on one line, with marks for its line breaks and tabs."""
    return text.replace("\r", "").replace("\n", "↵").replace("\t", "→")


def shortened(piece: str) -> str:
    word = visible(piece).strip()
    return word if len(word) <= LONGEST else f"{word[: LONGEST - 1]}…"


def columns(text: str) -> int:
    """The width of a text, where a Latin letter is 1 and a Chinese character is 2."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def token_name(pieces: Sequence[str], index: int) -> str:
    """Words for one token, for plotly. The later tokens of a character that takes several have empty pieces."""
    start = max((place for place in range(index + 1) if pieces[place]), default=0)
    word = shortened(pieces[start])
    if not word:
        return "a space"
    is_split = start != index or "" in pieces[index + 1 : index + 2]
    return f"{'a part of ' if is_split else ''}“{theme.plain(word)}”"
