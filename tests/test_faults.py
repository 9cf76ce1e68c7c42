"""Damage, full disks, kills, shared workspaces, oversized input and hostile names."""

import csv
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from reports import report_of
from scene_maker import water_dn, write_raster

import chla_helpers as ch
from chla_helpers.core.storage import Cache, safe_name, write_bytes
from chla_helpers.study import inputs

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux resource limits")
NAMES = ["=1+1", "<b>x</b>", "a$b$/..", "@吐露港 $\\frac$"]


def python(code, *arguments):
    start = "import sys, os, resource, signal, numpy as np, chla_helpers as ch\n"
    return subprocess.run(
        [sys.executable, "-c", start + code, *arguments], capture_output=True, text=True
    )


@pytest.mark.parametrize("kept", [0.001, 0.5, 0.98])
def test_a_truncated_scene_gives_an_error_and_no_map(model, tmp_path, kept):
    path = write_raster(tmp_path / "s.tif", water_dn(700), names=False)
    os.truncate(path, int(kept * path.stat().st_size))
    with pytest.raises(ch.ChlaError, match=r"s\.tif is damaged"):
        ch.map_scene(model, path, tmp_path / "m.tif")
    assert list(tmp_path.iterdir()) == [path]


def test_a_damaged_cache_is_computed_again(demo, model, tmp_path):
    def results():
        study = demo.with_settings(end=pd.Timestamp("2021-03-01").date())
        study.cache = Cache(tmp_path)
        return study.ledger(), ch.open_map(study.mapper(model).map("2021-01-15"))

    ledger, layers = results()
    stored = list(tmp_path.glob("*/*"))
    assert stored
    for path in stored:
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
    again = results()
    assert again[0].equals(ledger) and again[1].identical(layers)


@linux_only
def test_a_full_disk_keeps_the_earlier_model_and_map(demo, model, tmp_path):
    scene = demo.inputs.files.find("demo:scenes/*20220910*")[0]
    saved, mapped = model.save(tmp_path / "m.json"), ch.map_scene(model, scene, tmp_path / "m.tif")
    before = saved.read_bytes(), mapped.read_bytes()
    code = """
model = ch.load_model(sys.argv[1]); ch.map_scene
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
for room in (100, 20_000, min(map(os.path.getsize, sys.argv[1::2])) - 1000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    for write in (lambda: model.save(sys.argv[1]), lambda: ch.map_scene(model, *sys.argv[2:])):
        try: write()
        except ch.ChlaError as error: print(error)
"""
    assert python(code, saved, scene, mapped).stdout.count("Check the free space") == 6
    assert (saved.read_bytes(), mapped.read_bytes()) == before
    assert {path.name for path in tmp_path.iterdir()} == {"m.json", "m.tif", "m.qml"}


@linux_only
def test_a_kill_in_mid_write_keeps_the_earlier_file(tmp_path):
    path = write_bytes(tmp_path / "result", b"whole")
    code = "from chla_helpers.core.storage import atomic\n"
    code += "with atomic(sys.argv[1]) as p: p.write_text('ha'); os.kill(os.getpid(), 9)"
    assert python(code, path).returncode == -9 and path.read_bytes() == b"whole"


@linux_only
@pytest.mark.long
def test_two_notebooks_can_share_a_new_workspace(demo, tmp_path):
    code = "s = ch.load_study('demo', sys.argv[1]); print(len(s.out.save(s.matchups(), 'm')))"
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: python(code, tmp_path), range(2)))
    assert [run.stdout for run in runs] == [f"{len(demo.matchups())}\n"] * 2
    assert len(pd.read_csv(tmp_path / "demo/tables/m.csv")) == len(demo.matchups())


