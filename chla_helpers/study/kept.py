"""Settings that a notebook's form changed, and that later notebooks are to use too."""

from pathlib import Path

from pydantic import JsonValue, TypeAdapter

from ..core.errors import ChlaError
from ..core.settings import Section, Settings
from ..core.storage import write_bytes

FILE_NAME = "kept-settings.json"
Key = tuple[str, ...]  # such as ("bloom_threshold",) or ("matching", "window_hours")


class KeptSetting(Section):
    key: Key
    value: JsonValue
    in_place_of: JsonValue  # the study file's. Once that is edited, the file counts again

    def __str__(self) -> str:
        return f"{'.'.join(self.key)} = {self.value!r}"


_FILE = TypeAdapter(list[KeptSetting])


def value_of(settings: Settings, key: Key) -> JsonValue:
    value = settings.model_dump(mode="json")[key[0]]
    return value if len(key) == 1 else (value or {}).get(key[1])


def write_kept(
    folder: Path, keys: set[Key], changed: Settings, in_file: Settings
) -> list[KeptSetting]:
    pairs = {key: (value_of(changed, key), value_of(in_file, key)) for key in sorted(keys)}
    kept = [
        KeptSetting(key=key, value=new, in_place_of=old)
        for key, (new, old) in pairs.items()
        if new != old
    ]
    write_bytes(folder / FILE_NAME, _FILE.dump_json(kept, indent=2))
    return kept


def read_kept(folder: Path | None, in_file: Settings) -> list[KeptSetting]:
    if folder is None or not (path := folder / FILE_NAME).is_file():
        return []
    try:
        kept = _FILE.validate_json(path.read_bytes())
        return [each for each in kept if each.in_place_of == value_of(in_file, each.key)]
    except (ValueError, LookupError):
        raise ChlaError(f"{path} is damaged. Delete it, and keep the settings again.") from None


def as_changes(kept: list[KeptSetting]) -> dict[str, object]:
    """As `with_settings` takes them."""
    changes: dict = {}
    for each in kept:
        if len(each.key) == 1:
            changes[each.key[0]] = each.value
        else:
            changes.setdefault(each.key[0], {})[each.key[1]] = each.value
    return changes
