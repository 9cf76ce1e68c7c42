"""What each figure draws, read back from its artists and compared with hand-worked values."""

import numpy as np
import pandas as pd
import pytest
import rioxarray  # noqa: F401  (adds .rio)
import shapely
import xarray as xr
from documented import CLOUD, GLINT, LAND, SCUM, UNFAMILIAR
from matplotlib.colors import to_hex
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from notebook_code import definitions
from numpy.testing import assert_allclose

import chla_helpers as ch
from chla_helpers.plots.maps import FILLS
from chla_helpers.plots.style import BLUE, ORANGE, RED

LABEL = "Chl-a (µg/L)"
TAGS = {"parameter": "Chl-a", "unit": "µg/L", "verdict": "Untested.", "date": "2021-06-17"}
POINT = pd.DataFrame({"longitude": [9.25], "latitude": [47.15], "value": [100.0]})


def raster(**layers):
    """Two rows of three pixels, from 9.0 to 9.3°E and from 47.2 down to 47.0°N."""
    variables = {name: (("y", "x"), np.full((2, 3), v, float)) for name, v in layers.items()}
    centres = {"y": [47.15, 47.05], "x": [9.05, 9.15, 9.25]}
    return xr.Dataset(variables, centres, TAGS).rio.write_crs("EPSG:4326")


def pixels(image):
    return np.ma.filled(image.get_array(), np.nan)


def points(line):
    return line.get_xydata().tolist()


def texts(artists):
    return [artist.get_text() for artist in artists]


def labelled(ax):
    return {line.get_label(): line for line in ax.lines}


def corners(band):
    return set(map(tuple, band.get_paths()[0].vertices.tolist()))


def test_change_map_shows_a_rise_in_green_and_a_fall_in_purple():
    before = raster(estimate=4, flags=[[0, 0, 0], [CLOUD, 0, 0]])
    after = raster(estimate=[[16, 2, 4], [9, 9, 8]], flags=[[0, 0, 0], [0, LAND, 0]])
    ax, bar = ch.plots.change_map(before, after, "June").axes
    change, flags = ax.images
    assert_allclose(pixels(change), [[2, -1, 0], [np.nan, np.nan, 1]])
    rise, fall, _ = change.to_rgba(pixels(change))[0]
    assert rise[:3].argmax() == 1 and fall[:3].argmin() == 1
    assert (change.norm.vmin, change.norm.vmax) == (-2, 2)
    assert list(bar.get_yticks()) == [-2, -1, 0, 1, 2]
    assert texts(bar.get_yticklabels()) == ["÷4", "÷2", "none", "×2", "×4"]
    assert [to_hex(colour) for colour in pixels(flags)[1, :2]] == [FILLS[CLOUD], FILLS[LAND]]


def test_maps_lie_north_up_under_their_own_degrees():
    ax = ch.plots.map_grid({"June": raster(estimate=4, flags=0)}).axes[0]
    assert ax.images[0].origin == "upper"
    assert_allclose(ax.images[0].get_extent(), [9, 9.3, 47, 47.2])
    assert_allclose([*ax.get_xlim(), *ax.get_ylim()], [9, 9.3, 47, 47.2])
    for axis, suffix in [(ax.xaxis, "°E"), (ax.yaxis, "°N")]:
        degrees = [float(text.removesuffix(suffix)) for text in texts(axis.get_ticklabels())]
        assert degrees and degrees == pytest.approx(list(axis.get_ticklocs()))
    (scale,) = ax.artists
    km = float(scale.txt_label.get_text().removesuffix(" km"))
    # A degree of longitude is 76 km at 47°N.
    assert scale.size_bar.get_children()[0].get_width() == pytest.approx(km / 76, rel=0.01)


def test_a_stretched_grid_shares_a_log_scale_that_spans_flagged_water_too():
    doubtful = raster(estimate=[[10, 10, 100], [10] * 3], flags=[[0, 0, UNFAMILIAR], [0] * 3])
    maps = {"May": raster(estimate=1, flags=0), "June": doubtful, "July": "no scene"}
    may, june, july, bar = ch.plots.map_grid(maps, limits="stretch").axes
    assert_allclose(pixels(june.images[0]), doubtful.estimate)
    for ax in (may, june):
        assert_allclose(ax.images[0].norm([1, 10, 100]), [0, 0.5, 1], atol=0.01)
    low, high = may.images[0].to_rgba(np.array([1, 100]))
    assert sum(low) < sum(high)  # more is brighter
    assert_allclose(bar.get_ylim(), [1, 100], rtol=0.05)
    assert bar.get_ylabel() == LABEL
    assert texts(july.texts) == ["No scene"]


