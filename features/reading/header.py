"""Finds a delimited file's header, which may lie under a title or empty rows."""

import collections
import csv
import dataclasses
import io
import itertools
import re

from clicktide.features.reading.staging import Staged
from clicktide.schemas.sources import Source

SEPARATORS = ",;\t|"
_SAMPLE_CHARACTERS = 120_000  # Under the csv module's limit for one field.
_SAMPLE_ROWS = 200


@dataclasses.dataclass(frozen=True)
class Header:
    separator: str
    skip: int
    """Rows before the data, the header included."""
    names: tuple[str, ...]


def find_header(file: Staged, source: Source) -> Header | None:
    """The header under the separator that explains the file best. None for a blank file."""
    with file.path.open(encoding="utf-8") as stream:
        sample = stream.read(_SAMPLE_CHARACTERS)
    found = (
        _first_full_row(sample, separator, source.quoted)
        for separator in source.separator or SEPARATORS
    )
    return max(filter(None, found), key=_plausibility, default=None)


def _first_full_row(sample: str, separator: str, quoted: bool) -> Header | None:
    quote = '"' if quoted else None
    reader = csv.reader(
        io.StringIO(sample), delimiter=separator, quotechar=quote, skipinitialspace=separator != " "
    )
    rows = [
        (number, tuple(cell.strip() for cell in row))
        for number, row in enumerate(itertools.islice(reader, _SAMPLE_ROWS), 1)
        if "".join(row).strip() and not re.match("sep=|# ", row[0])
    ]
    if not rows:
        return None
    widths = collections.Counter(len(row) for _, row in rows)
    width = max(widths, key=lambda width: (widths[width], width))
    # pandas leaves the name of its index, the first column, empty.
    filled = [
        width if len(row) == width and all(row[1:]) else sum(map(bool, row[:width]))
        for _, row in rows
    ]
    # A title fills a cell or two. A header fills about as many as the fullest row.
    needed = max(filled) * 0.7 if max(filled) > 2 else max(filled)
    number, names = next(row for row, count in zip(rows, filled, strict=True) if count >= needed)
    return Header(separator, number, names)


def _plausibility(header: Header) -> tuple[bool, bool, bool, int, int]:
    unsplit = any(mark in name for name in header.names for mark in SEPARATORS)
    worded = sum(bool(re.match(r"[^\W\d]", name)) for name in header.names)
    split = len(header.names) > 1
    names = 2 * worded > sum(map(bool, header.names))
    return names and split and not unsplit, names, split, worded, -header.skip
