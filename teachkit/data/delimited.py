"""Reads CSV and TSV, as spreadsheets and other programs write them."""

import csv
import io
from itertools import islice
from pathlib import Path

from teachkit.data.columns import USUAL_COLUMNS, Row

DELIMITERS = ("\t", ";", ",")  # spreadsheets in much of the world put semicolons where CSV has commas
SAMPLE = 20  # rows that show whether a text is a table
SAMPLE_CHARACTERS = 100_000


def opening_table(text: str, delimiter: str) -> list[list[str]]:
    """The text's first rows, if the delimiter divides each into the same columns, of which two or more are in use."""
    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE):
        reader = csv.reader(io.StringIO(text[:SAMPLE_CHARACTERS]), delimiter=delimiter, quoting=quoting)
        found = list(islice(filter(None, reader), SAMPLE))
        if len(text) > SAMPLE_CHARACTERS:
            found.pop()  # it may be cut short
        if len(found) > 1 and len(set(map(len, found))) == 1 and sum(map(any, zip(*found, strict=True))) > 1:
            return found
    return []


def is_table(text: str) -> bool:
    """For a file whose name does not say. Verse can have a comma on each line, so commas need a known heading."""
    for delimiter in DELIMITERS:
        if found := opening_table(text.lstrip("\n"), delimiter):
            return delimiter == "\t" or any(name.strip().lower() in USUAL_COLUMNS for name in found[0])
    return False


def rows(text: str, usual_delimiter: str, path: Path) -> list[Row]:
    """The rows under the header."""
    text = text.lstrip("\n")
    first_line, _, rest = text.partition("\n")
    delimiter = max([usual_delimiter, *DELIMITERS], key=first_line.count)
    header, *body = cells_of(text, delimiter, path)
    names = [name.strip() for name in header]
    is_lone_name = sum(map(bool, names)) == 1 and first_line.strip('\t;, "').lower() not in USUAL_COLUMNS
    if is_lone_name and (names[0] or len(names) > 2) and any(opening_table(rest, each) for each in DELIMITERS):
        raise ValueError(f"{path} starts with a title, {first_line!r:.60}: remove it, so that row 1 names the columns")
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise ValueError(f"{path} has two columns named {repeated[0]!r}: its first row must name each column once")
    found = []
    for number, cells in enumerate(body, 2):
        if any(cells[len(names) :]):
            raise ValueError(
                f"{path}, row {number} has {len(cells)} cells, and row 1 has {len(names)}: the first row must name "
                f"the columns, with no title above it, and a cell that holds {delimiter!r} must be quoted"
            )
        if "".join(cells).strip() and cells != header:  # files that were joined repeat the header
            found.append(Row(f"row {number}", dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))))
    return found


def cells_of(text: str, delimiter: str, path: Path) -> list[list[str]]:
    """Spreadsheets quote a TSV file's cells. Most programs do not, and their quotation marks are part of the text."""
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))  # a cell may hold a book
    lines = text.removesuffix("\n").split("\n")
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, strict=True)
    try:
        table = list(reader)
    except csv.Error as error:
        if delimiter == "\t":
            return [line.split("\t") for line in lines]
        raise ValueError(
            f"{path} is not a table ({error}, line {reader.line_num}): a cell with a quotation mark must be quoted"
        ) from None
    width = len(table[0])
    lines_are_rows = all(line.count(delimiter) == width - 1 for line in lines if line)
    if len(table) == len(lines) or not lines_are_rows or (width == 1 and delimiter != "\t"):
        return table
    if delimiter == "\t" and width > 1:
        return [line.split("\t") for line in lines]
    number = next(number for number, cells in enumerate(table, 1) if "\n" in "".join(cells))
    raise ValueError(
        f"{path}, line {number} opens a quotation mark that a later line closes, so those lines may be one row or "
        "several: save the data as JSON Lines"
    )
