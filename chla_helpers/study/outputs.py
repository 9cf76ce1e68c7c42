"""A study's figures, tables and maps on disk, and in the notebook that makes them."""

import shutil
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from IPython import get_ipython
from IPython.display import HTML, Image, display

from ..core.storage import atomic, safe_name, write_bytes, write_csv

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas.io.formats.style import Styler

    from ..evaluation.validation import Validation
    from ..models.card import Card
    from ..models.regressor import Model

_TABLE_ROWS_SHOWN = 40


@dataclass
class Outputs:
    folder: Path
    simulated: bool = False
    frozen_file: Path | None = None

    def _path(self, kind: str, name: str, suffix: str) -> Path:
        return self.folder / kind / (safe_name(name) + suffix)

    def record(self, kind: str, caption: str, **more: object) -> None:
        """Show a caption. The report finds it, with `more`, in the executed notebook."""
        text, entry = textwrap.fill(caption, 100), {"kind": kind, "caption": caption, **more}
        if get_ipython():
            display({"text/plain": text}, raw=True, metadata={"chla": entry})
        else:
            print(text)

    def show(
        self,
        result: "Figure | pd.DataFrame | pd.Series",
        name: str,
        caption: str = "",
        dpi: int = 150,
    ) -> None:
        """Save a figure or a table, and show it over its caption, here and in the report.

        Parameters
        ----------
        result : matplotlib.figure.Figure, pandas.DataFrame or Series
            A figure is saved as PNG and PDF, and a table as CSV and LaTeX.
        name : str
            The file's name, without a suffix.
        caption : str, optional
            Without one, the report leaves the result out.
        dpi : int
            The resolution of the PNG, and of the pictures inside the PDF. Journals ask for 300.
        """
        from ..plots.style import rendered

        if isinstance(result, pd.DataFrame | pd.Series):
            table = self.save(result, name, latex=True)
            html = _for_readers(table.head(_TABLE_ROWS_SHOWN), "html").to_html(table_uuid="")
            if len(table) > _TABLE_ROWS_SHOWN:
                caption += f" These are the first {_TABLE_ROWS_SHOWN} rows; the CSV has all."
            kind, shown = "table", HTML(html)
        else:
            for suffix in ("pdf", "png"):
                content = rendered(result, suffix, self.simulated, dpi=dpi)
                write_bytes(self._path("figures", name, f".{suffix}"), content)
            kind, shown = "figure", Image(content, width=int(90 * result.get_figwidth()))
        if get_ipython():
            display(shown)
            self.record(kind, caption, file=safe_name(name))

    def save(self, table: pd.DataFrame | pd.Series, name: str, latex: bool = False) -> pd.DataFrame:
        """Save a table as CSV in the tables folder, and also as LaTeX if asked. Gives the table."""
        table = pd.DataFrame(table)
        marked = table.assign(data="simulated data") if self.simulated else table
        path = write_csv(self._path("tables", name, ".csv"), marked)
        if latex:
            text = _for_readers(marked, "latex").to_latex(hrules=True)
            write_bytes(path.with_suffix(".tex"), text.encode())
        return table

    def say(self, sentence: str) -> None:
        """Print a finding, and put it in the report."""
        self.record("finding", sentence)

    def verdict(self, judged: "Card | Validation") -> None:
        """Print the verdict of a model's card or of a validation, and head the report with it."""
        self.record("verdict", judged.verdict, useful=bool(judged.useful), credit=judged.credit)

    def write(self, file_name: str, content: bytes) -> Path:
        """Save a file beside the report."""
        name = Path(file_name)
        return write_bytes(self.folder / (safe_name(name.stem) + name.suffix), content)

    def save_model(self, model: "Model", name: str) -> Path:
        """Save a fitted model in the models folder, but never over the study's frozen one."""
        path = self._path("models", name, ".json")
        if self.frozen_file and path.resolve() == self.frozen_file.resolve():
            path = self._path("models", f"{name}-new", ".json")
        return model.save(path)

    def keep(self, raster: Path, name: str) -> Path:
        """Copy a map from the cache to the maps folder.

        Parameters
        ----------
        raster : Path
            From `mapper.map` or `mapper.composite`.
        name : str
            The file's name, without a suffix.

        Returns
        -------
        Path
            The copy.
        """
        with atomic(self._path("maps", name, ".tif")) as scratch:
            shutil.copyfile(raster, scratch)
        return self._path("maps", name, ".tif")


def _for_readers(table: pd.DataFrame, language: str) -> "Styler":
    from ..evaluation.metrics import LABELS

    table = table.reset_index(drop=not any(table.index.names))
    words = [[LABELS.get(word, word) for word in str(name).split()] for name in table]
    table.columns = [" ".join(header).replace("_", " ") for header in words]
    cells = table.astype(object).map(_cell, na_action="ignore").style.hide()
    return cells.format(escape=language, na_rep="").format_index(escape=language, axis=1)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value).removesuffix(" 00:00:00")