def test_map_grid_marks_samples_and_sightings_on_their_own_maps():
    maps = dict.fromkeys(["May", "June"], raster(estimate=4, flags=0))
    seen = POINT.assign(longitude=9.05)
    figure = ch.plots.map_grid(maps, samples={"May": POINT}, sightings={"June": seen})
    may, june, _ = figure.axes
    (dots,), (stars,) = may.collections, june.collections
    assert_allclose(dots.get_offsets(), [[9.25, 47.15]])
    assert_allclose(stars.get_offsets(), [[9.05, 47.15]])
    assert list(dots.get_array()) == [100]
    assert dots.norm is may.images[0].norm and dots.norm.vmax >= 100
    assert texts(figure.legends[0].get_texts()) == ["Field sample", "Bloom sighting"]


def test_markers_are_projected_onto_a_utm_scene():
    layers = raster(estimate=4, flags=0).assign_coords(x=[499e3, 500e3, 501e3], y=[500, -500])
    origin = POINT.assign(longitude=9, latitude=0)  # of UTM zone 32
    figure = ch.plots.map_grid({"May": layers.rio.write_crs(32632)}, samples={"May": origin})
    assert_allclose(figure.axes[0].collections[0].get_offsets(), [[500e3, 0]], atol=0.01)


def test_station_map_places_colours_and_counts_each_station():
    stations = pd.DataFrame(
        {
            "longitude": [9, 10, None],
            "latitude": [47, 48, 49],
            "mean": [1, 100, 5],
            "samples": [3, 7, 2],
        }
    )
    stations.index = ["North", "South", "Lost"]
    figure = ch.plots.station_map(stations, LABEL, {"Bay": shapely.box(8, 46, 11, 49)})
    ax = figure.axes[0]
    (dots,) = ax.collections
    assert dots.get_offsets().tolist() == [[9, 47], [10, 48]]
    assert list(dots.get_array()) == [1, 100]
    assert (dots.norm.vmin, dots.norm.vmax, dots.cmap.name) == (1, 300, "viridis")
    assert set(texts(ax.texts)) == {"North (3)", "South (7)", "Bay"}
    assert "No coast" in ax.get_xlabel() and "Stations with no position: 1." in ax.get_xlabel()
    assert ax.artists[0].txt_label.get_text().endswith(" km")


def test_station_map_draws_the_water_and_keeps_crowded_names_apart():
    places = np.random.default_rng(0).normal([9, 47], 0.02, (30, 2))
    stations = pd.DataFrame(places, columns=["longitude", "latitude"]).assign(mean=5, samples=12)
    lake = shapely.box(8.8, 46.9, 9.2, 47.1) - shapely.box(9.1, 47, 9.15, 47.05)
    figure = ch.plots.station_map(stations, "Turbidity (NTU)", water={"The lake": lake})
    figure.draw_without_rendering()
    ax = figure.axes[0]
    boxes = [shapely.box(*text.get_window_extent().extents) for text in ax.texts]
    assert len(boxes) == 30
    assert shapely.union_all(boxes).area == pytest.approx(shapely.area(boxes).sum(), rel=0.01)
    assert ax.collections[0].cmap.name == "turbid" and "No coast" not in ax.get_xlabel()
    assert ax.patches[0].get_path().get_extents().extents == pytest.approx(lake.bounds)


def test_map_grid_takes_colours_limits_and_letters_and_can_leave_off_the_verdict():
    maps = dict.fromkeys(["May", "June"], raster(estimate=4, flags=0))
    figure = ch.plots.map_grid(maps, cmap="magma", limits=(2, 8), letters=True, verdict=False)
    may, june, _ = figure.axes
    assert (may.get_title(), june.get_title()) == ("(a) May", "(b) June")
    assert may.images[0].cmap.name == "magma" and may.images[0].norm(4) == pytest.approx(0.5)
    assert not figure.legends[0].get_title().get_text()
    for wrong in ({"cmap": "grean"}, {"limits": (0, 8)}, {"limits": (8, 2)}, {"limits": 8}):
        with pytest.raises(ch.ChlaError):
            ch.plots.map_grid(maps, **wrong)


def test_change_map_takes_a_limit():
    layers = raster(estimate=4, flags=0)
    _, bar = ch.plots.change_map(layers, layers, "June", limit=1.5, cmap="PuOr").axes
    assert texts(bar.get_yticklabels()) == ["÷1.5", "none", "×1.5"]


def test_the_threshold_contour_encloses_scum():
    layers = raster(estimate=[np.nan, 20, 4], flags=[SCUM, 0, 0])
    figure = ch.plots.map_grid({"May": layers}, threshold=10)
    (contour,) = figure.axes[0].collections
    assert_allclose(contour.get_paths()[0].vertices[:, 0], 9.2)  # between 20 and 4
    assert "10 µg/L contour" in texts(figure.legends[0].get_texts())


