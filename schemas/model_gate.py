"""The `model_gate` section of the config."""

from clicktide.schemas.base import Section


class ModelGate(Section):
    pass
