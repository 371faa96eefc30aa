"""Reads one file as what it is: plain text, JSON, JSON Lines, CSV, TSV or Parquet. Any of them may be gzipped."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from textwrap import shorten

from teachkit import checks
from teachkit.data import delimited
from teachkit.data.columns import Row

JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
DELIMITERS = {".csv": ",", ".tsv": "\t"}
SUFFIXES = {".txt", ".md", ".parquet", ".gz", *JSON_SUFFIXES, *DELIMITERS}
UNREADABLE = {  # by a file's first bytes. Other binary files are refused because they are not UTF-8.
    b"PK\x03\x04": "a zip archive, or a Word, Excel or EPUB file",
    b"%PDF-": "a PDF",
    b"{\\rtf": "rich text (RTF)",
}
READABLE = "give UTF-8 text, JSON Lines, JSON, CSV, TSV or Parquet, plain or gzipped"
# Bytes of memory, on the way from a file to training. One emoji makes Python spend four bytes on every character.
PER_BYTE = 10
PER_WIDE_BYTE = 7  # more, in a file that is not ASCII
PER_LINE = 150
PER_ROW = 400
PER_CELL = 100
NOT_BLANK = re.compile(r"\S")
OPENS_LIKE_JSON = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')


class Memory:
    """What the data will need, added up over its files. It is refused before that memory is taken."""

    def __init__(self) -> None:
        self.needed = 0

    def reserve(self, more: int, source: str | Path) -> None:
        self.needed += more
        checks.memory(self.needed, "cpu", f"reading the data as far as {source}")

    def reserve_table(self, size: int, rows: int, columns: int, source: str | Path) -> None:
        self.reserve((PER_BYTE + PER_WIDE_BYTE) * size + rows * (PER_ROW + PER_CELL * columns), source)


def read(path: Path, memory: Memory) -> str | list[Row]:
    """The text of a plain file, or the rows of a table."""
    content = read_bytes(path, memory)
    suffixes = [suffix.lower() for suffix in path.suffixes if suffix.lower() not in (".gz", ".txt")]
    suffix = suffixes[-1] if suffixes else ""  # Windows saves "a.jsonl" as "a.jsonl.txt"
    if suffix == ".parquet" or content[:4] == content[-4:] == b"PAR1":
        return parquet_rows(content, path, memory)
    is_wide = not content.isascii() or b"\\u" in content  # JSON spells wide characters in ASCII
    memory.reserve(PER_LINE * content.count(b"\n") + is_wide * PER_WIDE_BYTE * len(content), path)
    text = decode(content, path)
    if suffix in JSON_SUFFIXES or OPENS_LIKE_JSON.match(text):
        memory.reserve(PER_ROW * text.count("{") + PER_CELL * text.count(","), path)
        return json_rows(text, path)
    if suffix in DELIMITERS or (suffix != ".md" and delimited.is_table(text)):
        memory.reserve(PER_ROW * text.count("\n") + PER_CELL * sum(map(text.count, delimited.DELIMITERS)), path)
        return delimited.rows(text, DELIMITERS.get(suffix, "\t"), path)
    return text


def read_bytes(path: Path, memory: Memory) -> bytes:
    memory.reserve(PER_BYTE * path.stat().st_size, path)
    content = path.read_bytes()
    if not content.startswith(b"\x1f\x8b"):
        return content
    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(content)) as file:
            while size := unpacked.write(file.read(2**24)):
                memory.reserve(PER_BYTE * size, path)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is a gzip file that is cut short or damaged ({error})") from None
    return unpacked.getvalue()


def decode(content: bytes, path: Path) -> str:
    """The text without a byte-order mark, and with every kind of line ending as a newline."""
    for signature, kind in UNREADABLE.items():
        if content.startswith(signature):
            raise ValueError(f"{path} is {kind}: {READABLE}")
    if content[257:262] == b"ustar":
        raise ValueError(f"{path} is a tar archive: unpack it, and give its folder")
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text ({error.reason} at byte {error.start}): {READABLE}") from None
    if "\0" in text:
        raise ValueError(f"{path} holds NUL bytes, so it is binary or UTF-16: {READABLE}")
    if not text.strip():
        raise ValueError(f"{path} is empty")
    return text


def json_rows(text: str, path: Path) -> list[Row]:
    """The items of a JSON array, or the values of JSON Lines."""
    try:
        rows = list(json_values(text))
    except json.JSONDecodeError as error:
        raise ValueError(
            f"{path}, line {error.lineno} is not JSON ({error.msg}): give one object on each line, or one array"
        ) from None
    if len(rows) == 1 and isinstance(rows[0].value, list):
        return [Row(f"item {number}", value) for number, value in enumerate(rows[0].value, 1)]
    return rows


def json_values(text: str) -> Iterator[Row]:
    decoder = json.JSONDecoder()
    line = 1
    start = end = 0
    while following := NOT_BLANK.search(text, end):
        line += text.count("\n", start, following.start())
        start = following.start()
        value, end = decoder.raw_decode(text, start)
        yield Row(f"line {line}", value)


def parquet_rows(content: bytes, path: Path, memory: Memory) -> list[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        values = []
        for batch in file.iter_batches(1024):  # a file does not say how large its repeated values become
            memory.reserve_table(batch.nbytes, batch.num_rows, batch.num_columns, path)
            values += batch.to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"{path} is cut short or is not a Parquet file ({shorten(str(error), 100)})") from None
    return [Row(f"row {number}", value) for number, value in enumerate(values, 1)]
