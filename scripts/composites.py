"""Pictures of two materials, from scenes that are labelled with one.

Folder labels say that a whole picture is one material, and a head that knows the scene's context
would learn to paint it so. Composites teach it to believe what it sees in each place as well.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from jaxtyping import Bool

from fcm_jax.data.scenes import SceneSet
from fcm_jax.lightfield.types import LabelMap, Picture


def composites(
    scenes: SceneSet, indices: Sequence[int], count: int
) -> Iterator[tuple[Picture, LabelMap]]:
    """Each is one of these scenes, mirrored, with a piece of another material's pasted on it."""
    rng = np.random.default_rng(0)
    for host in np.resize(rng.permutation(indices), count):
        material = scenes.scenes[host].material
        donor = rng.choice([i for i in indices if scenes.scenes[i].material != material])
        view, labels = (a[:, ::-1].copy() for a in (scenes.views(host)[0], scenes.labels(host)))
        region = _blob(rng, labels.shape)
        view[region] = _centred_on(region, scenes.views(donor)[0])[region]
        labels[region] = scenes.labels(donor)[0, 0]
        yield view, labels


def _blob(rng: np.random.Generator, size: tuple[int, ...]) -> Bool[np.ndarray, "H W"]:
    """A smooth random region of 10% to 45% of a picture."""
    knots = rng.integers(2, 6)
    noise = rng.normal(size=(knots, knots + 1))
    field = cv2.resize(noise, size[::-1], interpolation=cv2.INTER_CUBIC)
    return field > np.quantile(field[::8, ::8], rng.uniform(0.55, 0.9))


def _centred_on(region: Bool[np.ndarray, "H W"], view: Picture) -> Picture:
    """The middle of a scene is the part most likely to be its folder's material."""
    size = region.shape[::-1]
    shift = (np.argwhere(region).mean(0)[::-1] - np.divide(size, 2)).round()
    move = np.c_[np.eye(2), shift]
    return cv2.warpAffine(cv2.resize(view, size), move, size, borderMode=cv2.BORDER_REFLECT)
