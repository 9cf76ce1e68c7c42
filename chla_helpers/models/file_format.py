"""Models on disk: versioned JSON with a checksum, and never pickle."""

import hashlib
import json
from typing import Any, Literal, Self

from ..core.errors import ChlaError
from ..core.settings import Section, validated
from .card import Card
from .fitted_network import Array, FittedNetwork

FORMAT = 4  # earlier formats are the same without some of the fields that have a default


class StoredModel(Section):
    format: Literal[1, 2, 3, 4] = 4
    kind: Literal["BPRegressor", "ChlaRegressor", "GlobalModel"]
    parameters: dict[str, Any]
    columns: list[str] | int  # their names, or just how many there were
    card: Card
    predictor: FittedNetwork
    history: Array | None
    tuning: dict[str, float | int] | None

    def to_json(self) -> str:
        content = self.model_dump(mode="json")
        return json.dumps(content | {"sha256": _checksum(content)})

    @classmethod
    def from_json(cls, text: str | bytes, source: str) -> Self:
        try:
            content = dict(json.loads(text))
        except (ValueError, TypeError, RecursionError):
            raise ChlaError(f"{source} is damaged, or is not a saved model.") from None
        if isinstance(content.get("format"), int) and content["format"] > FORMAT:
            raise ChlaError(f"{source} was saved by a newer release. Upgrade chla_helpers.")
        if content.pop("sha256", None) != _checksum(content):
            raise ChlaError(f"{source} is damaged or was edited: its checksum differs.")
        return validated(cls, content, source)


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
