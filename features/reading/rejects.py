"""Counts a table's rows, keeps the unusable ones, and stops when they are too many."""

import shutil
from pathlib import Path

from clicktide.features.reading.engine import literal
from clicktide.features.reading.table import Table
from clicktide.schemas.errors import InputError
from clicktide.schemas.results import Rows

DELETED = "the user asked to be deleted"
_REASONS_SHOWN = 3
# A malformed line is kept as a number only: nobody can tell whose data it holds.
_REJECTED = f"""(
    SELECT _file AS file_number, NULL AS line, _reason AS reason, _row AS row FROM parsed
    WHERE _reason <> {literal(DELETED)}
    UNION ALL SELECT file_number, line, reason, NULL FROM malformed
) JOIN files USING (file_number)"""


def count_rows(table: Table) -> Rows:
    reasons = dict(
        table.engine.run("""
            SELECT reason, count(*) AS rows FROM (
                SELECT _reason AS reason FROM parsed UNION ALL SELECT reason FROM malformed)
            GROUP BY reason ORDER BY rows DESC, reason""")
    )
    used, rejected = reasons.pop(None, 0), sum(reasons.values())
    return Rows(read=used + rejected, used=used, rejected=rejected, reasons=reasons)


def settle_rejects(table: Table, rows: Rows, path: Path | None, max_share: float) -> None:
    """Append the unusable rows to a JSON Lines file, and raise if they pass the share."""
    deleted = rows.reasons.get(DELETED, 0)
    unusable = rows.rejected - deleted
    if unusable and path:
        part = table.engine.new_folder() / "rejects"
        table.engine.run(f"""
            COPY (SELECT {literal(table.name)} AS "table", file_name AS file, line, reason, row
                FROM {_REJECTED}) TO {literal(part)} (FORMAT json)""")
        with part.open("rb") as lines, path.open("ab") as target:
            shutil.copyfileobj(lines, target)
    if unusable > max_share * (rows.read - deleted) or (unusable and not rows.used):
        bound = f", and data.max_rejected allows {max_share:.1%}" if path else ""
        raise InputError(
            f"{table.source.path}: {unusable:,} of {rows.read:,} rows of {table.name} cannot be "
            f"used{bound}.\n" + "\n".join(_explain(table))
        )


def _explain(table: Table) -> list[str]:
    examples = table.engine.run(f"""
        SELECT reason, count(*) AS rows, min((file_name, line, row::TEXT)) FROM {_REJECTED}
        GROUP BY reason ORDER BY rows DESC, reason LIMIT {_REASONS_SHOWN}""")
    lines = []
    for reason, count, (file, line, row) in examples:
        origin = table.origins.get(reason.split()[0])
        column = f" (column {origin!r})" if origin else ""
        place = f"line {line} of {file}" if line else f"{row or 'one'} in {file}"
        advice = f". See data.{table.name}.time_format" if reason.endswith("not a time") else ""
        lines.append(f"  {count:,}: {reason}{column}, such as {place}{advice}")
    return lines
