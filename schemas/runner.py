"""The `beam` section of the config: the runner, and the place that its workers share with us."""

import re
from typing import Self

from pydantic import Field, field_validator, model_validator

from clicktide.schemas.base import Section

_OPTION = re.compile(r"--(\w+)(=.*)?", re.DOTALL)
_SECRET = re.compile(r"secret|password|token|connection_string")
_NEVER_FINISH = ("streaming", "template_location", "output_executable_path")


class Runner(Section):
    options: tuple[str, ...]
    """Beam's pipeline options, as on a command line."""
    shared: str = Field(min_length=1)
    """A folder or URL that this machine and every worker can read and write."""

    @property
    def name(self) -> str:
        return _runners(self.options)[0]

    @field_validator("options")
    @classmethod
    def _usable_options(cls, value: tuple[str, ...]) -> tuple[str, ...]:
        for place, option in enumerate(value, 1):
            if not (match := _OPTION.fullmatch(option)):
                # Not quoted, as it may be the value of a secret.
                raise ValueError(f"entry {place} must have the form --name=value or --name")
            if _SECRET.search(match[1]):
                raise ValueError(
                    f"--{match[1]} would be copied into every report. "
                    "Give credentials through the environment"
                )
            if match[1] in _NEVER_FINISH:
                raise ValueError(f"--{match[1]} cannot be used: each stage waits for a batch job")
        if len(runners := _runners(value)) != 1 or not runners[0]:
            raise ValueError(f"name one runner, such as --runner=FlinkRunner, got {runners}")
        return value

    @field_validator("shared")
    @classmethod
    def _one_folder(cls, value: str) -> str:
        if re.search(r"[*?\[]", value) or value.endswith("://"):
            raise ValueError(f"expected one folder, such as gs://bucket/scratch, got {value!r}")
        return value

    @model_validator(mode="after")
    def _within_reach(self) -> Self:
        if "dataflow" in self.name.lower() and "://" not in self.shared:
            raise ValueError(f"on Dataflow, shared must be a bucket's URL, got {self.shared!r}")
        return self


def _runners(options: tuple[str, ...]) -> list[str]:
    parts = (option.partition("=") for option in options)
    return [value for name, _, value in parts if name == "--runner"]
