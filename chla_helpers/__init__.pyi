from . import plots
from .core.errors import ChlaError
from .core.parallel import progress
from .evaluation.baselines import climatology, with_climatology
from .evaluation.comparison import compare
from .evaluation.metrics import score
from .evaluation.ranking import significance
from .evaluation.validation import validate
from .field.records import read_rainfall, read_sightings
from .field.samples import describe_samples, read_samples, sift_samples
from .imagery.rasters import open_map
from .imagery.scenes import open_scene
from .maps.changes import changes
from .maps.from_file import map_scene
from .maps.risk import bloom_risk, in_bloom
from .maps.series import with_anomalies, zone_series
from .models.bp import BPRegressor
from .models.card import Card
from .models.ensemble import ChlaRegressor
from .models.global_model import global_model
from .models.loading import load_model
from .models.splits import held_out_share
from .models.weight_search import search
from .optimizers.by_name import ABLATION, ALGORITHMS
from .optimizers.saeo import SAEO
from .spectra.bands import bands_in, deglint, mndwi, sensor_of, water_mask
from .spectra.flags import explain_flags, is_open, is_water, preprocess
from .spectra.parameters import conversion, is_chlorophyll
from .study.events import clearest_day, event, event_maps
from .study.hyperspectral import atmosphere_of, hyperspectral_study, open_delivery
from .study.loading import load_study
from .study.pages import status_page
from .zhuhai.screening import normality, screen
from .zhuhai.sweep import choose_size, importance, sigmoid_network, sweep_sizes

__version__: str
