"""Where the station map's water comes from."""

import geopandas
import numpy as np
import shapely

import chla_helpers as ch


def test_the_coast_comes_from_the_scenes(demo):
    ((source, water),) = demo.coast().items()
    stations = demo.stations()
    afloat = shapely.contains_xy(water, stations.longitude, stations.latitude)
    assert "scene of" in source and afloat.mean() > 0.9
    assert not np.asarray(afloat)[stations.index == "S30"].any()  # the demo puts it on the headland


def test_without_a_project_only_a_traced_outline_gives_a_coast(tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("EE_PROJECT_ID", raising=False)
    monkeypatch.setattr("ee.data.is_initialized", lambda: False)
    lake = shapely.Polygon([(9, 47), (9.1, 47), (9.05, 47.1)])
    geopandas.GeoSeries([lake], crs=4326).to_file(tmp_path / "lake.geojson")
    keys = 'timezone = "UTC"\narea = "lake.geojson"\nimagery.source = "earth-engine"'
    (tmp_path / "study.toml").write_text(keys)
    study = ch.load_study(tmp_path / "study.toml", tmp_path)
    (water,) = study.coast().values()
    assert water.equals(lake)
    assert "needs an Earth Engine project" in capsys.readouterr().out
    assert study.with_settings(area=[9, 47, 9.1, 47.1]).coast() == {}
