from . import plots
from .core.errors import ChlaError
from .core.runtime import progress
from .evaluation.baselines import climatology, with_climatology
from .evaluation.comparison import compare, significance
from .evaluation.metrics import score
from .evaluation.validation import validate
from .field.records import read_rainfall, read_sightings
from .field.samples import describe_samples, read_samples, sift_samples
from .imagery.rasters import open_map
from .imagery.scenes import open_scene
from .maps.mapping import map_scene
from .maps.series import changes, with_anomalies, zone_series
from .maps.states import bloom_risk, in_bloom
from .models.backprop import tensorflow
from .models.bp import BPRegressor, search
from .models.ensemble import ChlaRegressor, load_model
from .models.regressor import Card, global_model
from .models.splits import held_out_share
from .optimizers.rivals import ABLATION, ALGORITHMS
from .optimizers.saeo import SAEO
from .spectra.bands import bands_in, deglint, mndwi, sensor_of, water_mask
from .spectra.flags import explain_flags, is_open, is_water, preprocess
from .spectra.parameters import conversion, is_chlorophyll
from .study.hyperspectral import atmosphere_of, hyperspectral_study, open_delivery
from .study.results import event, event_maps
from .study.study import clearest_day, load_study
from .study.watch import ranking, status_page, watch
from .study.workspace import start_afresh
from .zhuhai.screening import (
    choose_size,
    importance,
    normality,
    screen,
    sigmoid_network,
    sweep_sizes,
)

__version__: str
