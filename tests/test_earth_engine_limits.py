"""Sign-in, push-back and quota, against a stand-in with the service's limits."""

import json
import os
import re
import subprocess
import sys
import time
from dataclasses import replace

import ee
import numpy as np
import pandas as pd
import pytest
import shapely
from loopback import Server, sign_in
from served import demo_granules, under_cloud

import chla_helpers as ch
from chla_helpers.core.storage import Cache
from chla_helpers.imagery.earth_engine import archive, service

DAY = "2022-09-10"


@pytest.fixture(scope="module")
def granules(demo):
    return demo_granules(demo)


@pytest.fixture
def serve(demo, granules, tmp_path):
    """Gives the demo study on a new stand-in, and that stand-in."""
    servers = []

    def start(served=granules, **restrictions):
        servers.append(Server(served, **restrictions))
        sign_in(servers[-1].url)
        study = demo.with_settings(imagery={"source": "earth-engine"})
        study.cache = Cache(tmp_path / f"cache-{len(servers)}")
        return study, servers[-1]

    yield start
    ee.Reset()
    for server in servers:
        server.__exit__()


def series_of(study, model, days, **zones):
    return ch.zone_series(study.mapper(model), study.zones(**zones), days, 15, 0.2)


def record_model_requests(server):
    """Fills with the text of each request that evaluates a network."""
    seen = []

    def watch(_, body):
        if "Image.matrixMultiply" in (text := json.dumps(body)):
            seen.append(text)

    server.fault = watch
    return seen


IN_COLAB = """
import sys, threading, unittest.mock, ee, loopback, chla_helpers as ch
url, workspace, model, dates = sys.argv[1:]
sys.modules["google.colab"] = unittest.mock.MagicMock()
ee.Authenticate = lambda: print("sign-in on", threading.current_thread().name)
initialize = ee.Initialize
def initialize_on_loopback(project):
    ee.Initialize = initialize
    loopback.sign_in(url)
ee.Initialize = initialize_on_loopback
study = ch.load_study("demo", workspace)
study = study.with_settings(imagery={"source": "earth-engine", "project": "p"})
days = study.imagery.days[: int(dates)]
ch.zone_series(study.mapper(ch.load_model(model)), study.zones(["West"]), days, 15, 0.2)
"""


@pytest.mark.long
def test_a_warm_workspace_signs_in_once_on_the_main_thread(demo, serve, model, tmp_path):
    command = [sys.executable, "-c", IN_COLAB, serve()[1].url, demo.workspace]
    command.append(model.save(tmp_path / "model.json"))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    for dates in ("1", "4"):  # the second run finds the listing and the self-check in the cache
        said = subprocess.check_output([*command, dates], env=environment, text=True)
        assert re.findall("sign-in.*", said) == ["sign-in on MainThread"]


def test_products_with_different_bands_are_mosaicked(serve, granules):
    whole = next(granule for granule in granules if f"{granule.time:%Y-%m-%d}" == DAY)
    study, _ = serve([whole, replace(whole, generated="235958", other_bands=())])
    assert study.imagery.scene(DAY).B3.notnull().mean() > 0.9


@pytest.mark.long
def test_too_many_aggregations_splits_the_work_and_the_size_is_remembered(demo, serve):
    study, server = serve(aggregations=3)
    assert list(study.ledger().fate) == list(demo.ledger().fate)
    assert 0 < len(server.refusals) < 12  # finding the size anew for each piece would take 16


@pytest.mark.parametrize("at_once", [pytest.param(1, marks=pytest.mark.long), 2])
def test_concurrency_steps_down_and_the_job_finishes(demo, serve, model, at_once):
    study, server = serve(at_once=at_once)
    compute = server.compute
    server.compute = lambda *request: time.sleep(0.1) or compute(*request)
    days = demo.imagery.days[:12]
    theirs, ours = (series_of(each, model, days, names=["West"]) for each in (study, demo))
    np.testing.assert_allclose(theirs.estimate, ours.estimate, rtol=1e-4)
    assert study.imagery.throttle.allowed <= at_once
    assert 0 < len(server.refusals) <= service.MOST_AT_ONCE


def test_concurrency_recovers_once_the_service_does():
    throttle = service.Throttle()
    refusals = [ee.EEException("Too Many Requests")]

    def request():
        if refusals:
            raise refusals.pop()

    throttle.send(request)
    assert throttle.allowed == 1
    for _ in range(2 * service.SUCCESSES_BEFORE_STEPPING_UP):
        throttle.send(request)
    assert throttle.allowed == 3


def test_a_wide_model_fits_the_cap_on_a_tile(demo, serve):
    model = ch.BPRegressor(None, hidden=240, steps=1).fit(*demo.training_data()[:2])
    study, server = serve()
    wide = study.with_settings(area=[116.45, 18.96, 116.56, 19.07])
    assert min(wide.imagery.grid().shape) > 256
    assert ch.open_map(wide.mapper(model).map(DAY)).estimate.notnull().any()
    assert not server.refusals