def test_doubtful_water_is_dotted_and_open_water_left_alone():
    flags = np.zeros((200, 200))
    flags[:, :100] = GLINT
    ax = Figure(layout="constrained").subplots()
    ch.plots.draw_flags(ax, raster(estimate=4, flags=0), flags)
    opacity = ax.images[0].get_array()[..., 3]
    assert not opacity[:, 100:].any()
    assert 0.02 < (opacity[:, :100] > 0).mean() < 0.2  # its colour must still show
    assert texts(ax.figure.legends[0].get_texts()) == ["Doubtful: glint"]


def test_the_colour_bar_is_as_tall_as_a_single_map():
    figure = ch.plots.map_grid({"May": raster(estimate=4, flags=0)})
    figure.draw_without_rendering()
    ax, bar = (each.get_window_extent() for each in figure.axes)
    assert 0.85 * ax.height < bar.height <= ax.height


def test_distribution_counts_censored_samples_apart_and_groups_by_month():
    dates = pd.to_datetime(["2021-03-01", "2022-03-09", "2021-07-01"])
    samples = pd.DataFrame({"value": [10, 30, 1], "censored": [False, False, True], "date": dates})
    left, right = definitions(1).distribution(samples, LABEL).axes
    measured, censored = left.containers
    assert sum(measured.datavalues) == 2
    assert list(censored.datavalues) == [1] + [0] * 23
    medians = [line.get_ydata()[0] for line in right.lines if line.get_linewidth() == 2]
    assert (medians[2], medians[6]) == (20, 1)
    assert (left.get_xscale(), right.get_yscale()) == ("log", "log")


def test_correlations_puts_numerators_on_the_vertical_axis():
    r = pd.Series({"B4": -0.2, "B5": 0.6, "ratio(B5,B4)": 0.9, "ratio(B4,B5)": -0.8})
    both = pd.DataFrame({"Pearson": r, "Spearman": r / 2})
    left, right, ranked, _ = definitions(10).correlations(both, ["B4", "B5"], threshold=0.5).axes
    assert [list(line.get_ydata()) for line in left.lines[:2]] == [[-0.2, 0.6], [-0.1, 0.3]]
    assert_allclose(pixels(ranked.images[0]), [[np.nan, -0.4], [0.45, np.nan]])
    assert sorted(line.get_ydata()[0] for line in left.lines[2:]) == [-0.5, 0, 0.5]
    assert_allclose(pixels(right.images[0]), [[np.nan, -0.8], [0.9, np.nan]])
    assert right.images[0].get_clim() == (-1, 1)
    assert (right.get_ylabel(), texts(right.get_yticklabels())) == ("Numerator", ["B4", "B5"])


def test_interpretation_diagram_joins_units_by_sign_and_size():
    cells = definitions(10)
    layers = cells.layers_of(np.array([4.0, -2, 1, -3, 2]), inputs=2)
    (ax,) = cells.interpretation_diagram(layers, ["B4", "B5"], "Chl-a").axes
    names = {text.get_position(): text.get_text() for text in ax.texts}
    drawn = {}
    for line in ax.lines:
        source, target = (names[tuple(end)] for end in points(line))
        drawn[source, target] = (line.get_color(), round(line.get_linewidth(), 1))
    assert drawn == {
        ("B4", "H1"): (BLUE, 4.2),
        ("B5", "H1"): (ORANGE, 2.2),
        ("bias", "H1"): (BLUE, 1.2),
        ("H1", "Chl-a"): (ORANGE, 3.2),
        ("bias", "Chl-a"): (BLUE, 2.2),
    }


def test_convergence_draws_the_median_inside_the_quartiles():
    (ax,) = ch.plots.convergence({"SAEO": np.array([[4, 1], [6, 3], [20, 5]])}).axes
    assert points(ax.lines[0]) == [[1, 6], [2, 3]]
    assert corners(ax.collections[0]) == {(1, 5), (1, 13), (2, 2), (2, 4)}


def test_measurements_run_across_and_estimates_up():
    (ax,) = ch.plots.measured_against_estimated({"A": ([2, 4, 10], [2, 3, 6])}, LABEL).axes
    assert ax.collections[0].get_offsets().tolist() == [[2, 2], [4, 3], [10, 6]]
    one_to_one, fitted = ax.lines
    assert_allclose(one_to_one.get_ydata(), one_to_one.get_xdata())
    assert_allclose(fitted.get_ydata(), 1 + np.array(fitted.get_xdata()) / 2)
    assert ax.get_title() == "A, n = 3\nR² 0.51, RMSE 2.38\nBias -33%, MdSA 33%\ny = 0.50x + 1"
    assert ax.figure.get_supxlabel() == f"Measured {LABEL}"
    assert (ax.get_xscale(), ax.get_yscale()) == ("linear", "linear")


