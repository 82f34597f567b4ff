"""Cuts windows on an accelerator that holds the scenes."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array, Int32, UInt8

from fcm_jax.data.scenes import SceneSet
from fcm_jax.lightfield.geometry import SYMMETRIES, view_order

_CHUNK = 1 << 16  # pixels sent at a time: one shape, so one compilation


def resident_bytes(scenes: SceneSet, indices: Sequence[int]) -> int:
    """What `ResidentScenes` takes on each device."""
    return 3 * _view_count(scenes) * (_CHUNK + sum(_area(scenes, index) for index in indices))


def can_address(scenes: SceneSet, indices: Sequence[int]) -> bool:
    """Whether 32 bits can number the pixels of one view of all these scenes."""
    return resident_bytes(scenes, indices) // (3 * _view_count(scenes)) < 2**31


class ResidentScenes:
    """Scenes laid end to end on every device, so that a step sends four numbers for each patch."""

    def __init__(self, scenes: SceneSet, indices: Sequence[int], sharding: NamedSharding) -> None:
        views, self._sharding = _view_count(scenes), sharding
        everywhere = NamedSharding(sharding.mesh, PartitionSpec())
        length = resident_bytes(scenes, indices) // (3 * views)
        self._pixels = jnp.zeros((views, length, 3), jnp.uint8, device=everywhere)
        self._extents = np.zeros((len(scenes.scenes), 3), np.int32)
        start = 0
        for index in indices:
            self._extents[index] = start, *scenes.scenes[index].size
            flat = scenes.views(index).reshape(views, -1, 3)
            for at in range(0, flat.shape[1], _CHUNK):
                chunk = np.zeros((views, _CHUNK, 3), np.uint8)
                chunk[:, : flat.shape[1] - at] = flat[:, at : at + _CHUNK]
                self._pixels = _paste(self._pixels, chunk, start + at)
            self._pixels.block_until_ready()
            start += flat.shape[1]
        n, whole_grid = scenes.views_per_side, scenes.whole_grid
        orders = np.stack([view_order(n, symmetry, whole_grid) for symmetry in range(SYMMETRIES)])
        self._orders = jax.device_put(orders, everywhere)

    def cut(self, places: Int32[np.ndarray, "D B 4"], size: int) -> UInt8[Array, "D B views S S 3"]:
        """The windows at (scene, top, left, symmetry), spread over the devices."""
        rows = np.concatenate([self._extents[places[..., 0]], places[..., 1:]], axis=-1)
        return _cut(self._pixels, self._orders, rows, size, self._sharding)


@functools.partial(jax.jit, donate_argnums=0)
def _paste(pixels: Array, chunk: Array, start: Array) -> Array:
    return jax.lax.dynamic_update_slice_in_dim(pixels, chunk, start, axis=1)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _cut(pixels: Array, orders: Array, rows: Array, size: int, sharding: NamedSharding) -> Array:
    def one(row: Array) -> Array:
        start, height, width, top, left, symmetry = row
        i, j = jnp.indices((size, size))
        i, j = jnp.where(symmetry & 4, j, i), jnp.where(symmetry & 4, i, j)
        y, mirror_y = _reflect(top + jnp.where(symmetry & 2, size - 1 - i, i), height)
        x, mirror_x = _reflect(left + jnp.where(symmetry & 1, size - 1 - j, j), width)
        view = orders.T[:, symmetry ^ (mirror_x | mirror_y << 1)]
        return pixels[view, (start + y * width + x)[None]]

    rows = jax.lax.with_sharding_constraint(rows, sharding)
    return jax.lax.with_sharding_constraint(jax.vmap(jax.vmap(one))(rows), sharding)


def _reflect(position: Array, size: Array) -> tuple[Array, Array]:
    copy, offset = jnp.divmod(position, size)
    return jnp.where(copy & 1, size - 1 - offset, offset), copy & 1


def _view_count(scenes: SceneSet) -> int:
    return len(view_order(scenes.views_per_side, 0, scenes.whole_grid))


def _area(scenes: SceneSet, index: int) -> int:
    height, width = scenes.scenes[index].size
    return height * width
