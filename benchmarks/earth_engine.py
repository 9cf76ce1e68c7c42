"""The requests that Hong Kong's notebook 09 makes of the stand-in, with 300 dates at 20 m.

Only the count matters here, so the stand-in computes every 32nd pixel and repeats it.
"""

import contextlib
import io
import json
import tempfile
from collections import Counter
from unittest import mock

import nbformat
import numpy as np
import pandas as pd
from loopback import Server, server, sign_in, tables
from notebook_code import notebook_path
from served import hong_kong_granules

STEP = 32
PIXELS = server._pixels


def rough_pixels(image: object, body: dict) -> bytes:
    size, place = body["grid"]["dimensions"], body["grid"]["affineTransform"]
    height, width = size["height"], size["width"]
    size.update(height=-(-height // STEP), width=-(-width // STEP))
    place.update(scaleX=place["scaleX"] * STEP, scaleY=place["scaleY"] * STEP)
    coarse = np.load(io.BytesIO(PIXELS(image, body)))
    np.save(content := io.BytesIO(), coarse.repeat(STEP, 0).repeat(STEP, 1)[:height, :width])
    return content.getvalue()


def rough_sums(crsTransform: list[float] | None = None, **arguments: object) -> list:
    if crsTransform is None:
        return tables.reduce_regions(**arguments)
    coarse = list(np.multiply(crsTransform, [STEP, 1, 1, 1, STEP, 1]))
    features = tables.reduce_regions(crsTransform=coarse, **arguments)
    for facts in (feature.properties for feature in features):
        facts.update({name: facts[name] * STEP**2 for name in facts if name != "n"})
    return features


def main() -> None:
    days = pd.date_range(end="2022-12-31", periods=300, freq="5D")
    cells = nbformat.read(notebook_path(9), 4).cells[2:]
    form, *code = (cell.source for cell in cells if cell.cell_type == "code")
    job, requests, calls = [""], Counter[str](), Counter[str]()

    class Announcements(io.StringIO):
        def write(self, text: str) -> int:
            if text.startswith("» "):
                job[0] = text.removeprefix("» ").split(":")[0]
            return len(text)

    def count(_method: str, body: dict) -> None:
        requests[job[0]] += 1
        calls[job[0]] = max(calls[job[0]], json.dumps(body).count("functionName"))

    with (
        Server(hong_kong_granules(days)) as stand_in,
        tempfile.TemporaryDirectory() as workspace,
        mock.patch.object(server, "_pixels", rough_pixels),
        mock.patch("chla_helpers.imagery.earth_engine.archive._compare"),
        mock.patch("chla_helpers.imagery.earth_engine.archive.LONG_JOB", 1),
        contextlib.redirect_stdout(Announcements()),
    ):
        sign_in(stand_in.url)
        stand_in.fault, stand_in.algorithms["Image.reduceRegions"] = count, rough_sums
        exec("\n".join([form, f"STUDY, WORKSPACE = 'hong-kong', {workspace!r}", *code]), {})
    print(pd.DataFrame({"requests": requests, "calls in the largest": calls}))
    print(f"In all: {requests.total()} requests.")


if __name__ == "__main__":
    main()