def test_the_line_on_log_axes_is_fitted_to_the_logs():
    pairs = {"Power": ([1, 10, 100], [0.1, 10, 1000]), "Level": ([2, 2], [1, 3])}
    power, level = ch.plots.measured_against_estimated(pairs, LABEL, log=True).axes
    assert power.get_title().endswith("log y = 2.00 log x − 1.00")
    assert_allclose(power.lines[1].get_ydata(), power.lines[1].get_xdata() ** 2 / 10)
    assert level.get_title().endswith("No line fits") and len(level.lines) == 1


def test_an_estimate_beyond_the_log_axes_sits_on_the_edge_in_red():
    (ax,) = ch.plots.measured_against_estimated({"A": ([2, 10], [3, 500])}, LABEL, log=True).axes
    (dots,) = ax.collections
    assert dots.get_offsets().tolist() == [[2, 3], [10, 20]]
    assert [to_hex(colour) for colour in dots.get_facecolor()] == [BLUE, RED]
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")


def test_row_by_row_counts_from_one():
    lines = labelled(ch.plots.row_by_row([5, 7], {"BP": [6, 4]}, LABEL).axes[0])
    assert points(lines["Measured"]) == [[1, 5], [2, 7]]
    assert points(lines["BP"]) == [[1, 6], [2, 4]]


def test_boxes_span_each_groups_quartiles():
    runs = pd.DataFrame({"algorithm": ["SAEO"] * 3 + ["AEO"] * 3, "test mse": [1, 3, 5, 6, 8, 10]})
    (ax,) = ch.plots.boxes(runs, "algorithm", ["test mse"], highlight="AEO", unit="µg/L").axes
    assert texts(ax.get_xticklabels()) == ["SAEO", "AEO"]
    assert [set(box.get_path().vertices[:, 1]) for box in ax.patches] == [{2, 4}, {7, 9}]
    assert [to_hex(box.get_facecolor()) == ORANGE for box in ax.patches] == [False, True]
    assert ax.get_ylabel() == "test MSE (µg/L)²"


def test_bars_put_the_first_row_on_top():
    (ax,) = ch.plots.bars(pd.DataFrame({"rise": [0.5, -0.25, -1e-6]}, index=list("abc"))).axes
    assert texts(ax.get_yticklabels()) == ["c", "b", "a"]
    assert [bar.get_width() for bar in ax.patches[1:]] == [-0.25, 0.5]
    assert [to_hex(bar.get_facecolor()) for bar in ax.patches[1:]] == [ORANGE, BLUE]
    assert texts(ax.texts) == ["0", "-0.25", "0.5"]


def test_intervals_keep_each_measurement_with_its_estimate():
    rows = pd.DataFrame({"Model": [8, 2], "measured": [5, 7], "low": [4, 1], "high": [16, 3]})
    (ax,) = definitions(6).intervals(rows, LABEL, threshold=10).axes
    drawn = {name: list(line.get_ydata()) for name, line in labelled(ax).items()}
    assert drawn == {"Estimate": [2, 8], "Measured": [7, 5], "Threshold": [10, 10]}
    assert corners(ax.collections[0]) == {(0, 1), (0, 3), (1, 4), (1, 16)}


def test_learning_draws_the_error_against_the_rows():
    curve = pd.DataFrame({"log_rmse": [0.4, 0.3]}, index=[20, 50])
    lines = labelled(definitions(6).learning(curve, 0.5).axes[0])
    assert points(lines["Model"]) == [[20, 0.4], [50, 0.3]]
    assert list(lines["A constant"].get_ydata()) == [0.5, 0.5]


def test_timeline_draws_rain_estimates_gaps_and_nearby_samples():
    dates = pd.to_datetime(["2021-06-01", "2021-06-11"])
    first, second = date2num(dates)
    series = pd.DataFrame(
        {"zone": "Bay", "date": dates, "estimate": [4, None], "low": [3, None], "high": [9, None]}
    )
    samples = pd.DataFrame({"date": pd.to_datetime(["2021-06-11", "2019-01-01"]), "value": [6, 1]})
    rainfall = pd.Series([0, 30], dates)
    rain, bay = ch.plots.timeline(series, {"Bay": samples}, LABEL, rainfall, threshold=10).axes
    assert [bar.get_height() for bar in rain.patches] == [0, 30]
    estimate, _, (interval,) = bay.containers[0]
    assert points(estimate) == [[first, 4]]
    assert interval.get_segments()[0].tolist() == [[first, 3], [first, 9]]
    lines = labelled(bay)
    assert points(lines["Field samples"]) == [[second, 6]]
    assert points(lines["No scene, or too few clear pixels"])[0][0] == second
    assert list(lines["Threshold"].get_ydata()) == [10, 10]
    assert bay.get_yscale() == "log"
