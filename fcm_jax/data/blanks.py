"""Flat colours and noise, all labelled "other", to teach a model that they are no material."""

import numpy as np

from fcm_jax import cache
from fcm_jax.data.scenes import Scene, SceneSet, Source
from fcm_jax.lightfield.geometry import view_positions
from fcm_jax.lightfield.types import OTHER_NAME, Picture

NAME = "blanks"
_COUNT = 60
_SIZES = ((240, 320), (376, 541))


def open_blanks(views: int, whole_grid: bool) -> SceneSet:
    """All views of a scene are the same."""
    store, scenes, files = cache.Cache(), [], []
    for index in range(_COUNT):
        picture = _draw(index)
        digest, size = cache.digest(picture), (picture.shape[0], picture.shape[1])
        shape = (len(view_positions(views, whole_grid)), *picture.shape)
        if not store.holds(entry := f"{cache.digest(digest, shape)}.views"):
            store.put(entry, np.broadcast_to(picture, shape))
        scenes.append(Scene(f"{index:02}", OTHER_NAME, digest, size, (views, views), False, None))
        files.append(store.folder / entry)
    description = f"{NAME}: {_COUNT} generated pictures of flat colour or noise"
    source = Source(
        "synthetic", (NAME,), description, cache.digest([s.digest for s in scenes]), False
    )
    return SceneSet(source, (), tuple(scenes), views, whole_grid, tuple(files), (None,) * _COUNT)


def _draw(index: int) -> Picture:
    """Half are flat, and half of each kind are grey. Levels are often black or white."""
    rng, size = np.random.default_rng(index), _SIZES[index // 4 % 2]
    noisy, channels = index % 2, 1 if index // 2 % 2 else 3
    levels = rng.uniform(-50, 305, channels) if not noisy else rng.uniform(60, 200, channels)
    noise = noisy * rng.uniform(5, 90) * rng.normal(size=(*size, channels))
    return np.broadcast_to((levels + noise).clip(0, 255), (*size, 3)).astype(np.uint8)
