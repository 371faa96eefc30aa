"""Finds the documents in a table: which column holds them, and whether each is a text or a chat."""

import json
import re
import unicodedata
from typing import Any, NamedTuple

Chat = list[dict[str, Any]]  # messages, each with a "role" and a "content"
Document = str | Chat
USUAL_COLUMNS = ("messages", "text")  # a row that has both is read as a chat
LOOKS_LIKE_A_NAME = re.compile(r"[\w-]+( [\w-]+)?")  # a longer heading is probably the first row of the data
LETTER = re.compile(r"[^\W\d_]")
OPENS_LIKE_A_CHAT = re.compile(r"""\s*(\{\s*.messages.\s*:\s*)?\[\s*\{\s*["'](role|content|from)["']\s*:""")


class Row(NamedTuple):
    place: str  # for messages, such as "line 3"
    value: Any  # usually a dict, from a column's name to its cell


def choose(rows: list[Row], column: str | None, source: str) -> list[str]:
    """The column that was asked for, or else the usual ones, or else the only one that holds words."""
    tables = [row.value for row in rows if isinstance(row.value, dict)]
    names = list(dict.fromkeys(name for cells in tables for name in cells))
    if column is not None and column in names:
        return [column]
    with_words = [name for name in names if any(holds_words(cells.get(name)) for cells in tables)]
    wanted = USUAL_COLUMNS if column is None else [column.strip().lower()]
    matches = [name for each in wanted for name in names if name.strip().lower() == each]
    if column is None and with_words:  # "messages" may be a count of them
        matches = [name for name in matches if name in with_words or name.strip().lower() == "text"]
    if matches:
        return matches
    listing = ", ".join(f"{name!r:.40}" for name in names[:20]) or "none"
    if column is not None:
        raise ValueError(f"column must be one of the columns of {source} ({listing}), got {column!r}")
    if not tables:  # each row is a document itself
        return []
    if len(with_words) == 1 and LOOKS_LIKE_A_NAME.fullmatch(with_words[0]):
        return with_words
    raise ValueError(
        f"{source} has no column of words named 'text' or 'messages': choose one of {listing} with --column. "
        "If those are not its columns, put their names in its first row. If it is prose, name it .md"
    )


def holds_words(cell: Any) -> bool:
    return isinstance(cell, list | dict) or (isinstance(cell, str) and LETTER.search(cell) is not None)


def document(row: Row, columns: list[str], source: str) -> Document:
    """The row's text or chat. An empty cell is an empty text."""
    where = f"{source}, {row.place}"
    cells = [row.value[name] for name in columns if name in row.value] if isinstance(row.value, dict) else [row.value]
    cells = [unpacked(cell, where) for cell in cells]
    for cell in cells:
        if isinstance(cell, list) and cell and all(map(is_message, cell)):
            return [{field: composed(value, where) for field, value in message.items()} for message in cell]
    for cell in reversed(cells):
        if isinstance(cell, str):
            return composed(cell, where)
    if cells and all(cell is None for cell in cells):
        return ""
    under = f" under {' or '.join(map(repr, columns))}" if columns else ""
    raise ValueError(
        f'{where} must have a string{under}, or a list of messages that each have a "role" and a "content"'
    )


def unpacked(cell: Any, where: str) -> Any:
    """A table that has only strings, such as CSV, holds a chat as JSON."""
    if not isinstance(cell, str) or not OPENS_LIKE_A_CHAT.match(cell):
        return cell
    try:
        chat = json.loads(cell, strict=False)
    except json.JSONDecodeError as error:
        raise ValueError(f"{where} holds a chat that is not JSON ({error.msg}): write it with json.dumps") from None
    return chat["messages"] if isinstance(chat, dict) else chat


def is_message(message: Any) -> bool:
    """A call to a tool may come without content."""
    if not isinstance(message, dict) or not isinstance(message.get("role"), str):
        return False
    return isinstance(message.get("content"), str | list) or bool(message.get("tool_calls"))


def composed(value: Any, where: str) -> Any:
    """Text with one spelling of each accent. JSON can also spell half of an emoji, which no tokenizer takes."""
    if not isinstance(value, str):
        return value
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise ValueError(f"{where} holds half of a character, {value[error.start]!a}: remove it") from None
    return unicodedata.normalize("NFC", value)
