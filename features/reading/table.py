"""One configured table while it is being read."""

import dataclasses
import functools

from clicktide.features.reading import values
from clicktide.features.reading.engine import Engine
from clicktide.features.reading.formats import Raw, RawColumn, plain
from clicktide.schemas.errors import InputError
from clicktide.schemas.sources import Source

_NAMES_SHOWN = 30


@dataclasses.dataclass
class Table:
    engine: Engine
    name: str
    source: Source
    raw: Raw
    origins: dict[str, str] = dataclasses.field(default_factory=dict)
    """Our column name -> the file's column or expression that it was read from."""
    notes: list[str] = dataclasses.field(default_factory=list)

    def column(self, name: str) -> RawColumn | None:
        column = self.raw.columns.get(plain(name))
        if column and column.twice_in:
            raise InputError(f"{column.twice_in} has two columns named {name!r}. Rename one")
        return column

    def missing(self, wanted: str, advice: str) -> InputError:
        names = [column.name[:60] for column in self.raw.columns.values()][:_NAMES_SHOWN]
        return InputError(f"{self.source.path}: cannot read {wanted!r} from {names}: {advice}")

    def doubt(self, column: str, problem: str, key: str, choices: str) -> InputError:
        return InputError(
            f"{self.source.path}, column {column!r}: {problem}. "
            f"Set data.{self.name}.{key} to {choices}"
        )

    def decimal_mark(self, view: str, sql: str, column: str) -> str:
        doubt = functools.partial(self.doubt, column)
        return self.source.decimal or values.decimal_mark(
            self.engine, view, sql, self.raw.semicolons, doubt
        )
