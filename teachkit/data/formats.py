"""Reads one file as what it is: plain text, JSON, JSON Lines, CSV, TSV or Parquet. Any of them may be gzipped."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from textwrap import shorten
from typing import Any, NamedTuple

from teachkit import checks

JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
DELIMITERS = {".csv": ",", ".tsv": "\t"}
SUFFIXES = {".txt", ".md", ".parquet", ".gz", *JSON_SUFFIXES, *DELIMITERS}
UNREADABLE = {  # by a file's first bytes
    b"PK\x03\x04": "a zip archive, or a Word, Excel or EPUB file",
    b"\xd0\xcf\x11\xe0": "a Word or Excel file",
    b"%PDF-": "a PDF",
    b"{\\rtf": "rich text (RTF)",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"BZh91AY": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"ARROW1": "an Arrow file",
    b"\xff\xff\xff\xff": "an Arrow file",
}
READABLE = "give UTF-8 text, JSON Lines, JSON, CSV, TSV or Parquet, plain or gzipped"
COPIES = 8  # bytes of memory for each byte of a file, on its way to training
NOT_BLANK = re.compile(r"\S")
OPENS_LIKE_JSON = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')


class Row(NamedTuple):
    place: str  # for messages, such as "line 3"
    value: Any  # usually a dict, from a column's name to its cell


def read(path: Path) -> str | list[Row]:
    """The text of a plain file, or the rows of a table."""
    content = read_bytes(path)
    suffixes = [suffix.lower() for suffix in path.suffixes if suffix.lower() not in (".gz", ".txt")]
    suffix = suffixes[-1] if suffixes else ""  # Windows saves "a.jsonl" as "a.jsonl.txt"
    if suffix == ".parquet" or content[:4] == content[-4:] == b"PAR1":
        return parquet_rows(content, path)
    text = decode(content, path)
    if suffix in JSON_SUFFIXES or OPENS_LIKE_JSON.match(text):
        return json_rows(text, path)
    if suffix in DELIMITERS:
        return delimited_rows(text, DELIMITERS[suffix], path)
    return text


def read_bytes(path: Path) -> bytes:
    checks.memory(COPIES * path.stat().st_size, "cpu", f"reading {path}")
    content = path.read_bytes()
    if not content.startswith(b"\x1f\x8b"):
        return content
    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(content)) as file:
            while unpacked.write(file.read(2**26)):
                checks.memory(COPIES * unpacked.tell(), "cpu", f"unpacking {path}")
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
        raise ValueError(f"{path} is not UTF-8 ({error.reason} at byte {error.start}): {READABLE}") from None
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


def delimited_rows(text: str, usual_delimiter: str, path: Path) -> list[Row]:
    """The rows under the header. Spreadsheets in much of the world put semicolons where CSV has commas."""
    import pandas

    text = text.lstrip("\n")
    delimiter = max([usual_delimiter, ",", ";", "\t"], key=text.partition("\n")[0].count)
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))  # a cell may hold a book
    try:
        table = pandas.read_csv(
            io.StringIO(text),
            sep=delimiter,
            header=None,  # so that a row with more cells than the header is an error
            dtype=str,
            keep_default_na=False,
            quoting=csv.QUOTE_NONE if delimiter == "\t" and has_bare_quotes(text) else csv.QUOTE_MINIMAL,
            engine="python",  # which refuses a stray quotation mark
        )
    except (pandas.errors.ParserError, csv.Error) as error:
        raise ValueError(
            f"{path} is not a table ({shorten(str(error), 100)}): its first row must name the columns, "
            f"and a cell that holds {delimiter!r} or a quotation mark must be quoted"
        ) from None
    header, *body = table.fillna("").to_numpy().tolist()
    names = [name.strip() for name in header]
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise ValueError(f"{path} has two columns named {repeated[0]!r}: its first row must name each column once")
    return [
        Row(f"row {number}", dict(zip(names, cells, strict=True)))
        for number, cells in enumerate(body, 2)
        if "".join(cells).strip() and cells != header  # files that were joined repeat the header
    ]


def has_bare_quotes(text: str) -> bool:
    """Whether quotation marks are part of a TSV file's text. Spreadsheets quote cells, and most programs do not."""
    try:
        for _ in csv.reader(io.StringIO(text), delimiter="\t", strict=True):
            pass
    except csv.Error:
        return True
    return False


def parquet_rows(content: bytes, path: Path) -> list[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        unpacked = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
        checks.memory(COPIES * unpacked, "cpu", f"reading {path}")
        values = file.read().to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"{path} is cut short or is not a Parquet file ({shorten(str(error), 100)})") from None
    return [Row(f"row {number}", value) for number, value in enumerate(values, 1)]
