"""A seeded, synthetic shop whose logs have effects of known strength."""

from clicktide.features.simulator.logs import simulate
from clicktide.features.simulator.shop import AUDIENCE_SHOP, Shop

__all__ = ["AUDIENCE_SHOP", "Shop", "simulate"]
