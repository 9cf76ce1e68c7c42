import numpy as np
import pandas as pd
import pytest
from scene_maker import water_dn, write_raster

import chla_helpers as ch
from chla_helpers.models import network
from chla_helpers.models.fitted_network import FittedNetwork
from chla_helpers.spectra.features import FORMS, feature_matrix

COUNT = 20_001  # more than a chunk, and not a whole number of blocks


def random_bands():
    rng = np.random.default_rng(0)
    bands = {name: rng.uniform(-0.01, 0.2, COUNT) for name in ("B2", "B3", "B4", "B11")}
    bands["B3"][:9] = 0
    bands = {name: band.astype(np.float32).astype(float) for name, band in bands.items()}
    return bands | {"year": 1e6 + rng.normal(size=COUNT)}


def random_network(features, bands, units=7):
    rng, count = np.random.default_rng(1), len(features)
    values = feature_matrix(features, bands)
    return FittedNetwork(
        features=features,
        centre=values.mean(axis=0),
        scale=values.std(axis=0),
        training_range=[values.min(axis=0), values.max(axis=0)],
        weights=rng.normal(0, 0.5, network.size(count, units)),
        activation="tanh",
        log_target=False,
        target_centre=0,
        target_scale=1,
        whitening=rng.normal(size=(count, count + 1)),
        familiar_within=3,
        residuals=[],
    )


@pytest.mark.parametrize("form", FORMS)
def test_every_form_agrees_with_double_precision(form):
    arguments = ["B2-B11", "B3", "B4"][: FORMS[form].__code__.co_argcount]
    features = ["B3", f"{form}({','.join(arguments)})", "year", "nd(B3,B2)", "B3"]
    bands = random_bands()
    fitted = random_network(features, bands)
    scaled = (feature_matrix(features, bands) - fitted.centre) / fitted.scale
    inputs = np.vstack([scaled.T, np.ones(COUNT)])
    hidden, output = network.split(fitted.weights, len(features))
    columns = fitted.columns(bands)
    estimate, oddness = fitted.estimate(columns), fitted.distance(columns)
    expected = output[0, :-1] @ np.tanh(hidden @ inputs) + output[0, -1]
    np.testing.assert_allclose(estimate, expected, atol=1e-4)
    distance = ((fitted.whitening @ inputs) ** 2).sum(axis=0)
    np.testing.assert_allclose(oddness, distance / 3, rtol=1e-3)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("band", ["B2", "B8"])
def test_a_long_table_with_a_gap_is_refused(bad, band):
    table = pd.DataFrame(0.02, range(COUNT), ["B2", "B3", "B4", "B5", "B8"])
    table.loc[COUNT - 1, band] = bad
    for method in (ch.global_model().predict, ch.global_model().unfamiliar):
        with pytest.raises(ch.ChlaError, match="NaN or infinity"):
            method(table)


@pytest.mark.parametrize(
    "change",
    [
        lambda scene: scene,
        lambda scene: scene.copy(deep=True),
        lambda scene: scene.isel(x=slice(None, None, -1)),
        lambda scene: scene.assign(B4=scene.B5, B5=scene.B4),
        lambda scene: scene.assign(B5=scene.B5 * 1.2),
    ],
)
def test_a_changed_scene_is_mapped_as_it_now_is(change, tmp_path):
    bands = water_dn()
    bands["B5"] = bands["B5"] + np.arange(12)
    path = write_raster(tmp_path / "s.tif", bands)
    lazy, loaded = (
        ch.open_map(ch.map_scene(ch.global_model(), change(scene), tmp_path / "m.tif"))
        for scene in (ch.open_scene(path), ch.open_scene(path).load())
    )
    assert lazy.identical(loaded) and lazy.estimate.std() > 0
