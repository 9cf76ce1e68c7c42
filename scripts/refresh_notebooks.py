"""Run the notebooks on the demo, and store their outputs. Arguments pick some by number."""

import base64
import io
import os
import re
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
WIDEST = 1100  # pixels: GitHub shows no more


def smaller(png: str) -> str:
    picture = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    picture.thumbnail((WIDEST, 4 * WIDEST), Image.Resampling.LANCZOS)
    # An octree keeps rare colours, such as those of a legend.
    picture = picture.quantize(256, Image.Quantize.FASTOCTREE)
    picture.save(file := io.BytesIO(), "png", optimize=True)
    return base64.b64encode(file.getvalue()).decode()


def failed_checks(notebook: nbformat.NotebookNode) -> list[int]:
    """The numbers of the cells whose check printed anything but True."""
    return [
        number
        for number, cell in enumerate(notebook.cells)
        for output in cell.get("outputs", [])
        if re.search(r"Same as the package: (?!True)", output.get("text", ""))
    ]


def refresh(path: Path, folder: str) -> None:
    notebook = nbformat.read(path, 4)
    options = {"record_timing": False, "store_widget_state": False, "coalesce_streams": True}
    NotebookClient(notebook, resources={"metadata": {"path": folder}}, **options).execute()
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [each for each in cell.outputs if each.get("name") != "stderr"]
        for output in cell.get("outputs", []):  # what only the report reads
            output.get("metadata", {}).pop("chla", None)
            if "text" in output:
                output.text = output.text.replace(folder, "/content")
        for shown in (each.data for each in cell.get("outputs", []) if "data" in each):
            if "image/png" in shown:
                shown["image/png"] = smaller(shown["image/png"])
    if failed := failed_checks(notebook):
        sys.exit(f"{path.name} was not stored, since it disagrees with the package: {failed}")
    nbformat.write(notebook, path)
    print(f"{path.name}: {path.stat().st_size / 1e6:.2f} MB", flush=True)


def main(numbers: list[str]) -> None:
    os.environ["CHLA_NO_PROGRESS"] = "1"
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder:
        for path in sorted(NOTEBOOKS.glob("*.ipynb")):
            if not numbers or int(path.name[:2]) in map(int, numbers):
                refresh(path, folder)


if __name__ == "__main__":
    main(sys.argv[1:])
