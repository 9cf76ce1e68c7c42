"""Writes that cannot leave half a file, and a cache that cannot serve a wrong one."""

import hashlib
import io
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from pydantic import BaseModel

from .errors import ChlaError, rounded

_SIDECARS = [".dbf", ".prj", ".cpg", ".hdr"]  # of shapefiles and ENVI rasters


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """A scratch path that replaces `path` only if the block finishes."""
    path = Path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
            yield (scratch := Path(folder, path.name))
            scratch.replace(path)
    except OSError as error:
        raise ChlaError(
            f"Could not write {path} ({error.strerror or error}). Check the free space and the "
            "permissions there; any earlier copy is untouched."
        ) from error


def write_bytes(path: str | Path, content: bytes) -> Path:
    with atomic(path) as scratch:
        scratch.write_bytes(content)
    return Path(path)


def render(template: str, **values: object) -> str:
    """Fill in a page of the package. Whatever goes into it stays text."""
    return _pages().get_template(template).render(**values)


@cache
def _pages() -> jinja2.Environment:
    pages = jinja2.Environment(loader=jinja2.PackageLoader("chla_helpers", ""), autoescape=True)
    pages.filters["rounded"] = rounded
    return pages


def safe_name(text: str) -> str:
    """A file name for a user's label. Labels that differ get names that differ."""
    name = re.sub(r"[^\w-]+", "_", text)[:60]
    return name if name == text else f"{name}-{digest(text)[:6]}"


def write_csv(path: str | Path, table: pd.DataFrame) -> Path:
    """A CSV whose text stays text in a spreadsheet."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[-=+@\t\r]", cell) else cell

    table = table.reset_index() if any(table.index.names) else table.copy()
    for name in table.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
        table[name] = table[name].map(as_text)
    headers = [" ".join(name).strip() if isinstance(name, tuple) else name for name in table]
    table.columns = [as_text(header) for header in headers]
    return write_bytes(path, table.to_csv(index=False).encode("utf-8-sig"))


def digest(*parts: object) -> str:
    """A hash of settings, arrays and tables."""
    return hashlib.sha256(
        json.dumps(parts, default=_json_ready, sort_keys=True).encode()
    ).hexdigest()


def _json_ready(part: object) -> object:
    if isinstance(part, BaseModel):
        return part.model_dump(mode="json")
    if isinstance(part, pd.DataFrame | pd.Series):
        rows = pd.util.hash_pandas_object(part, index=False).to_numpy()
        return [list(pd.DataFrame(part)), part.attrs, rows]
    if isinstance(part, np.ndarray):
        content = part.astype(str) if part.dtype == object else part
        return [part.shape, hashlib.sha256(content.tobytes()).hexdigest()]
    return str(part)


@cache
def code_digest() -> str:
    """Stands for the package's version, and also tells two commits of one version apart."""
    files = sorted(Path(__file__).parents[1].rglob("*.*"))
    return digest([_sha256(path) for path in files if path.suffix in (".py", ".toml", ".json")])


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(*paths: Path | None) -> str:
    """Stands for some inputs in a cache key. Any write to them, or to a sidecar, changes it."""
    stamps = []
    for path in filter(None, paths):
        sidecars = [f"{path}.aux.xml", *(path.with_suffix(suffix) for suffix in _SIDECARS)]
        for file in [path, *(sorted(path.rglob("*")) if path.is_dir() else sidecars)]:
            with suppress(OSError):
                stat = os.stat(file)  # noqa: PTH116
                stamps.append([str(file), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
    return digest(stamps)


class Cache:
    """Results stored under a hash of all that made them. With no folder, nothing is stored."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = None if folder is None else Path(folder)
        self._in_memory: dict[str, tuple[str, Any]] = {}

    def path(self, name: str, key: object, suffix: str = "") -> Path | None:
        if self.folder is None:
            return None
        return self.folder / name / (digest(code_digest(), key)[:32] + suffix)

    def get(self, name: str, key: object) -> bytes | None:
        if path := self.path(name, key):
            with suppress(FileNotFoundError):
                stored = path.read_bytes()
                checksum, content = stored[:32], stored[32:]
                if hashlib.sha256(content).digest() == checksum:
                    return content
        return None

    def has(self, name: str, key: object) -> bool:
        return self.get(name, key) is not None

    def put(self, name: str, key: object, content: bytes) -> bytes:
        if path := self.path(name, key):
            write_bytes(path, hashlib.sha256(content).digest() + content)
        return content

    def text(self, name: str, key: object, compute: Callable[[], str]) -> str:
        return (self.get(name, key) or self.put(name, key, compute().encode())).decode()

    def table(self, name: str, key: object, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        content = self.get(name, key) or self.put(name, key, compute().to_parquet())
        return pd.read_parquet(io.BytesIO(content))

    def file(self, name: str, key: object, suffix: str, write: Callable[[Path], object]) -> Path:
        """A result too large to hold in memory. `write` must be atomic."""
        path = self.path(name, key, suffix)
        assert path, "a file needs a cache folder"
        if not path.is_file() or self.get(name, key) != _sha256(path).encode():
            write(path)
            self.put(name, key, _sha256(path).encode())
        return path

    def live[Result](self, name: str, key: object, make: Callable[[], Result]) -> Result:
        """An object that cannot be stored, such as an open scene. Only the latest is held."""
        held = self._in_memory.get(name)
        if held is None or held[0] != digest(key):
            held = self._in_memory[name] = digest(key), make()
        return held[1]
