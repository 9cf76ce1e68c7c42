"""In Colab: a study from uploaded files."""

from pathlib import Path

from ..core import colab
from ..core.errors import ChlaError
from ..core.storage import write_bytes
from ..field.outlines import read_layer
from ..field.table_files import LAYER_SUFFIXES
from .starter import propose


def _is_outline(path: Path) -> bool:
    return (
        path.suffix.lower() in LAYER_SUFFIXES
        and read_layer(path).geom_type.str.contains("Polygon").any()
    )


def from_upload(folder: Path) -> Path:
    """In Colab: take uploaded files, and give the study file among them or propose one."""
    print(
        "Choose an outline, samples (with any stations file) or both; or a study file and inputs."
    )
    paths = [
        write_bytes(folder / Path(name).name, content) for name, content in colab.upload().items()
    ]
    if not paths:
        raise ChlaError("Nothing was uploaded. Run the cell again, and choose a file.")
    if studies := [path for path in paths if path.suffix.lower() == ".toml"]:
        target = studies[0]
    else:

        def ask(question: str, option: str) -> str:
            answer = input(f"{question}? ").strip()
            is_a_file = answer in [path.name for path in paths]
            return str(folder / answer) if is_a_file else answer

        def one_of(found: list[Path], role: str) -> Path | None:
            if len(found) < 2:
                return next(iter(found), None)
            return Path(ask(f"Which of {[path.name for path in found]} is the {role}", ""))

        outlines = list(filter(_is_outline, paths))
        samples = one_of([path for path in paths if path not in outlines], "table of samples")
        outline = one_of(outlines, "whole water body")
        target = (samples or outlines[0]).with_suffix(".toml")
        if not target.exists():  # a second upload brings new samples, and keeps the user's edits
            print(propose(target, samples, ask, {"area": outline}))
    print(f"In the next notebooks, set STUDY to {target}")
    return target
