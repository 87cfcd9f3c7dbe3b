"""MovieLens and Amazon reviews. Every rating is an interaction, and keeps its `rating`."""

from pathlib import Path

import pyarrow as pa

from clicktide.features.reading.engine import Engine, file_list, literal
from clicktide.features.reading.files import format_of, list_files
from clicktide.features.reading.staging import reporting_damage, unzip
from clicktide.schemas.errors import InputError
from clicktide.schemas.sources import Source

# The ratings file -> its separator, then the movies file and its separator.
_MOVIELENS = {
    "u.data": ("\t", "u.item", "|"),
    "ratings.dat": ("::", "movies.dat", "::"),
    "ratings.csv": (",", "movies.csv", ","),
}
# u.item ends in one 0/1 column for each of these.
_GENRES_100K = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy "
    "Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"
)
_RATING = ("user_id", "item_id", "rating", "timestamp")
_REVIEW_KEYS = {
    "user_id": ("user_id", "reviewerID"),
    "item_id": ("parent_asin", "asin"),
    "rating": ("rating", "overall"),
    "timestamp": ("timestamp", "unixReviewTime"),
}
_ASIN_LENGTH = 10


def movielens(engine: Engine, source: Path) -> dict[str, str]:
    """A movie's category is the first of its genres."""
    files = _files(engine, source)
    found = [path for name, path in files.items() if Path(name).name in _MOVIELENS]
    if len(found) != 1:
        raise InputError(f"{source} must hold one of {', '.join(_MOVIELENS)}, and has {len(found)}")
    separator, movies_name, movies_separator = _MOVIELENS[found[0].name]
    tables = {"interactions": _typed(f"FROM {_delimited(found[0], separator, _RATING)}")}
    beside = (path for name, path in files.items() if Path(name).name == movies_name)
    movies = next(beside, found[0].with_name(movies_name))
    if movies.exists():
        if movies_name == "u.item":
            flags = [f"flag{number}" for number in range(len(_GENRES_100K.split()))]
            columns = ("item_id", "title", "released", "video", "link", *flags)
            place = f"list_position([{', '.join(flags)}], '1')"
            genre = f"string_split({literal(_GENRES_100K)}, ' ')[{place}]"
        else:
            columns, genre = ("item_id", "title", "genres"), "split_part(genres, '|', 1)"
        rows = _delimited(movies, movies_separator, columns)
        tables["items"] = f"SELECT item_id, {genre} AS category FROM {rows}"
    return tables


def amazon(engine: Engine, source: Path) -> dict[str, str]:
    """Reviews or ratings of 2014, 2018 or 2023. Files of product metadata are not read."""
    queries = []
    for name, path in _files(engine, source).items():
        if Path(name).name.startswith("meta"):
            continue
        if format_of(name) == "json":
            columns = {key: "VARCHAR" for keys in _REVIEW_KEYS.values() for key in keys}
            picked = (f"coalesce({', '.join(keys)}) AS {to}" for to, keys in _REVIEW_KEYS.items())
            queries.append(f"""
                SELECT {", ".join(picked)} FROM read_json({file_list(path)}, columns = {columns},
                    format = 'newline_delimited', hive_partitioning = false)""")
        elif format_of(name) == "csv":
            # The 2018 files put the item first, and the others the user.
            rows = _delimited(path, ",", _RATING)
            (item_first,) = engine.one(f"""
                SELECT count(*) FILTER (strlen(user_id) = {_ASIN_LENGTH})
                    > count(*) FILTER (strlen(item_id) = {_ASIN_LENGTH})
                FROM (FROM {rows} LIMIT 1000)""")
            order = ("item_id", "user_id", *_RATING[2:]) if item_first else _RATING
            queries.append(f"FROM {_delimited(path, ',', order)}")
    if not queries:
        raise InputError(f"{source} holds no reviews as .json, .jsonl or .csv, plain or gzipped")
    return {"interactions": _typed(" UNION ALL BY NAME ".join(queries))}


def _files(engine: Engine, source: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for file in list_files("interactions", Source(path=str(source))):
        if format_of(file.name) == "zip":
            with reporting_damage(file.name):
                files |= dict(unzip(engine, file.name, Path(file.name)))
        else:
            files[file.name] = Path(file.name)
    return files


def _delimited(path: Path, separator: str, names: tuple[str, ...]) -> str:
    with reporting_damage(str(path)), pa.input_stream(path) as stream:
        header = stream.read(7).startswith((b"userId", b"movieId", b"user_id"))
    # Only the comma-separated files are quoted, and UTF-8.
    dialect = "quote = '\"'" if separator == "," else "quote = '', encoding = 'latin-1'"
    return f"""read_csv({file_list(path)}, auto_detect = false, header = {header}, {dialect},
        delim = {literal(separator)}, columns = {dict.fromkeys(names, "VARCHAR")},
        strict_mode = {separator == ","}, hive_partitioning = false)"""


def _typed(query: str) -> str:
    """Times are Unix seconds, except for the milliseconds of Amazon 2023."""
    return f"""
        SELECT user_id, item_id, rating::FLOAT AS rating, make_timestamptz(
            timestamp::BIGINT * CASE WHEN timestamp::BIGINT < 1e11 THEN 1000000 ELSE 1000 END
        ) AS timestamp FROM ({query})"""
