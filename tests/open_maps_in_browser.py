"""Open the interactive maps in JupyterLab in Chromium, offline, and save screenshots.

    python tests/open_maps_in_browser.py FOLDER PYTHON

Run it where jupyterlab, jupyterlab_widgets, jupyter_leaflet, anywidget and playwright are
installed, with chromium on PATH. PYTHON is the interpreter that has chla_helpers.
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

SET_UP = """
import chla_helpers as ch
from loopback import sign_in
from loopback.tiles import TileServer
from notebook_code import definitions
from served import demo_granules

local = ch.load_study("demo", "workspace")
sign_in(TileServer(demo_granules(local)).url)
served = local.with_settings(imagery={"source": "earth-engine"})
model, measured, settings = local.model(), local.matchups().value, local.settings
day, bloom_area = ch.clearest_day(local), settings.bloom.areas[0]
cells, scene = definitions(2), local.imagery.scene(day)
bands = ch.bands_in(scene)
image = cells.sentinel2_image(local.imagery.outline, day, settings.timezone, bands)
corrected, remote = cells.remove_glint(scene[bands], 0.5), cells.remove_glint_ee(image, 0.5)
local_layers = cells.local_layers(scene, corrected, cells.find_water(corrected, 0))
served_layers = cells.server_layers(image, remote, cells.find_water_ee(remote, 0))
area = local.inputs.areas()[bloom_area]
"""
CALLS = {
    "scene": "ch.plots.layer_map({0}.imagery, {0}_layers, scene.date)",
    "storm": "ch.plots.dates_map({0}.mapper(model), settings.storm.dates, None, measured)",
    "bloom": "ch.plots.dates_map({0}.mapper(model), settings.bloom.dates, area, measured)",
}
CELLS = {
    f"{kind}_{study}": call.format(study)
    for kind, call in CALLS.items()
    for study in ("local", "served")
}
OFFLINE = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
]
TILES_LOADED = "map => [...map.querySelectorAll('img')].every(picture => picture.complete)"


@contextmanager
def jupyterlab(folder, python, cells):
    """Serve a notebook of `cells`, and give its address."""
    kernel = {
        "argv": [python, "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "display_name": "maps",
        "language": "python",
        "env": {"PYTHONPATH": str(Path(__file__).resolve().parent), "CHLA_NO_PROGRESS": "1"},
    }
    (folder / "kernels/maps").mkdir(parents=True, exist_ok=True)
    (folder / "kernels/maps/kernel.json").write_text(json.dumps(kernel))
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    notebook.metadata.kernelspec = {"name": "maps", "display_name": "maps"}
    nbformat.write(notebook, folder / "maps.ipynb")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token = secrets.token_hex()
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--port={port}",
        "--log-level=ERROR",
        "--expose-app-in-browser",
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    variables = os.environ | {"JUPYTER_PATH": str(folder), "JUPYTER_TOKEN": token}
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=folder, env=variables) as lab:
        try:
            while lab.poll() is None and not is_listening(port):
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/lab/tree/maps.ipynb?reset&token={token}"
        finally:
            lab.terminate()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running_notebook(address):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        # Tall, because JupyterLab only draws the cells in view.
        page = browser.new_page(viewport={"width": 1300, "height": 6000})
        page.set_default_timeout(180_000)
        page.on("pageerror", lambda error: print("Script error:", error))
        page.goto(address)
        page.get_by_text("maps | Idle").wait_for()
        page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
        yield page


def drawn_map(page, cell_number):
    cell = page.locator(".jp-CodeCell").nth(cell_number)
    cell.locator(".leaflet-container, [data-mime-type$=stderr]").first.wait_for()
    if not cell.locator(".leaflet-container").count():
        raise RuntimeError(cell.inner_text())
    view = cell.locator(".leaflet-container")
    page.wait_for_timeout(1500)  # layers arrive after the controls
    page.wait_for_function(TILES_LOADED, arg=view.element_handle())
    page.wait_for_timeout(500)  # tiles fade in
    return view


def main(folder, python):
    with (
        jupyterlab(folder, python, [SET_UP, *CELLS.values()]) as address,
        running_notebook(address) as page,
    ):
        for cell_number, name in enumerate(CELLS, 1):
            drawn_map(page, cell_number).screenshot(path=folder / f"{name}.png")
            print(folder / f"{name}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), str(Path(sys.argv[2]).absolute()))
