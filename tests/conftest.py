import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import chla_helpers as ch
from chla_helpers.imagery.earth_engine import archive

os.environ["CHLA_NO_PROGRESS"] = "1"
os.environ.pop("CHLA_WORKSPACE", None)
settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The slowest files go first, or one core would finish them alone."""
    items.sort(key=lambda item: "earth_engine" not in item.path.name)


@pytest.fixture(autouse=True)
def no_self_check(request, monkeypatch):
    """It would be repeated in each new workspace, so only the tests that name it run it."""
    if "self_check" not in request.node.name and "live" not in request.keywords:
        monkeypatch.setattr(archive, "self_check", lambda *_: "Skipped.")


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("CHLA_DATA_DIR"):
        pytest.skip("real data: set CHLA_DATA_DIR to a folder laid out like data_manifest.csv")
    return Path(os.environ["CHLA_DATA_DIR"])


@pytest.fixture(scope="session")
def parana_scenes(data):
    paths = sorted(data.glob("parana/*.tif"))
    assert len(paths) == 8
    return paths


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("workspace")


@pytest.fixture(scope="session")
def demo(workspace):
    return ch.load_study("demo", workspace)


@pytest.fixture(scope="session")
def model(demo):
    X, y, groups = demo.training_data()
    return ch.ChlaRegressor(random_state=0).fit(X, y, groups)


@pytest.fixture(scope="session")
def paper_model(demo):
    X, y, _ = demo.training_data()
    return ch.BPRegressor(epochs=10, pop_size=10, steps=300, random_state=0).fit(X, y)


@pytest.fixture
def spectra():
    """Four bands, with a target that follows the red edge."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0.01, 0.05, (150, 4)), columns=["B2", "B3", "B4", "B5"])
    return X, (5 * X.B5 / X.B4 * rng.lognormal(0, 0.1, 150)).to_numpy()
