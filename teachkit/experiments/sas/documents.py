"""Reads text and chats from a file, a folder of splits or a Hub data set."""

import json
import unicodedata
from pathlib import Path
from typing import Any

from teachkit.data import load_dataset, ninety_five_five, read_text, shuffled, split_files

Document = str | list[dict[str, Any]]  # text, or chat messages
JSON_LINES = (".jsonl", ".json", ".ndjson")


def load(data: str | Path) -> dict[str, list[Document]]:
    """A folder has a file for each split. Anything else is split 90/5/5: by document, or by position if it has one."""
    path = Path(data)
    if path.is_dir():
        return {split: from_file(file) for split, file in split_files(path).items()}
    documents = from_file(path) if path.exists() else from_hub(str(data))
    if len(documents) < 3 and all(isinstance(each, str) for each in documents):
        return {split: [part] for split, part in ninety_five_five("\n\n".join(map(str, documents))).items()}
    return ninety_five_five([documents[index] for index in shuffled(len(documents), 0, 0)])


def from_hub(data: str) -> list[Document]:
    if data.lower().endswith((".txt", ".md", *JSON_LINES)) or data.count("/") != 1 or data[0] in "./~":
        raise ValueError(f"data must be a file, a folder or a Hub data set (owner/name), and {data} does not exist")
    name, _, subset = data.partition(":")
    rows = load_dataset(name, name=subset or None, split="train")
    return [document(row, f"{data}, row {number}") for number, row in enumerate(rows, 1)]


def from_file(path: Path) -> list[Document]:
    text = read_text(path)
    if path.suffix.lower() not in JSON_LINES:
        return [composed(text.strip("\n"), str(path))]
    documents = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                row = json.loads(line)
            except ValueError as error:
                raise ValueError(f"{path}, line {number} is not JSON ({error}): give one object on each line") from None
            documents.append(document(row, f"{path}, line {number}"))
    return documents


def document(row: Any, where: str) -> Document:
    text, messages = (row.get("text"), row.get("messages")) if isinstance(row, dict) else (None, None)
    if isinstance(messages, list) and messages and all(map(is_message, messages)):
        return [{field: composed(value, where) for field, value in each.items()} for each in messages]
    if isinstance(text, str):
        return composed(text, where)
    raise ValueError(f'{where} must have a string "text", or "messages" that each have a "role" and a "content"')


def is_message(each: Any) -> bool:
    """A call to a tool may come without content."""
    if not isinstance(each, dict) or not isinstance(each.get("role"), str):
        return False
    return isinstance(each.get("content"), str | list) or bool(each.get("tool_calls"))


def composed(value: Any, where: str) -> Any:
    """Text with one spelling of each accent. JSON can also spell half of an emoji, which no tokenizer takes."""
    if not isinstance(value, str):
        return value
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise ValueError(f"{where} holds half of a character, {value[error.start]!a}: remove it") from None
    return unicodedata.normalize("NFC", value)
