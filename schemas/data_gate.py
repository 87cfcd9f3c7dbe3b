"""The `data_gate` section of the config."""

from clicktide.schemas.base import Section


class DataGate(Section):
    pass
