"""A map's time, against sliding and against the shipped model, and the memory of a large one.

python -m benchmarks.segmentation [LIGHT_FIELD]
"""

import argparse
import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import jax
import numpy as np

from benchmarks.fixtures import LYTRO, drifting_texture, interleaved
from fcm_jax import Predictor, read_light_field
from fcm_jax.inference.network import Network
from fcm_jax.lightfield.geometry import select_views
from fcm_jax.lightfield.palette import MATERIALS
from fcm_jax.models.building import build_model
from fcm_jax.models.config import ModelConfig


def untrained(views: int) -> tuple[Network, Predictor]:
    """Weights play no part in time or memory."""
    config = ModelConfig(views=views)
    example = np.zeros((1, config.view_count, 128, 128, 3), np.uint8)
    params = jax.jit(build_model(config, 12).init)(jax.random.key(0), example)["params"]
    network = Network(build_model(config, 12), params)
    model = SimpleNamespace(
        classes=MATERIALS,
        views=views,
        whole_grid=False,
        disparity=None,
        notes=(),
        cells=network.for_maps().cells,
    )
    return network, Predictor(model)


def memory() -> str:
    size = (round(LYTRO[0] * 10**0.5), round(LYTRO[1] * 10**0.5))
    light_field = np.ascontiguousarray(drifting_texture(0, 9, size))
    prediction = untrained(9)[1].predict(light_field)
    shape = prediction.probabilities.shape
    beyond = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - light_field.nbytes
    return f"9x9x{shape[0]}x{shape[1]}: the process peaks at {beyond / 1e9:.2f} GB beyond the input"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", help="a 7x7 light field; unset, noise of a Lytro's size")
    path = parser.parse_args().path
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        print(fresh.submit(memory).result())

    light_field = read_light_field(path) if path else np.ascontiguousarray(drifting_texture(0, 7))
    network, predictor = untrained(7)
    views = select_views(light_field, 7)
    corners = np.mgrid[: views.shape[1] : 16, : views.shape[2] : 16].reshape(2, -1).T - 56
    shipped = Predictor.load()
    works = {
        "dense map, checks and refined edges included": lambda: (
            predictor.predict(light_field).labels
        ),
        "patch model at every cell": lambda: network.classify(views, corners),
        "shipped model": lambda: shipped.predict(light_field).labels,
    }
    times = interleaved(works, rounds=3)
    for name, time in times.items():
        print(f"{name}: {time:.2f} s, {time / next(iter(times.values())):.1f}x")


if __name__ == "__main__":
    main()
