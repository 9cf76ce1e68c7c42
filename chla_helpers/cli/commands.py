"""The `chla` command."""

import os
import sys
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ..core.errors import ChlaError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    help="Map chlorophyll-a from Sentinel-2.",
)


def _option(text: str) -> typer.models.OptionInfo:
    return typer.Option(help=text, show_default=False)


@app.command()
def run(
    study: Annotated[
        str,
        typer.Argument(help="A study file, or a built-in name. Default: ./study.toml, or demo."),
    ] = "",
    workspace: Annotated[Path | None, _option("Where results go. Default: ./workspace")] = None,
    only: Annotated[str, _option("Notebook numbers, such as 1,2,9.")] = "",
    source: Annotated[str, _option("earth-engine or stac, in place of the study's.")] = "",
    quick: Annotated[bool, typer.Option("--quick", help="Use a small training budget.")] = False,
) -> None:
    """Execute the notebooks that the study has inputs for, and write a report."""
    from ..study.study import built_in_studies, load_study
    from .runner import run_study

    if quick:
        os.environ["CHLA_QUICK"] = "1"  # the notebooks' kernels load the study again
    if not study and Path("study.toml").is_file():
        study = "study.toml"
    elif not study:
        print("There is no study.toml here, so this runs the simulated demo.")
        study = "demo"
    loaded = load_study(study, workspace, source=source)
    print(loaded)
    reference = study if study in built_in_studies() else str(loaded.path)
    report = run_study(loaded, reference, only.replace(",", " ").split())
    print(f"Figures: {report.parent / 'figures'}\nReport:  {report}")
    if (status := report.with_name("status.html")).is_file():
        print(f"Status:  {status}")


@app.command()
def init(
    context: typer.Context,
    samples: Annotated[
        Path | None, typer.Argument(help="A CSV, xlsx or point layer of samples.")
    ] = None,
    out: Annotated[Path, _option("The study file to write. Default: study.toml")] = Path(
        "study.toml"
    ),
    timezone: Annotated[str, _option("Of the samples. Default: that of their position.")] = "",
    area: Annotated[
        str, typer.Option("--outline", help="The water body, as a GIS file or W,S,E,N.")
    ] = "",
    waters: Annotated[str, _option("Many waters: named outlines, or names and positions.")] = "",
    stations: Annotated[Path | None, _option("Positions, if the samples have none.")] = None,
    scenes: Annotated[
        str, _option('Local scenes, such as "scenes/*.tif". Default: Earth Engine.')
    ] = "",
    source: Annotated[str, _option("stac is the open catalogue, which needs no account.")] = "",
    catalogue: Annotated[str, _option("Its address, if not Earth Search's.")] = "",
    parameter: Annotated[str, _option("What to map, if not Chl-a.")] = "",
    select: Annotated[str, _option("Its name in a long table, if that differs.")] = "",
    unit: Annotated[str, _option("The unit of that parameter.")] = "",
    date_order: Annotated[str, _option("dmy, mdy or ymd, if the dates are ambiguous.")] = "",
    decimal: Annotated[str, _option("The decimal mark, if the numbers are ambiguous.")] = "",
    date: Annotated[str, _option("The day of sampling, if the file has no dates.")] = "",
    answer: Annotated[
        list[str] | None,
        _option("Answers any other question, as in sheet=Data. It can be repeated."),
    ] = None,
) -> None:
    """Write a commented study file, proposed from your samples, your outline or both."""
    from ..study.starter import propose

    answers = {key: value for key, value in context.params.items() if value}
    for own in ("samples", "out", "answer"):  # every other option answers the question of its name
        answers.pop(own, None)
    if catalogue:
        answers.setdefault("source", "stac")
    answers |= dict(text.partition("=")[::2] for text in answer or [])
    print(propose(out, samples, _ask, answers))
    print(f"Next: chla run {out}, or with --only 1,2,3 for a first look at the inputs.")


@app.command("map")
def map_(
    out: Annotated[
        Path, _option("A folder, or the GeoTIFF to write. Several scenes add their names to it.")
    ],
    scenes: Annotated[
        list[Path] | None, typer.Argument(help="Sentinel-2 L2A files, folders or products.")
    ] = None,
    area: Annotated[str, _option("W,S,E,N or a GIS file, to fetch from the open catalogue.")] = "",
    date: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], help="With --area. Default: the latest clear one."),
    ] = None,
    catalogue: Annotated[str, _option("With --area: its address, if not Earth Search's.")] = "",
    model: Annotated[Path | None, _option("A saved model. Default: the global model.")] = None,
    offset: Annotated[float | None, _option("In DN, such as -1000, if no metadata says.")] = None,
    bands: Annotated[str, _option("All the file's bands in order, such as B2,B3,B4.")] = "",
    scale: Annotated[float | None, _option("The stored value of a reflectance of 1.")] = None,
    outline: Annotated[Path | None, _option("Map only this water, given as a GIS file.")] = None,
    limits: Annotated[
        tuple[float, float] | None, _option("The ends of the colour scale, such as 1 50.")
    ] = None,
    threshold: Annotated[float | None, _option("Of concern. Default: 10 µg/L of Chl-a.")] = None,
) -> None:
    """Map each scene as a GeoTIFF, with a PNG of it beside true colour."""
    from ..core.settings import box_in
    from ..field.outlines import read_outline
    from ..imagery.scenes import open_scene
    from ..models.ensemble import load_model
    from ..models.regressor import global_model
    from ..spectra.parameters import default_threshold
    from .mapping import fetch_scene, map_each

    if bool(area) == bool(scenes) or (scenes and (date or catalogue)):
        raise ChlaError("Give either scenes on disk, or --area with any --date and --catalogue.")
    chosen = load_model(model) if model else global_model()
    threshold = threshold or default_threshold(chosen.card_.parameter, chosen.card_.unit)
    water = read_outline(outline) if outline else None
    band_names = bands.replace(",", " ").split() or None
    opener: Callable = partial(open_scene, offset=offset, bands=band_names, scale=scale)
    if area:
        around = read_outline(box_in(area) or area)
        scene = fetch_scene(around, date and date.date(), catalogue, offset, chosen)
        scenes, opener, water = [Path(scene.date)], lambda _: scene, water or around
    if not map_each(scenes or [], out, chosen, opener, water, limits, threshold):
        raise typer.Exit(1)


def _ask(question: str, unanswered: str) -> str:
    try:
        return input(f"{question}? ").strip()
    except EOFError:
        raise ChlaError(unanswered) from None


def main() -> None:
    try:
        app()
    except ChlaError as error:
        sys.exit(f"Error: {error}")
