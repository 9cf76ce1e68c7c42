"""Helpers for the notebooks that map chlorophyll-a from Sentinel-2.

Use the names at this level, as `ch.name`. The folders are private. They follow the data, and each
imports only from those before it: core, spectra, field, imagery, matchups, optimizers, models,
evaluation, maps, zhuhai, plots and demo, study, cli.
"""

import lazy_loader

__version__ = "0.3.0"

# Names load on first use, from the list in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
