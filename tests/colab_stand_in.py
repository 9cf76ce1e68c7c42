"""Colab's upload, which renames a file whose name is taken, and gives each by where it went."""

import itertools
import sys
from pathlib import Path
from unittest.mock import MagicMock


def in_colab(monkeypatch, chosen):
    """`chosen` holds the bytes of the files that the user picks, by name."""

    def upload(target_dir=""):
        saved = {}
        for name, content in chosen.items():
            path = Path(target_dir, name)
            others = (path.with_stem(f"{path.stem} ({n})") for n in itertools.count(1))
            path = next(each for each in itertools.chain([path], others) if not each.exists())
            path.write_bytes(content)
            saved[str(path)] = content
        return saved

    colab = MagicMock()
    colab.files.upload = upload
    monkeypatch.setitem(sys.modules, "google.colab", colab)
    return colab