@pytest.mark.long
def test_no_request_is_much_larger_than_those_of_the_self_check(serve, model):
    study, server = serve()
    calls = []
    server.fault = lambda _, body: calls.append(json.dumps(body).count("functionName"))
    mapper = study.mapper(model)
    checked = max(calls[-5:])
    days, zones = study.imagery.days[:12], study.zones(["West"])
    ch.changes(mapper, zones, ch.zone_series(mapper, zones, days[:4], 15, 0.2), 0.2)
    mapper.map(DAY)
    mapper.composite(days, longest_side=50)
    assert 500 < checked < max(calls) < 1.5 * checked


@pytest.mark.parametrize(("tile_scale", "refusals"), [(4, 1), (16, 2)])
@pytest.mark.long
def test_smaller_tiles_are_tried_in_the_self_check_and_remembered(
    demo, serve, model, tile_scale, refusals
):
    study, server = serve(tile_scale=tile_scale)
    days = demo.imagery.days[:12]
    assert list(study.ledger().fate) == list(demo.ledger().fate)
    again = study.with_settings(title="A later notebook")
    again.cache = Cache(study.cache.folder)
    theirs, ours = (series_of(each, model, days, names=["West"]) for each in (again, demo))
    np.testing.assert_allclose(theirs.estimate, ours.estimate, rtol=1e-4)
    assert len(server.refusals) == refusals


@pytest.mark.parametrize(
    "refusal",
    [
        (500, "An internal error has occurred."),
        (400, "Object too large (12345678 bytes)."),
        (400, "Description length exceeds maximum."),
    ],
)
def test_every_error_of_scale_splits_the_request(serve, refusal):
    study, server = serve()
    server.fault = lambda _, body: (
        refusal if body.get("grid", {}).get("dimensions", {}).get("width", 0) > 150 else None
    )
    assert study.imagery.scene(DAY).B3.notnull().mean() > 0.9
    assert server.requests.count("image:computePixels") < 6


def test_a_finely_traced_exclusion_stays_under_the_cap_on_a_request(serve, model, tmp_path):
    study, server = serve()
    circle = study.imagery.outline.centroid.buffer(0.01, quad_segs=60_000)
    (tmp_path / "beds.geojson").write_text(shapely.to_geojson(circle))
    study = study.with_settings(exclude=[str(tmp_path / "beds.geojson")])
    study.cache = Cache(tmp_path / "cache")
    assert (ch.open_map(study.mapper(model).map(DAY))["flags"] // 1024 == 1).any()
    assert not server.refusals


def test_the_model_is_not_evaluated_on_overcast_dates(demo, serve, granules, model):
    events = [g for g in granules if g.time.date() in demo.settings.storm.dates][:3]
    others = [g for g in granules if g not in events][:7]
    study, server = serve([*events, *map(under_cloud, others)])
    seen, mapper, zones = record_model_requests(server), study.mapper(model), study.zones()
    series = ch.zone_series(mapper, zones, study.imagery.days, 15, 0.2)
    ch.changes(mapper, zones, series, 0.2)
    maps = ch.event_maps(study, mapper, series[series.zone == "West"])

    evaluated = set(re.findall(r"\d{8}T\d{6}_\w+", "".join(seen)))
    assert evaluated == {granule.id for granule in events}
    assert series.status.value_counts().to_dict() == {"too few clear pixels": 21, "clear": 9}
    assert sum(isinstance(found, str) for found in maps.values()) == 7
    local = series_of(demo, model, series.date[series.status == "clear"].unique())
    np.testing.assert_allclose(series.estimate.dropna(), local.estimate, rtol=1e-4)


@pytest.mark.long
def test_the_cloud_survey_loses_no_mean_that_local_scenes_give(demo, serve, model):
    days = demo.imagery.days[::3]
    study, _ = serve()
    ours, theirs = (series_of(each, model, days, stations=True) for each in (demo, study))
    pd.testing.assert_frame_equal(
        theirs[["status", "estimate"]], ours[["status", "estimate"]], rtol=1e-4
    )
    assert (ours.status != "clear").sum() > 50


def test_a_long_job_says_its_size_first_and_a_finished_one_does_not(
    serve, model, capsys, monkeypatch
):
    study, server = serve()
    monkeypatch.setattr(archive, "LONG_JOB", 2)
    days = study.imagery.days[:12]
    study.mapper(model).recipe(DAY)
    server.requests.clear()
    capsys.readouterr()
    series = series_of(study, model, days, names=["East"])
    said = capsys.readouterr().out
    dates, pixels, requests = re.findall(r"\d+", said.replace(",", ""))
    assert "Area statistics" in said and int(dates) == len(days)
    assert int(requests) == len(server.requests) - 1  # the other one was the cloud survey
    all_water = series.water_km2.max() * len(days) / 0.0016
    assert int(pixels) == pytest.approx(all_water, rel=0.05)
    series_of(study, model, days, names=["East"])
    assert capsys.readouterr().out == ""
