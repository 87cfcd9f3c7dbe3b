"""What is being served. The serving folder is the only authority on that."""

from dataclasses import dataclass

from pydantic import ValidationError

from clicktide.pipeline.versions import Versions
from clicktide.schemas.config import Config
from clicktide.schemas.errors import InputError
from clicktide.schemas.stored import CARD_FILE, Card


@dataclass(frozen=True)
class Version:
    store: Versions
    number: int
    card: Card

    @property
    def path(self) -> str:
        return self.store.path(self.number)


def versions(config: Config, model: str) -> list[Version]:
    """A model's versions, the live one first."""
    store = Versions(config.serving_path, model)
    return [_version(store, number) for number in reversed(store.numbers())]


def live_version(config: Config, model: str) -> Version | None:
    store = Versions(config.serving_path, model)
    return None if (number := store.live()) is None else _version(store, number)


def _version(store: Versions, number: int) -> Version:
    try:
        return Version(store, number, Card.model_validate_json(store.read(number, CARD_FILE)))
    except ValidationError:
        raise InputError(
            f"{store.path(number)}/{CARD_FILE} is damaged, or comes from a newer clicktide. "
            "Upgrade clicktide, or move that version away."
        ) from None


def require_live(config: Config, model: str) -> Version:
    if (live := live_version(config, model)) is None:
        raise InputError(f"{config.serving_path} has no {model} yet. Use `clicktide run` first.")
    return live


def earlier_weights(newest_first: list[Version]) -> Version | None:
    """Where a rollback goes: the newest version with other weights, never rolled back."""
    if not newest_first:
        return None
    live = newest_first[0].card
    rejected = {live.weights_id, *live.rolled_back}
    return next((old for old in newest_first if old.card.weights_id not in rejected), None)
