"""A new study from a notebook's form: a box, a drawn shape or uploaded files."""

from pathlib import Path

import shapely
from IPython.display import display

from ..core.errors import ChlaError
from ..core.runtime import in_colab, upload
from ..core.settings import box_in
from ..core.storage import digest, write_bytes
from ..field.outlines import read_layer
from ..field.table_files import LAYER_SUFFIXES
from .starter import lists_waters, propose


def _is_outline(path: Path) -> bool:
    return (
        path.suffix.lower() in LAYER_SUFFIXES
        and read_layer(path).geom_type.str.contains("Polygon").any()
    )


def new_study(how: str, folder: Path, source: str | None) -> Path:
    """`how` is a box, "draw" or "upload". Gives the study file."""
    if how == "draw":
        from ..plots.interactive import drawing_map

        display(drawing_map(lambda shape: f"Set STUDY to {_from_shape(shape, folder, source)}"))
        raise ChlaError("Draw around your water. The map then says what to set STUDY to.")
    if box := box_in(how):
        return _from_shape(shapely.box(*box), folder, source)
    if not in_colab():
        raise ChlaError("Uploads are for Colab. Here, make a study file with `chla init`.")
    return _from_upload(folder, source)


def _from_shape(shape: shapely.Geometry, folder: Path, source: str | None) -> Path:
    """The same shape gives the same study, with any edits that it has had."""
    target = folder / f"water-{digest(shape.wkb_hex)[:6]}.toml"
    if not target.exists():
        outline = write_bytes(target.with_suffix(".geojson"), shapely.to_geojson(shape).encode())
        title = f"The water at latitude {shape.centroid.y:.3f}, longitude {shape.centroid.x:.3f}"
        propose(target, None, lambda *_: "", {"area": outline, "source": source, "title": title})
    return target


def _from_upload(folder: Path, source: str | None) -> Path:
    """Give the study file among the uploaded files, or propose one."""
    print(
        "Choose an outline or a list of waters, samples, or both; or a study file and its inputs."
    )
    paths = [write_bytes(folder / Path(name).name, content) for name, content in upload().items()]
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

        def is_waters(path: Path) -> bool:
            question = f"Is {path.name} a list of separate waters, each to watch alone (yes or no)"
            return lists_waters(path) and ask(question, "").lower().startswith("y")

        waters = next(filter(is_waters, paths), None)
        outlines = [path for path in paths if path != waters and _is_outline(path)]
        tables = [path for path in paths if path not in (waters, *outlines)]
        samples, outline = one_of(tables, "table of samples"), one_of(outlines, "whole water body")
        target = (samples or waters or outlines[0]).with_suffix(".toml")
        if not target.exists():  # a second upload brings new samples, and keeps the user's edits
            print(
                propose(target, samples, ask, {"area": outline, "waters": waters, "source": source})
            )
    print(f"In the next notebooks, set STUDY to {target}")
    return target
