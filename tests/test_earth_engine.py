import json
import os
import subprocess
import sys
from dataclasses import replace
from datetime import date

import ee
import numpy as np
import pandas as pd
import pytest
import rasterio
from loopback import Server, from_file, sign_in
from served import demo_granules, hong_kong_granules

import chla_helpers as ch
from chla_helpers.imagery import shadow
from chla_helpers.imagery.earth_engine import service
from chla_helpers.imagery.earth_engine.queries import Pixels
from chla_helpers.imagery.earth_engine.service import find_project
from chla_helpers.imagery.grids import Grid

DAY = "2022-09-10"
MEMORY = 400, "User memory limit exceeded."


@pytest.fixture(scope="module")
def granules(demo):
    return demo_granules(demo)


@pytest.fixture
def server(granules):
    with Server(list(granules)) as running:
        sign_in(running.url)
        yield running
    ee.Reset()


@pytest.fixture
def remote(demo, server, tmp_path):
    study = demo.with_settings(imagery={"source": "earth-engine"})
    study.cache = type(demo.cache)(tmp_path / "cache")
    return study


@pytest.fixture
def autumn(demo, remote):
    """A few dates of the study from each source, which is enough for most tests of matchups."""
    return [changed(each, start="2022-09-01", end="2022-11-30") for each in (demo, remote)]


def changed(study, **changes):
    other = study.with_settings(**changes)
    other.cache = study.cache
    return other


