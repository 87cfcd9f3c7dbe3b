"""Guesses which files are which table, and which of their columns are ours."""

import collections
import dataclasses
import glob
import re
from pathlib import Path

from clicktide.features.reading import values
from clicktide.features.reading.engine import Engine, blaming
from clicktide.features.reading.fields import FIXED_FIELDS
from clicktide.features.reading.files import InputFile, format_of
from clicktide.features.reading.formats import RawColumn, open_raw, plain
from clicktide.schemas.sources import Source

# The likeliest spelling comes first. Case, spaces and underscores do not count.
_SPELLINGS = {
    "user_id": "customerid user customer uid visitorid memberid clientid shopperid buyerid "
    "accountid reviewerid userpseudoid visitor userids",
    "item_id": "productid sku skuid stockcode item product articleid article asin parentasin "
    "movieid listingid productcode itemcode ean itemids productids skus items products",
    "timestamp": "ts eventtime eventtimestamp time datetime shownat changedat occurredat eventts "
    "eventat invoicedate orderdate transactiondt transactiondate unixreviewtime validfrom "
    "effectivefrom createdat updatedat eventdate date dt day",
    "clicked": "click isclick isclicked wasclicked hasclicked label clk clicks",
    "request_id": "slateid pageviewid searchid queryid reqid request",
    "price": "unitprice newprice saleprice sellingprice currentprice itemprice shownprice prices",
    "list_price": "msrp rrp originalprice regularprice",
    "position": "rank slot pos",
    "event_type": "event action actiontype eventname behaviortype",
    "category": "categoryid categoryname productcategory productsubclass categorycode cat",
    "available": "instock isavailable",
    "valid_from": "effectivefrom",
    "recorded_at": "ingestedat loadedat",
}
_NAME_HINTS = {
    "deletions": "delet|erasure|forget",
    "prices": "pric",
    "impressions": "impression|shown|exposure|slate",
    "interactions": "interaction|event|order|purchase|sale|transaction|click|view|rating",
    "items": "item|product|catalog|article|sku",
    "users": "user|customer|member",
}
_SAMPLE_ROWS = 1000


@dataclasses.dataclass
class Guess:
    table: str
    columns: dict[str, str]
    """Our name -> the file's."""
    lists: list[str]
    others: dict[str, str]
    """The file's remaining columns -> numeric or categorical."""
    named_so: bool
    """The path, and not only the columns, speaks for the table."""


def group_files(root: Path, files: list[InputFile]) -> dict[str, list[InputFile]]:
    """The files that look like parts of one table, under the path or glob that names them."""
    groups = collections.defaultdict(list)
    for file in files:
        parts = Path(file.name).relative_to(root).parts
        is_part = [bool(re.match(r"\d|part[-_.]|.*=", part)) for part in parts]
        if len(parts) > 1 and (hinted_table(parts[0]) or is_part[1]) and not is_part[0]:
            groups[parts[0]].append(file)
        elif format_of(file.name):
            pattern = "/".join(map(glob.escape, parts))
            pattern = re.sub(r"(?<==)[^/]+|(?<=^part-)[^.]+|\d[\d_-]*\d|\d", "*", pattern)
            groups[pattern].append(file)
    return {
        Path(found[0].name).relative_to(root).as_posix()
        if len(found) == 1 and re.search(r"\*", pattern) and "=" not in pattern
        else pattern: found
        for pattern, found in groups.items()
    }


def hinted_table(path: str) -> str | None:
    return next((t for t, hint in _NAME_HINTS.items() if re.search(hint, path.lower())), None)


def guess_table(engine: Engine, path: str, file: InputFile) -> Guess | None:
    """What one of a table's files looks like. None if it is like no table."""
    with blaming(file.name):
        columns = open_raw(engine, "TABLE", Source(path=file.name), [file]).columns
        found = {
            ours: columns[spelling]
            for ours in {field.name for fields in FIXED_FIELDS.values() for field in fields}
            for spelling in reversed([plain(ours), *_SPELLINGS.get(ours, "").split()])
            if spelling in columns
        }
        hint = hinted_table(path)
        if hint in ("items", "users", "deletions") and "id" in columns:
            found.setdefault("item_id" if hint == "items" else "user_id", columns["id"])
        table = _table_of(set(found), hint)
        if table is None:
            return None
        used: dict[str, RawColumn] = {}
        for field in FIXED_FIELDS[table]:
            if field.name in found and found[field.name] not in used.values():
                used[field.name] = found[field.name]
        lists = [column.name for column in used.values() if _mostly(engine, column, r"\[.*|.*\|.*")]
        others = {
            column.name: "numeric" if _is_measure(engine, column) else "categorical"
            for column in columns.values()
            if column not in used.values() and not column.type.endswith("]")
        }
    names = {ours: column.name for ours, column in used.items()}
    return Guess(table, names, lists if len(lists) > 1 else [], others, hint == table)


def _table_of(found: set[str], hint: str | None) -> str | None:
    if "item_id" not in found:
        if "user_id" in found and (hint in ("users", "deletions") or "timestamp" not in found):
            return "deletions" if hint == "deletions" else "users"
        return None
    if "timestamp" not in found or (hint == "items" and "user_id" not in found):
        return None if "user_id" in found or hint == "prices" else "items"
    if "clicked" in found or hint == "impressions":
        return "impressions"
    if "user_id" in found or hint == "interactions":
        return "interactions"
    if "price" in found:
        return "prices"
    return "items" if "category" in found else "interactions"


def _is_measure(engine: Engine, column: RawColumn) -> bool:
    coded = re.search(r"(id|code|zip)$", plain(column.name))
    return not coded and _mostly(engine, column, r"-?(0|[1-9]\d*)([.,]\d+)?", 0.99)


def _mostly(engine: Engine, column: RawColumn, pattern: str, least: float = 0.5) -> bool:
    text = values.present(f"{column.sql}::TEXT", "VARCHAR", textual=False)[0]
    (share,) = engine.one(f"""
        SELECT avg(regexp_full_match({text}, '{pattern}')::INT)
        FROM (FROM raw LIMIT {_SAMPLE_ROWS})""")
    return (share or 0) > least
