"""SQL that reads ids, text, numbers and yes/no. Each gives null for what it cannot read."""

import re
from collections.abc import Callable

from clicktide.features.reading.engine import Engine, literals
from clicktide.schemas.errors import InputError

MAX_TEXT_BYTES = 256

Doubt = Callable[[str, str, str], InputError]
"""Makes the error for an ambiguous column from the problem, the key that settles it, its values."""

# How databases, pandas, Hive and spreadsheets write "no value". R's NA may be a real category.
_NO_TEXT = ("", "NULL", "null", "\\N", "NaN", "nan", "<NA>", "#N/A", "__HIVE_DEFAULT_PARTITION__")
_NO_VALUE = (*_NO_TEXT, "NA", "N/A", "n/a", "None", "NaT", "-", "undefined")
_PADDING = r"[\s\x00\xa0\x{200b}\x{feff}]"
_YES, _NO = ("true", "t", "yes", "y"), ("false", "f", "no", "n")
_EXACT_BELOW = {"DOUBLE": 2**53, "FLOAT": 2**24}


def is_numeric(type: str) -> bool:
    return bool(
        re.fullmatch(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DOUBLE|FLOAT|DECIMAL.*\)", type)
    )


def present(sql: str, type: str, textual: bool) -> tuple[str, str]:
    """A value and its type, with text trimmed and every spelling of "no value" made null."""
    if type in _EXACT_BELOW:
        return f"CASE WHEN NOT isnan({sql}) THEN {sql} END", type
    if is_numeric(type) or (not textual and re.fullmatch(r"DATE|TIMESTAMP[\w ]*", type)):
        return sql, type
    text = f"({sql} ->> '$')" if type == "JSON" else f"CAST({sql} AS VARCHAR)"
    # Trimming is slow, and few values need it.
    text = f"""CASE WHEN regexp_matches({text}, '^{_PADDING}|{_PADDING}$')
        THEN regexp_replace({text}, '^{_PADDING}+|{_PADDING}+$', '', 'g') ELSE {text} END"""
    blanks = _NO_TEXT if textual else _NO_VALUE
    return f"CASE WHEN {text} NOT IN ({literals(blanks)}) THEN {text} END", "VARCHAR"


def as_text(sql: str) -> str:
    """17850, 17850.0 and "17850.0" all give "17850", and "007" stays."""
    text = f"CAST({sql} AS VARCHAR)"
    return f"""CASE WHEN contains({text}, '.0')
        THEN regexp_replace({text}, '^(-?\\d+)\\.0+$', '\\1')
        WHEN {text} IN ('True', 'TRUE', 'False', 'FALSE') THEN lower({text}) ELSE {text} END"""


def lost_digits(sql: str, type: str) -> str:
    """Whether an id has been rounded by a float, as in a spreadsheet's 1.23457E+18."""
    if type in _EXACT_BELOW:
        return f"abs({sql}) >= {_EXACT_BELOW[type]}"
    if type != "VARCHAR":
        return "false"
    return f"contains({sql}, '+') AND regexp_full_match({sql}, '\\d([.,]\\d+)?[eE]\\+\\d+')"


def as_number(sql: str, type: str, decimal: str) -> str:
    """A double. Text may have a currency sign and marks between thousands, or be yes or no."""
    if is_numeric(type):
        return f"CAST({sql} AS DOUBLE)"
    if type != "VARCHAR":
        return "CAST(NULL AS DOUBLE)"
    group = "," if decimal == "." else "."
    bare = _bare(sql)
    grouped = f"[-+]?(\\d*|[1-9]\\d{{0,2}}([{group}]\\d{{2,3}})*[{group}]\\d{{3}})"
    written = f"""CASE WHEN lower({sql}) IN ({literals(_YES)}) THEN 1
        WHEN lower({sql}) IN ({literals(_NO)}) THEN 0
        WHEN regexp_full_match({bare}, '{grouped}([{decimal}]\\d*)?([eE][-+]?\\d+)?')
        THEN TRY_CAST(replace(replace({bare}, '{group}', ''), ',', '.') AS DOUBLE) END"""
    return f"coalesce(TRY_CAST({sql} AS DOUBLE), {written})" if decimal == "." else written


def as_whole(sql: str, type: str, decimal: str) -> str:
    number = as_number(sql, type, decimal)
    exact = f"CASE WHEN abs({number}) > 1e15 THEN TRY_CAST({sql} AS BIGINT) END"
    return f"CASE WHEN {number} % 1 = 0 THEN coalesce({exact}, TRY_CAST({number} AS BIGINT)) END"


def _bare(sql: str) -> str:
    marks = "[\\p{Sc}\\p{Zs}''\u2019]"
    return f"replace(regexp_replace({sql}, '{marks}', '', 'g'), '\u2212', '-')"


def decimal_mark(engine: Engine, view: str, sql: str, semicolons: bool, doubt: Doubt) -> str:
    """The decimal mark that a text column's own values show. 1,234 alone shows none."""

    def showing(mark: str, group: str) -> str:
        pattern = f"[-+]?([\\d{group}]*[{mark}]\\d+|\\d+([{group}]\\d{{3}}){{2,}})"
        return f"count(*) FILTER (NOT open AND regexp_full_match(x, '{pattern}'))"

    points, commas, example = engine.one(f"""
        SELECT {showing(".", ",")}, {showing(",", ".")},
            min(x) FILTER (open AND ({semicolons} OR contains(x, ',')))
        FROM (SELECT x, regexp_full_match(x, '[-+]?[1-9]\\d{{0,2}}[.,]\\d{{3}}') AS open
            FROM (SELECT {_bare("x")} AS x FROM (SELECT DISTINCT {sql} AS x FROM {view})))""")
    if example and points == commas:
        raise doubt(
            f"the mark in {example} may be for decimals or thousands", "decimal", '"." or ","'
        )
    return "," if commas > points else "."
