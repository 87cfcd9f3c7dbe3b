"""Variants of a config, as they are written on the command line."""

import copy
import typing
from collections.abc import Mapping
from typing import Any

import yaml

from clicktide.schemas.config import Config, validate_config
from clicktide.schemas.errors import InputError
from clicktide.schemas.models import ModelName

AS_CONFIGURED = "default"


def parse_variant(config: Config, model: ModelName, text: str) -> Config:
    """`din`, `item_encoder=none,width=16`, `features.states=3` or `default`."""
    try:
        changes = yaml.safe_load("{" + text.replace("=", ": ") + "}")
    except yaml.YAMLError:
        raise InputError(f"{text!r} is no variant. Write din, or width=16,mlp=[64,32]") from None
    changes.pop(AS_CONFIGURED, None)
    fields = type(getattr(config, model)).model_fields
    for name in [name for name, value in changes.items() if value is None]:
        keys = [key for key, field in fields.items() if name in typing.get_args(field.annotation)]
        if len(keys) != 1:
            choices = " or ".join(f"{key}={name}" for key in keys) or "an encoder, or key=value"
            raise InputError(f"In the variant {text!r}, write {choices} in place of {name}.")
        del changes[name]
        changes[keys[0]] = name
    return with_changes(config, model, changes, f"the variant {text!r}")


def with_changes(config: Config, model: ModelName, changes: Mapping[str, Any], name: str) -> Config:
    """Keys are dotted paths under the model's section, or under `features.`."""
    content = copy.deepcopy(config.model_dump(mode="json", exclude_unset=True))
    for key, value in changes.items():
        *parents, last = str(key if str(key).startswith("features.") else f"{model}.{key}").split(
            "."
        )
        section = content
        for parent in parents:
            section = section.setdefault(parent, {})
            if not isinstance(section, dict):
                raise InputError(f"{name}: {parent} has no keys under it")
        section[last] = value
    return validate_config(content, name)
