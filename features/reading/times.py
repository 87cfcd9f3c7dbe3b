"""SQL that reads times, as Unix microseconds and the nanoseconds beyond them."""

import itertools

from clicktide.features.reading.engine import Engine, literal, literals
from clicktide.features.reading.values import Doubt, is_numeric

_ISO = (
    r"\d{4}[-/]\d\d?[-/]\d\d?"
    r"([T ]\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?(Z|[-+]\d\d(:?\d\d)?)| (UTC|GMT|\w+/[\w/]+))?)?"
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_PLAIN_DATES = (
    *("%d.%m.%y", "%d.%m.%Y", "%Y.%m.%d", "%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y"),
    *("%b %d %Y", "%B %d %Y"),
)
# %Y would take a two-digit year for one of the first century, so %y goes first.
_ORDERS = {
    "%d/%m/%Y": ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%y", "%d-%m-%Y"),
    "%m/%d/%Y": ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%y", "%m-%d-%Y"),
    "%y-%m-%d": ("%y-%m-%d",),
}
_SPREADSHEET_EPOCH = 25569
"""1970-01-01, in the days that spreadsheets count."""


def as_time(
    engine: Engine, view: str, sql: str, type: str, format: str | None, doubt: Doubt
) -> tuple[str, str]:
    """Microseconds and further nanoseconds. `doubt` makes the error for an ambiguous column."""
    if type.startswith(("TIMESTAMP", "DATE")):
        rest = f"(epoch_ns({sql}) % 1000 + 1000) % 1000" if type.endswith("_NS") else "0"
        whole = f"epoch_ns({sql}) // 1000" if type.endswith("_NS") else f"epoch_us({sql})"
        if "TZ" not in type and "ZONE" not in type:
            whole = _local(engine, f"make_timestamp({whole})")
        return f"TRY({whole})", f"coalesce(TRY({rest}), 0)"
    text = f"CAST({sql} AS VARCHAR)"
    if format and "%" in format:
        parsed = f"try_strptime({text}, {literal(format)})"
        return f"epoch_us({parsed})" if "%z" in format.lower() else _local(engine, parsed), "0"

    number = f"TRY_CAST({sql} AS DOUBLE)"
    if format == "excel":
        moment = (
            f"make_timestamp(round(({number} - {_SPREADSHEET_EPOCH}) * 86400)::BIGINT * 1000000)"
        )
        return f"TRY({_local(engine, moment)})", "0"
    compact = f"""CASE WHEN {number} BETWEEN 19900101 AND 20991231
        OR {number} BETWEEN 1990e10 AND 2100e10
        THEN try_strptime(({number})::BIGINT::VARCHAR, ['%Y%m%d', '%Y%m%d%H%M%S']) END"""
    is_iso = "false" if is_numeric(type) else f"regexp_full_match({sql}, '{_ISO}')"
    numbers, compacts, serials, isos, others = engine.one(f"""
        SELECT count({number}), count({compact}), count(*) FILTER ({number} BETWEEN 3e4 AND 6e4),
            count(*) FILTER ({is_iso}), count({sql}) FILTER ({number} IS NULL AND NOT {is_iso})
        FROM {view}""")
    if not format and serials > 0.9 * numbers:
        raise doubt("its numbers may be spreadsheet days", "time_format", "excel or unix")

    micros, nanos = [], []
    if not format and compacts > 0.9 * numbers:
        micros.append(_local(engine, compact))
    elif numbers:
        unix = _unix_nanos(sql, type)
        micros.append(f"{unix} // 1000")
        nanos.append(f"abs({unix} % 1000)")
    if isos:
        tidy = f"replace({sql}, ',', '.')"
        # A zone is only understood after seconds.
        tidy = f"regexp_replace({tidy}, '([T ]\\d\\d?:\\d\\d)([-+Z ])', '\\1:00\\2')"
        tidy = f"regexp_replace({tidy}, ' ([-+Z])', '\\1')"
        moment = f"coalesce(TRY_CAST({sql} AS TIMESTAMPTZ), TRY_CAST({tidy} AS TIMESTAMPTZ))"
        micros.append(f"CASE WHEN {is_iso} THEN epoch_us({moment}) END")
        digits = f"regexp_extract({sql}, ':\\d\\d[.,]\\d{{6}}(\\d{{1,3}})', 1)"
        nanos.append(f"CASE WHEN strlen({sql}) > 26 THEN rpad({digits}, 3, '0')::INT END")
    if others:
        rest = f"SELECT DISTINCT {sql} FROM {view} WHERE {number} IS NULL AND NOT {is_iso}"
        dates = (*_date_order(engine, rest, sql, doubt), *_PLAIN_DATES, "%Y-%m-%d", "%Y/%m/%d")
        micros.append(_local(engine, _written(sql, dates)))
    return (
        f"coalesce({', '.join([*micros, 'NULL::BIGINT'])})",
        f"coalesce({', '.join([*nanos, '0'])})",
    )


def _local(engine: Engine, moment: str) -> str:
    """Unix microseconds of a wall-clock time."""
    wall = f"CAST({moment} AS TIMESTAMP)"
    return f"epoch_us({wall})" if engine.timezone == "UTC" else f"epoch_us({wall}::TIMESTAMPTZ)"


def _unix_nanos(sql: str, type: str) -> str:
    """From 1973 on, a number's size tells seconds, milli-, micro- and nanoseconds apart."""
    size = f"abs(TRY_CAST({sql} AS DOUBLE))"
    unit = f"""CASE WHEN {size} < 1e11 THEN 1000000000 WHEN {size} < 1e14 THEN 1000000
        WHEN {size} < 1e17 THEN 1000 ELSE 1 END"""
    # Decimal digits keep a fraction exact, but are slow.
    fraction = f"TRY_CAST(CAST({sql} AS VARCHAR) AS DECIMAL(28, 9))"
    return f"""TRY(CASE WHEN {size} % 1 = 0 THEN TRY_CAST({sql} AS BIGINT) * {unit}
        WHEN {size} > 0 THEN CAST({fraction} * ({unit})::DECIMAL(10, 0) AS BIGINT) END)"""


def _written(sql: str, dates: tuple[str, ...]) -> str:
    formats = (date + clock for date, clock in itertools.product(dates, _CLOCKS))
    tidy = f"regexp_replace({sql}, '[,\\s\\p{{Zs}}]+', ' ', 'g')"
    moment = f"try_strptime({tidy}, [{literals(formats)}])"
    return f"CASE WHEN year({moment}) >= 1000 THEN {moment} END"


def _date_order(engine: Engine, values: str, sql: str, doubt: Doubt) -> tuple[str, ...]:
    """The one order of day, month and year that reads every date that any order reads."""
    readings = ", ".join(_written("x", dates) for dates in _ORDERS.values())
    rows = engine.run(f"""
        SELECT x, {readings} FROM (
            SELECT DISTINCT regexp_extract({sql}, '^\\d\\d?[-/]\\d\\d?[-/]\\d+') AS x
            FROM ({values})
        ) ORDER BY x""")
    rows = [row for row in rows if any(row[1:])]
    fitting = [place for place in range(1, len(_ORDERS) + 1) if all(row[place] for row in rows)]
    for row in rows:
        if len({row[place] for place in fitting}) != 1 and (fitting or not all(row[1:3])):
            raise doubt(
                f"the order of day and month in dates such as {row[0]} is not clear",
                "time_format",
                'a pattern such as "%d/%m/%Y %H:%M" or "%m/%d/%Y"',
            )
    return list(_ORDERS.values())[fitting[0] - 1] if rows and fitting else ()
