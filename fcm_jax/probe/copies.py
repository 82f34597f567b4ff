"""Finds pictures that are copies of each other: equal, resized, recompressed or mirrored."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from jaxtyping import Bool, Float, UInt8
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from fcm_jax.lightfield.types import Picture

THUMBNAIL_SHAPE = (32, 32, 3)
Thumbnails: TypeAlias = UInt8[np.ndarray, "pictures 32 32 3"]

# Both must hold. Colour alone would join plain surfaces; detail alone, one object in two colours.
_MAX_COLOUR_DIFFERENCE = 6.0
_MIN_DETAIL_CORRELATION = 0.9


def thumbnail(picture: Picture) -> UInt8[np.ndarray, "32 32 3"]:
    """What is left of a picture whatever its size and compression."""
    return np.asarray(
        Image.fromarray(picture).resize(THUMBNAIL_SHAPE[:2], Image.Resampling.BICUBIC)
    )


def group_copies(digests: Sequence[str], thumbnails: Thumbnails) -> list[int]:
    """For each picture, the index of the one with the least digest among it and its copies."""
    distinct = {digest: index for index, digest in enumerate(digests)}
    indices = np.array(list(distinct.values()))
    groups = DisjointSet(distinct.values())
    # Means differ no more than the pixels do, so a tree of them finds every candidate.
    bands = np.array([_band_means(thumbnails[index]) for index in indices])
    tree, radius = KDTree(bands), _MAX_COLOUR_DIFFERENCE * bands.shape[1] ** 0.5
    for index, band in zip(indices, bands, strict=True):
        near = indices[tree.query_ball_point(band, radius)]
        near = near[near > index]
        for shown in (thumbnails[index], thumbnails[index, :, ::-1]) if len(near) else ():
            for other in near[_alike(shown, thumbnails[near])]:
                groups.merge(index, other)
    first = {groups[next(iter(s))]: min(s, key=digests.__getitem__) for s in groups.subsets()}
    return [int(first[groups[distinct[digest]]]) for digest in digests]


def _band_means(thumbnail: UInt8[np.ndarray, "32 32 3"]) -> Float[np.ndarray, " 24"]:
    """Mean colours of four rows of middles and margins, which mirroring leaves alone."""
    blocks = thumbnail.reshape(4, 8, 4, 8, 3).mean(axis=(1, 3))
    return ((blocks + blocks[:, ::-1]) / 2)[:, :2].ravel()


def _alike(one: UInt8[np.ndarray, "32 32 3"], others: Thumbnails) -> Bool[np.ndarray, " pictures"]:
    difference = np.sqrt(np.square(others - one.astype(np.float32)).mean(axis=(1, 2, 3)))
    alike = difference <= _MAX_COLOUR_DIFFERENCE
    alike[alike] = _detail(others[alike]) @ _detail(one[None])[0] >= _MIN_DETAIL_CORRELATION
    return alike


def _detail(thumbnails: Thumbnails) -> Float[np.ndarray, "pictures 900"]:
    """The brightness's Laplacian at unit length, to which smooth shading adds nothing."""
    y = thumbnails @ np.array([0.299, 0.587, 0.114], np.float32)
    edges = (
        4 * y[:, 1:-1, 1:-1] - y[:, :-2, 1:-1] - y[:, 2:, 1:-1] - y[:, 1:-1, :-2] - y[:, 1:-1, 2:]
    )
    edges = edges.reshape(len(y), 30 * 30)
    return edges / np.maximum(np.linalg.norm(edges, axis=1, keepdims=True), 1.0)