@linux_only
def test_input_past_each_limit_is_refused_under_a_memory_cap(tmp_path):
    (tmp_path / "huge.csv").touch()
    os.truncate(tmp_path / "huge.csv", 10**10)
    (tmp_path / "long.csv").write_text("site,date,chl\n" + "A,2021-01-01,1\n" * 1_100_000)
    (tmp_path / "wide.csv").write_text(
        "site,date,chl" + "," * 100_000 + "\n" + "A,2021-01-01,1\n" * 5000
    )
    bands = "".join(f'<VRTRasterBand dataType="UInt16" band="{n}"/>' for n in range(1, 13))
    place = "<SRS>EPSG:32650</SRS><GeoTransform>0,10,0,0,0,-10</GeoTransform>"
    (tmp_path / "huge.vrt").write_text(
        f'<VRTDataset rasterXSize="99999" rasterYSize="99999">{place}{bands}</VRTDataset>'
    )
    code = """
os.chdir(sys.argv[1]); X, y = np.ones((9, 2)), np.ones(9)
ch.read_samples, ch.open_scene, ch.compare, ch.load_model
used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, resource.RLIM_INFINITY))
for call in (
    lambda: ch.read_samples('huge.csv'), lambda: ch.load_model('huge.csv'),
    lambda: ch.read_samples('long.csv'), lambda: ch.read_samples('wide.csv'),
    lambda: ch.open_scene('huge.vrt'), lambda: ch.search(X, y, epochs=10**6),
    lambda: ch.search(X, y, hidden=10**8), lambda: ch.compare(X, y, runs=10**6),
    lambda: ch.ChlaRegressor().fit(np.ones((200_000, 2)), np.ones(200_000)),
):
    try: call()
    except ch.ChlaError as error: print(error)
"""
    run = python(code, tmp_path)
    assert run.stdout.count("is too large: the limit on") == 9, run.stdout + run.stderr


def test_names_stay_text_in_tables_figures_reports_and_file_names(tmp_path):
    rows = [[name, "2021-03-17", 114 + n / 10, 22, n + 1] for n, name in enumerate(NAMES)]
    pd.DataFrame(rows, columns=["site", "date", "lon", "lat", "chl"]).to_csv(
        tmp_path / "s.csv", index=False
    )
    (tmp_path / "lake.toml").write_text(
        'title = "<script>alert(1)</script>"\ntimezone = "UTC"\nsamples.files = "s.csv"'
    )
    study = ch.load_study(tmp_path / "lake.toml", tmp_path / "out")
    code = f"""
study.out.show(stations := study.stations(), "01_stations", "Stations.")
for name in {NAMES}:
    study.out.show(ch.plots.bars(stations[["mean"]]), f"01_{{name}}", name)
"""
    assert len(report_of(study, {"01_samples": code})("img")) == len(NAMES)
    page = (study.out.folder / "report.html").read_text("utf-8")
    assert "<script>" not in page and "<b>x" not in page and "&lt;b&gt;x&lt;/b&gt;" in page
    with (study.out.folder / "tables/01_stations.csv").open(encoding="utf-8-sig") as file:
        assert {row["station"] for row in csv.DictReader(file)} == {
            "'=1+1",
            "<b>x</b>",
            "a$b$/..",
            "'@吐露港 $\\frac$",
        }
    assert r"a\$b\$" in (study.out.folder / "tables/01_stations.tex").read_text("utf-8")
    assert {path.parent.name for path in tmp_path.rglob("*.png")} == {"figures"}
    assert len({safe_name(name) for name in [*NAMES, "a/b", "a:b", "a_b"]}) == 7


def test_a_failed_download_names_the_file_its_url_and_its_place(tmp_path, monkeypatch):
    row = {"path": "lake/a.csv", "url": "http://127.0.0.1:9/a.csv", "sha256": "0" * 64}
    monkeypatch.setattr(inputs, "manifest_rows", lambda _: [row])
    monkeypatch.setenv("CHLA_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with pytest.raises(ch.ChlaError, match=rf"lake/a.csv.*{row['url']}.*{tmp_path}/lake/a.csv"):
        inputs.fetch("lake/*")
    write_bytes(tmp_path / "lake/a.csv", b"edited")
    with pytest.raises(ch.ChlaError, match="fails its hash check"):
        inputs.fetch("lake/*")
    assert (tmp_path / "lake/a.csv").read_bytes() == b"edited"
