"""The files that a study names: found beside it, downloaded, or simulated."""

import glob
import os
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import ChlaError
from . import manifest

DEMO_PREFIX = "demo:"


@dataclass
class Files:
    study_file: Path
    workspace: Path
    simulated: bool

    def find(self, *patterns: str) -> list[Path]:
        """Paths and wildcards are relative to the study file; `manifest:` ones are downloaded."""
        return list(dict.fromkeys(path for pattern in patterns for path in self._matches(pattern)))

    def scenes(self, *patterns: str) -> list[Path]:
        """Without the side files that a wildcard also matches, such as Thumbs.db."""
        from ..imagery.scene_files import RASTER_SUFFIXES

        found, suffixes = self.find(*patterns), {*RASTER_SUFFIXES, ".zip"}
        return [path for path in found if path.is_dir() or path.suffix.lower() in suffixes] or found

    def one(self, pattern: str) -> Path:
        found = self.find(pattern)
        if len(found) > 1:
            name = self.study_file.name
            raise ChlaError(f"{name} needs one file for {pattern!r}, not {len(found)}.")
        return found[0]

    def optional(self, pattern: str | None) -> Path | None:
        return self.one(pattern) if pattern else None

    def _matches(self, pattern: str) -> list[Path]:
        if pattern.startswith(manifest.PREFIX):
            return manifest.fetch(pattern.removeprefix(manifest.PREFIX))
        folder = self.study_file.parent
        if pattern.startswith(DEMO_PREFIX):
            folder, pattern = self._demo_folder(), pattern.removeprefix(DEMO_PREFIX)
        exact = folder / Path(pattern).expanduser()
        if exact.exists():
            return [exact]
        # Path.glob takes no absolute pattern.
        names = glob.glob(os.path.expanduser(pattern), root_dir=folder, recursive=True)  # noqa: PTH111, PTH207
        if not names:
            name = self.study_file.name
            raise ChlaError(f"{name} names {pattern!r}, but {exact} matches nothing.")
        return [folder / name for name in sorted(names)]

    def _demo_folder(self) -> Path:
        if not self.simulated:
            raise ChlaError("A study that uses the demo's files must state simulated = true.")
        from ..demo.files import demo_folder

        return demo_folder(self.workspace)
