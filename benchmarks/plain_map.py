"""A whole map as a user would script it: python benchmarks/plain_map.py SCENE NETWORK MAP"""

import sys
import time

import keras
import numpy as np
import rasterio

BATCH = 65_536  # Keras's default of 32 would take minutes


def write_map(scene_path: str, network_path: str, map_path: str) -> None:
    with rasterio.open(scene_path) as scene:
        bands, profile = scene.read(out_dtype="float32") / 10_000, scene.profile
    bands -= 0.5 * bands[10]
    water = (bands[2] - bands[10]) / (bands[2] + bands[10]) > 0
    estimate = np.full(water.shape, np.nan, "float32")
    network = keras.models.load_model(network_path)
    estimate[water] = network.predict(bands[:, water].T, batch_size=BATCH, verbose=0)[:, 0]
    profile.update(count=1, dtype="float32", nodata=np.nan)
    profile.update(compress="deflate", zlevel=1, num_threads="all_cpus")
    with rasterio.open(map_path, "w", **profile) as file:
        file.write(estimate, 1)


if __name__ == "__main__":
    start = time.perf_counter()
    write_map(*sys.argv[1:])
    print(time.perf_counter() - start)
