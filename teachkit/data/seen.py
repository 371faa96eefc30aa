"""Recognises the text that a run was trained on, by a checksum of each sentence."""

import re
import zlib

from teachkit.data.columns import Document

STRETCH = 1000  # characters. A test text is kept or left out a stretch at a time,
SEEN_SHARE = 0.25  # and is left out if a run was trained on more than this share of the stretch's sentences
SENTENCE_END = re.compile(r"\n|\.\s|\.$|。|(?<=\w{10}) ")  # a long word ends one too, for text without punctuation


def sentences(document: Document) -> dict[int, int]:
    """Each sentence's length, by its checksum. Many chats share their system message, so that does not count."""
    if not isinstance(document, str):
        document = "\n".join(str(turn.get("content")) for turn in document if turn["role"] != "system")
    pieces = (piece.strip().encode() for piece in SENTENCE_END.split(document))
    return {zlib.crc32(piece): len(piece) for piece in pieces}


def is_new(document: Document, trained_on: set[int]) -> bool:
    lengths = sentences(document)
    seen = sum(length for checksum, length in lengths.items() if checksum in trained_on)
    return seen <= SEEN_SHARE * sum(lengths.values())


def new_text(text: str, trained_on: set[int]) -> str:
    """The text without the stretches that were trained on."""
    stretches = re.findall(rf"(?s).{{1,{STRETCH}}}[^\n.]*", text)
    return "".join(stretch for stretch in stretches if is_new(stretch, trained_on))
