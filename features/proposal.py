"""`clicktide init`: a commented config for a folder of logs."""

import os
import re
from pathlib import Path

import yaml

from clicktide.features.proposal_guesses import Guess, group_files, guess_table
from clicktide.features.reading.engine import open_engine
from clicktide.features.reading.fields import EVENT_TABLES, FIXED_FIELDS
from clicktide.features.reading.files import list_files
from clicktide.features.reading.formats import plain
from clicktide.schemas.errors import InputError
from clicktide.schemas.signatures import RESERVED_INPUTS
from clicktide.schemas.sources import Source
from clicktide.schemas.tables import RESERVED_COLUMNS, TABLES

_SCOPES = {"impressions": "candidate", "items": "item", "users": "user"}
_HEAD = """\
# Tables and columns are guessed from their names. `clicktide check` shows how they are read.
# Paths are relative to this file.
data:"""
_SETTINGS = """\
output: runs
timezone: UTC  # where days begin, and the zone of times that name none
models: [caen, dmfp]
split: {eval: 1d, train: 90d}  # the newest day is held out, and the 90 before it are learned"""
_LEAK_WARNING = """\
# More columns that the ranker could learn from. An undated column can leak the future: today's
# rating or sales total describes last month's impressions with what came after them. Use one
# only if it never changes, or if its table has `valid_from` or `recorded_at`. A column of the
# impressions must be known before the item is shown, and is then sent with every request.
# features:
#   columns:"""


def propose_config(logs_dir: Path, config_path: Path) -> str:
    """The text of a config that is to be saved at `config_path`."""
    root = logs_dir.resolve()
    if not root.is_dir():
        raise InputError(f"{logs_dir} is not a folder")
    tables, left_out = _survey(root)
    if not set(EVENT_TABLES) & set(tables):
        raise InputError(
            "\n".join([f"{logs_dir} has no table of events with an item and a time.", *left_out])
        )
    base = Path(os.path.relpath(root, config_path.resolve().parent))
    lines, features = [_HEAD], []
    taken = set(RESERVED_COLUMNS | RESERVED_INPUTS)
    for table in filter(tables.__contains__, TABLES):
        path, guess = tables[table]
        own = _own_names(guess, taken)
        lines += _source_lines(str(base / path), guess, own)
        features += [
            f"#     {name}: {{scope: {_SCOPES[table]}, type: {guess.others[column]}}}"
            for name, column in own.items()
        ]
    lines += [f"  # Left out: {' '.join(_printable(reason).split())}" for reason in left_out]
    lines += ["", _SETTINGS]
    if features:
        lines += ["", _LEAK_WARNING, *features]
    return "\n".join(lines) + "\n"


def _survey(root: Path) -> tuple[dict[str, tuple[str, Guess]], list[str]]:
    """The best path for each table, and why the other paths are left out."""
    found, left_out = [], []
    with open_engine() as engine:
        for path, files in group_files(root, list_files("TABLE", Source(path=str(root)))).items():
            try:
                # The largest file is the least likely to be empty.
                guess = guess_table(engine, path, max(files, key=lambda file: file.size))
            except InputError as error:
                left_out.append(str(error).replace(f"{root}/", ""))
                continue
            if guess is None:
                left_out.append(f"{path} has no columns that name it as one of the tables.")
            else:
                found.append((not guess.named_so, -sum(file.size for file in files), path, guess))
    tables: dict[str, tuple[str, Guess]] = {}
    for *_, path, guess in sorted(found):
        if guess.table in tables:
            left_out.append(f"{path} also looks like {guess.table}.")
        tables.setdefault(guess.table, (path, guess))
    return tables, left_out


def _own_names(guess: Guess, taken: set[str]) -> dict[str, str]:
    """A free, valid feature name for each further column."""
    names = {}
    for column in guess.others if guess.table in _SCOPES else ():
        name = re.sub(r"[^a-z0-9]+", "_", column.lower()).strip("_")[:50]
        while name in taken or not name[:1].isalpha():
            name = f"{_SCOPES[guess.table]}_{name}"
        taken.add(name)
        names[name] = column
    return names


def _source_lines(path: str, guess: Guess, own: dict[str, str]) -> list[str]:
    lines = [f"  {guess.table}:", f"    path: {_scalar(path)}"]
    if guess.lists:
        lines.append(f"    lists: [{', '.join(map(_scalar, guess.lists))}]")
    lines.append("    columns:  # our name: your column, or an SQL expression")
    lines += [f"      {ours}: {_scalar(theirs)}" for ours, theirs in guess.columns.items()]
    for field in FIXED_FIELDS[guess.table]:
        if field.name not in guess.columns and field.needs == "value":
            lines.append(f"      # {field.name}: ...  # Not found, and needed.")
        elif field.name not in guess.columns and field.name == "user_id":
            lines.append("      # user_id: ...  # Not found. Without it all rows are anonymous.")
    lines += [
        f"      # {name}: {_scalar(column)}  # goes with features.columns below"
        for name, column in own.items()
        if plain(name) != plain(column)
    ]
    return lines


def _scalar(text: str) -> str:
    """Text as one line of YAML that reads back as that text."""
    if re.fullmatch(r"[\w./][\w./*=-]*", text) and yaml.safe_load(f"[{text}]") == [text]:
        return text
    return yaml.safe_dump(text, default_style='"', width=10**9, allow_unicode=True).strip()


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
