import numpy as np
import pytest

from chla_helpers.models.network import quick_tanh


def test_it_agrees_with_double_precision_at_every_size():
    rng = np.random.default_rng(0)
    any_size = rng.choice([-1, 1], 100_000) * 10 ** rng.uniform(-30, 38, 100_000)
    x = np.concatenate([np.linspace(-12, 12, 200_001), any_size], dtype=np.float32)
    np.testing.assert_allclose(quick_tanh(x.copy()), np.tanh(x.astype(float)), rtol=1e-6)


@pytest.mark.parametrize("copies", [1, 100])  # long arrays take the vectorised path
def test_gaps_stay_gaps_and_infinity_saturates(copies):
    x = np.tile(np.float32([np.nan, np.inf, -np.inf, 0]), copies)
    np.testing.assert_allclose(quick_tanh(x), np.tile([np.nan, 1, -1, 0], copies), rtol=1e-6)
