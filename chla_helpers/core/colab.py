"""The few things that differ in Google Colab."""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

DRIVE = Path("/content/drive")


def in_colab() -> bool:
    return "google.colab" in sys.modules


def secret(name: str) -> str | None:
    if in_colab():
        from google.colab import userdata

        with suppress(Exception):  # a secret that is absent, or that this notebook may not read
            return userdata.get(name)
    return None


def mount_drive_for(*paths: str | Path) -> None:
    wanted = any(Path(path).is_relative_to(DRIVE) for path in paths)
    if in_colab() and wanted and not (DRIVE / "MyDrive").exists():
        from google.colab import drive

        drive.mount(str(DRIVE))


def upload() -> dict[str, bytes]:
    """Into an empty folder, or Colab would rename a file that it has seen before."""
    from google.colab import files

    with tempfile.TemporaryDirectory() as folder:
        return files.upload(target_dir=folder)