def assert_same_maps(local, remote):
    ours, theirs = ch.open_map(local), ch.open_map(remote)
    theirs = theirs.sel(x=ours.x, y=ours.y)
    assert np.isfinite(ours.estimate).mean() > 0.1
    np.testing.assert_array_equal(theirs["flags"], ours["flags"])
    for name in ours:
        np.testing.assert_allclose(theirs[name], ours[name], rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("pixels", [pytest.param(1, marks=pytest.mark.long), 3])
def test_matchups_equal_the_local_ones(demo, remote, autumn, pixels):
    studies = (demo, remote) if pixels == 1 else autumn
    ours, theirs = (changed(s, matching={"pixels": pixels}).ledger() for s in studies)
    assert list(theirs.fate) == list(ours.fate)
    assert {"matched", "cloud", "land"} <= set(theirs.fate)  # masked stations stay, with a reason
    columns = [*ch.bands_in(ours), "flags", "gap_hours"]
    pd.testing.assert_frame_equal(theirs[columns], ours[columns], atol=1e-6)


def test_the_mndwi_threshold_reaches_matchups_and_maps_from_both_sources(autumn, model):
    demo, remote = autumn
    strict = [changed(s, preprocessing={"mndwi_threshold": 0.75}) for s in (demo, remote)]
    ours, theirs = (study.ledger().fate for study in strict)
    assert list(theirs) == list(ours)
    assert (ours == "land").sum() > (demo.ledger().fate == "land").sum()
    paths = [study.mapper(ch.global_model()).map("2022-09-10") for study in strict]
    assert_same_maps(*paths)
    usual = ch.open_map(demo.mapper(ch.global_model()).map("2022-09-10"))
    assert ch.open_map(paths[0]).estimate.count() < usual.estimate.count()
    with pytest.raises(ch.ChlaError, match="same preprocessing"):
        strict[0].mapper(model)
    assert strict[0].mapper(ch.global_model()).model.hash != ch.global_model().hash


@pytest.mark.parametrize("kind", ["model", "paper_model"])
def test_maps_equal_the_local_ones(demo, remote, kind, request):
    fitted = request.getfixturevalue(kind)
    for day in (DAY, "2021-05-25"):  # with and without the offset; the second has a bloom
        assert_same_maps(demo.mapper(fitted).map(day), remote.mapper(fitted).map(day))


def test_composites_and_area_statistics_equal_the_local_ones(demo, remote, model, server):
    days = demo.settings.storm.dates[:2]
    assert_same_maps(demo.mapper(model).composite(days), remote.mapper(model).composite(days))
    server.requests.clear()
    ours, theirs = (
        ch.zone_series(s.mapper(model), s.zones(stations=True), days, 5, 0.2)
        for s in (demo, remote)
    )
    pd.testing.assert_frame_equal(theirs, ours, rtol=1e-4, atol=1e-6)
    # Dates share their requests, and no pixel is downloaded.
    assert set(server.requests) == {"table:computeFeatures"} and len(server.requests) <= 7


@pytest.mark.long
def test_real_parana_scenes_give_the_local_result(data, tmp_path, monkeypatch):
    # These scenes lack SCL. Earth Engine's always have it, so no shadow is estimated there.
    monkeypatch.setattr(shadow, "_tile_shadow", lambda *_: np.zeros(1))
    local = ch.load_study("parana", tmp_path / "local")
    scenes = [
        from_file(p, f"{p.stem}T140000Z", "21JUK", -1000) for p in sorted(data.glob("parana/*.tif"))
    ]
    remote = ch.load_study("parana", tmp_path).with_settings(
        imagery={"source": "earth-engine", "pixel_size": 10}
    )
    with Server(scenes) as server:
        sign_in(server.url)
        ours, theirs = local.ledger(), remote.ledger()
        assert list(theirs.fate) == list(ours.fate)
        bands = ch.bands_in(ours)
        pd.testing.assert_frame_equal(theirs[bands], ours[bands], atol=1e-6)
        fitted = ch.ChlaRegressor(random_state=0).fit(*local.training_data())
        for day in ("2024-12-16", "2023-12-12"):
            assert_same_maps(local.mapper(fitted).map(day), remote.mapper(fitted).map(day))


@pytest.mark.long
def test_hong_kong_needs_few_requests_with_the_self_check(data, tmp_path):
    with Server(hong_kong_granules()) as server:
        sign_in(server.url)
        study = ch.load_study("hong-kong", tmp_path / "whole")
        whole, matchups = study.ledger(), study.matchups()
        assert len(study.samples()) == 5754 and len(study.imagery.granules) == 756
        assert len(server.requests) <= 30
        assert len(matchups) > 200 and (whole.fate == "cloud").any()
        assert not matchups.duplicated(["station", "date"]).any()


@pytest.mark.long
def test_matchups_resume_after_a_kill(demo, server, tmp_path):
    script = (
        "import sys, chla_helpers as ch, loopback; loopback.sign_in(sys.argv[1])\n"
        "from chla_helpers.imagery.earth_engine import archive, queries\n"
        "queries.POINTS_AT_ONCE = 100\n"
        "archive.EarthEngineImagery.workers = 1\n"
        "study = ch.load_study('demo', sys.argv[2], source='earth-engine')\n"
        "study = study.with_settings(start='2022-09-01', end='2023-06-30')\n"
        "study.matchups().to_pickle(sys.argv[2] + '/matchups')"
    )
    inputs = demo.inputs.files.one("demo:scenes").parent
    (tmp_path / inputs.name).symlink_to(inputs)
    command = [sys.executable, "-c", script, server.url, str(tmp_path)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    process, pixels = subprocess.Popen(command, env=environment), tmp_path / "cache/pixels"
    server.fault = lambda *_: process.kill() if len(list(pixels.glob("*"))) > 1 else None
    assert process.wait() == -9
    stored = len(list(pixels.glob("*")))
    server.requests.clear()
    server.fault = lambda *_: None
    subprocess.run(command, env=environment, check=True)
    pieces = len(list(pixels.glob("*")))
    assert 0 < stored < pieces
    assert server.requests.count("table:computeFeatures") == pieces - stored
    resumed, whole = pd.read_pickle(tmp_path / "matchups"), demo.matchups()
    whole = whole[whole.date.between("2022-09-01", "2023-06-30")].reset_index(drop=True)
    columns = ["station", "time", "value", *ch.bands_in(whole)]
    pd.testing.assert_frame_equal(resumed[columns], whole[columns], atol=1e-6)


def test_the_last_day_is_included_and_the_next_is_not(remote):
    days = changed(remote, start=date(2022, 9, 5), end=date(2022, 9, 14)).imagery.days
    assert days == list(pd.to_datetime(["2022-09-05", DAY]))
    assert changed(remote, end=date(2022, 9, 10)).imagery.days[-1] == pd.Timestamp(DAY)


@pytest.mark.long
def test_a_listing_beyond_5000_granules_is_paged(remote, server, granules):
    first = granules[0]
    server.granules = [replace(first, time=first.time + pd.Timedelta(hours=n)) for n in range(5200)]
    assert len(remote.imagery.granules) == 5200


def test_two_complementary_products_of_one_pass_are_both_used(autumn, server, granules, model):
    demo, remote = autumn
    whole = next(g for g in granules if f"{g.time:%Y-%m-%d}" == DAY)
    left, bottom, right, top = whole.bounds
    server.granules = [
        replace(whole, bounds=(left, bottom, left + 5000, top)),
        replace(whole, bounds=(left + 3000, bottom, right, top), generated="235958"),
    ]
    ours = demo.ledger().query("date == @DAY")
    assert list(remote.ledger().fate[ours.index]) == list(ours.fate)
    assert_same_maps(demo.mapper(model).map(DAY), remote.mapper(model).map(DAY))


def test_negative_reflectance_after_glint_keeps_its_pixel(remote, server, granules, model):
    def glinty(band, x, y):
        return np.full(len(x), {"B3": 900, "B11": 700, "SCL": 6}.get(band, 100))

    server.granules = [replace(g, values=glinty) for g in granules if f"{g.time:%Y-%m-%d}" == DAY]
    matched = remote.matchups()
    np.testing.assert_allclose(
        matched[["B4", "B3", "B11"]].mean(), [-0.025, 0.055, 0.035], atol=1e-7
    )
    assert ch.open_map(remote.mapper(model).map(DAY)).estimate.notnull().mean() > 0.9


def test_cloud_score_masks_where_it_exists_and_leaves_other_scenes_to_scl(autumn, server):
    demo, remote = autumn
    at = next(n for n, each in enumerate(server.granules) if f"{each.time:%Y-%m-%d}" == DAY)
    hazy = server.granules[at] = replace(
        server.granules[at], cloud_score=lambda _, x, y: x * 0 + 0.3
    )
    ledger = changed(remote, imagery={"cloud_score": 0.6}).ledger()
    first = ledger.date == hazy.time.tz_localize(None).normalize()
    assert set(ledger.fate[first]) == {"cloud", "outside the window"}
    assert list(ledger.fate[~first]) == list(demo.ledger().fate[~first])


def test_a_fully_clouded_date_is_named_and_gets_no_mean(remote, server, granules, model):
    server.granules = [
        replace(g, values=lambda b, x, y: x * 0 + (9 if b == "SCL" else 4000)) for g in granules
    ]
    series = ch.zone_series(remote.mapper(model), remote.zones(), [DAY, "2022-09-11"], 10, 0.2)
    assert list(series.status.unique()) == ["too few clear pixels", "no scene"]
    assert series.estimate.isna().all()
    with pytest.raises(ch.ChlaError, match=r"no scene on 2022-09-11.*2022-09-10"):
        remote.mapper(model).map("2022-09-11")


def test_a_large_map_comes_in_tiles_below_the_download_limit(remote, server):
    wide = changed(remote, area=[116.3, 18.9, 116.7, 19.2])
    scene = wide.imagery.preview(lambda scene: dict(scene(DAY)))
    assert scene.B3.isnull().mean() > 0.9  # masked pixels come back as NaN, not as zero
    grid = Grid.around(wide.inputs.outline(), 40)._replace(width=1100, height=1000)
    assert wide.imagery.read(lambda scene: dict(scene(DAY)), grid)["B3"].shape == (1000, 1100)


@pytest.mark.long
def test_memory_errors_split_the_work(demo, remote, server, model):
    def small_only(method, body):
        text = json.dumps(body)
        if method == "image:computePixels":
            return MEMORY if body["grid"]["dimensions"]["width"] > 100 else None
        if "Reducer.sum" in text:
            return None if '"tileScale": {"constantValue": 4}' in text else MEMORY
        return MEMORY if len(text) > 40_000 else None

    server.fault = small_only
    assert list(remote.ledger().fate) == list(demo.ledger().fate)
    assert server.requests.count("table:computeFeatures") > 3
    assert_same_maps(demo.mapper(model).map(DAY), remote.mapper(model).map(DAY))
    assert (
        ch.zone_series(remote.mapper(model), remote.zones(), [DAY], 10, 0.2).estimate.notna().all()
    )


def test_a_busy_service_is_retried(remote, server):
    busy = [(429, "Too many concurrent aggregations.")]
    server.fault = lambda *_: busy.pop() if busy else None
    assert len(remote.imagery.granules) == 45 and not busy


@pytest.mark.parametrize(
    ("failure", "advice"),
    [
        ((403, "Project p is not registered to use Earth Engine."), "register it at"),
        (
            (403, "Caller does not have required permission to use project p."),
            "check the project id",
        ),
        ((401, "Request had invalid authentication credentials."), "earthengine authenticate"),
        ((429, "Quota exceeded for quota metric"), "over its quota"),
        ((400, "Computation timed out."), "run again later"),
        (MEMORY, "smaller area"),
        ((503, "The service is currently unavailable."), "cannot be reached"),
        ((403, "Project 'projects/lake-study-429012' not found or deleted."), "check the project"),
        ((403, "Permission 'earthengine.maps.create' denied on resource 'p'."), "Resource Writer"),
        ((400, "Asset 'projects/lake-study-429012/assets/x' is odd."), "refused the request"),
        ((400, "Band 'memory-quota-connection' is odd."), "refused the request"),
    ],
)
def test_each_failure_gives_advice_and_the_services_words(
    remote, server, failure, advice, monkeypatch
):
    monkeypatch.setattr(service, "PAUSES", [0])
    server.fault = lambda *_: failure
    with pytest.raises(ch.ChlaError, match=advice) as caught:
        remote.matchups()
    # On a 401 the client tries to renew the sign-in, and that failure has no words to show.
    assert str(caught.value).endswith(failure[1]) or failure[0] == 401


def test_no_scenes_is_an_error_and_never_the_demo(remote, server):
    server.granules = []
    with pytest.raises(ch.ChlaError, match="no Sentinel-2 L2A scene"):
        remote.matchups()


def test_no_credentials_says_how_to_sign_in(monkeypatch):
    def none_stored():
        raise ee.EEException("Please authorize access to your Earth Engine account")

    ee.Reset()
    monkeypatch.setattr(ee.data, "get_persistent_credentials", none_stored)
    with pytest.raises(ch.ChlaError, match="earthengine authenticate"):
        service.connect("some-project")
    assert not ee.data.is_initialized()


def test_a_transport_error_never_shows_its_text():
    with pytest.raises(ch.ChlaError) as caught, service.advice():
        raise OSError("bad header Bearer ya29.secret")
    assert "ya29" not in str(caught.value) and caught.value.__suppress_context__


def test_the_project_comes_from_the_form_then_a_secret_then_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("EE_PROJECT_ID", "from-environment")
    assert find_project(None) == "from-environment"
    monkeypatch.setattr(service, "secret", {"EE_PROJECT_ID": "from-secret"}.get)
    assert find_project(None) == "from-secret"
    study = ch.load_study("hong-kong", tmp_path, "from-form")
    assert find_project(study.settings.imagery.project) == "from-form"


def test_the_self_check_says_that_it_runs_and_runs_once_for_each_model(remote, model, capsys):
    for fitted, checks in [(model, 1), (model, 0), (ch.global_model(), 1)]:
        changed(remote).mapper(fitted).recipe(DAY)
        said = capsys.readouterr().out
        assert said.count("Checking Earth Engine") == checks


def test_the_listing_says_that_it_runs(remote, capsys):
    assert len(remote.imagery.days) and "Listing the scenes" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("wrong", "instead", "caught_in"),
    [
        ("Image.tanh", lambda right: right["Image.abs"], "map"),
        ("Image.focalMax", lambda _: lambda image, **_: image, "map"),
        ("Reducer.unweighted", lambda _: lambda reducer: "first", "total"),
        (
            "GeometryConstructors.Point",
            lambda right: (
                lambda coordinates, crs: right["GeometryConstructors.Point"](
                    np.add(coordinates, 400), crs
                )
            ),
            "sample",
        ),
    ],
)
def test_the_self_check_stops_a_server_that_computes_differently(
    remote, server, model, wrong, instead, caught_in
):
    server.algorithms[wrong] = instead(dict(server.algorithms))
    for _ in range(2):  # a failure is not remembered as a pass
        with pytest.raises(ch.ChlaError, match=f"test {caught_in}.*differs from the local result"):
            remote.mapper(model).map(DAY)


def test_the_stand_in_rejects_what_it_does_not_know(remote):
    def recipe(scene):
        return {"index": Pixels(scene(DAY)["B3"].image.normalizedDifference())}

    with pytest.raises(ch.ChlaError, match="Unknown algorithm"):
        remote.imagery.preview(recipe)


def test_geemap_layers_and_drive_export_are_made_at_the_server(remote, server, model):
    mapper = remote.mapper(model)
    view = ch.plots.dates_map(mapper, [DAY], None, [1, 10])
    assert view.layers[-1].url.startswith(server.url) and server.requests[-1] == "maps"
    bodies = []
    server.fault = lambda _, body: bodies.append(body)
    assert remote.imagery.export(mapper.recipe(DAY), "storm").id
    assert bodies[-1]["fileExportOptions"]["driveDestination"]["filenamePrefix"] == "storm"


def test_downloads_name_their_scenes(remote, model):
    with rasterio.open(remote.mapper(model).map(DAY)) as file:
        assert file.tags()["scenes"] == "20220910T025000_20220910T235959_T50QMG"


@pytest.mark.live
@pytest.mark.enable_socket
def test_the_live_service_agrees_with_the_local_arithmetic(tmp_path):
    study = ch.load_study("hong-kong", tmp_path).with_settings(
        start=date(2021, 3, 1), end=date(2021, 3, 31)
    )
    day = ch.clearest_day(study)
    assert len(study.ledger())  # each of these runs the self-check first
    assert ch.open_map(
        study.mapper(ch.global_model()).composite([day], longest_side=500)
    ).estimate.count()
