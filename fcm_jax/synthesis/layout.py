"""Puts a scene together: a main material, and a few objects of other materials."""

import math
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from jaxtyping import Bool
from numpy.random import Generator

from fcm_jax.lightfield.palette import MATERIALS
from fcm_jax.lightfield.types import OTHER, OTHER_NAME, LabelMap
from fcm_jax.synthesis.camera import MARGIN, PICTURE
from fcm_jax.synthesis.fields import Colours, any_angle, axes, blur, dome, noise, turn
from fcm_jax.synthesis.lighting import Lighting, clutter, random_lighting
from fcm_jax.synthesis.materials import PROCEDURAL
from fcm_jax.synthesis.surface import Surface

Mask: TypeAlias = Bool[np.ndarray, "H W"]
Window: TypeAlias = tuple[slice, slice]

_LEAST_MAIN_SHARE = 0.58


class Stage(NamedTuple):
    """Everything in front of the camera, on a canvas with a margin around the picture."""

    surface: Surface
    labels: LabelMap
    lighting: Lighting
    backdrop: Colours
    """What is seen through glass."""


def arrange(rng: Generator, material: str, size: int) -> Stage:
    """A scene of `size` pixels, more than half of it `material`, labelled over `MATERIALS`."""
    canvas = size + 2 * MARGIN
    surface = _centred(material, PROCEDURAL[material](rng, canvas))
    labels = np.full((canvas, canvas), _label(material), np.uint8)
    backdrop = clutter(rng, canvas)
    if material != "Glass":
        backdrop = 0.6 * surface.colour + 0.4 * backdrop
    others = [name for name in PROCEDURAL if name != material]
    wanted = int(rng.integers(1, 4))
    # The sky goes in first, since it is behind whatever else there is.
    for name in sorted(rng.choice(others, wanted, replace=False).tolist(), key="Sky".__ne__):
        outline = _find_room(rng, name, labels == _label(material), wanted)
        window = _square_around(outline)
        item = _centred(name, PROCEDURAL[name](rng, len(outline[window])))
        covered = _place(Surface(*(maps[window] for maps in surface)), item, outline, window)
        labels[window][covered] = _label(name)
    return Stage(surface, labels, random_lighting(rng), backdrop)


def _label(name: str) -> int:
    return OTHER if name == OTHER_NAME else MATERIALS.index(name) + 1


def _centred(name: str, surface: Surface) -> Surface:
    """Brings everything but the sky to the height 0."""
    middle = 0 if name == "Sky" else np.median(surface.height[::4, ::4])
    return surface._replace(height=surface.height - middle).filled()


def _find_room(rng: Generator, name: str, main: Mask, objects: int) -> Mask:
    """An outline for an object that leaves the main material its share of the picture."""
    canvas = len(main)
    side = {"Sky": -math.pi / 2, "Water": math.pi / 2}.get(name)
    # Sky and water reach across the picture; other things lie in it or stick in from its edge.
    band = side is not None or rng.random() < 0.25
    bearing = any_angle(rng) if side is None else rng.normal(side, 0.35)
    radius = canvas * rng.uniform(0.27, 0.4) / objects**0.3
    u, v = axes(canvas, bearing)
    u += rng.uniform(0.3, 2.5) * noise(rng, canvas, 10)
    if band:
        distance = 1.15 * (canvas / 2 - MARGIN) - u
    else:
        u, v = turn(u - canvas * rng.uniform(0.27, 0.48), v, any_angle(rng))
        power = rng.uniform(2, 5)
        distance = (np.abs(u) ** power + np.abs(v / rng.uniform(0.7, 1)) ** power) ** (1 / power)
    while (main & (distance >= radius))[PICTURE].mean() < _LEAST_MAIN_SHARE:
        radius -= 2
    return distance < radius


def _square_around(outline: Mask) -> Window:
    left, top, width, height = cv2.boundingRect(outline.astype(np.uint8))
    side = max(width, height, 16)
    top, left = min(top, len(outline) - side), min(left, len(outline) - side)
    return np.s_[top : top + side, left : left + side]


def _place(scene: Surface, item: Surface, outline: Mask, window: Window) -> Mask:
    """Lays an object on a window of the scene, or for the sky cuts a hole. Returns where."""
    inside = cv2.distanceTransform(outline.astype(np.uint8), cv2.DIST_L2, 5)[window]
    # Low parts near the edge are dropped, so that leaves and hairs make their own silhouette.
    sunk = cv2.dilate(item.height, np.ones((13, 13))) - item.height
    covered = inside > np.clip(0.8 * sunk - 2, 0, 12)
    if covered.any() and item.glow.min() < 1:
        ground = max(np.percentile(scene.height[covered], 85), -12)
        item.height[:] += ground + 6 + 7 * blur(dome(1 - np.minimum(inside / 8, 1)), 1)
    for old, new in zip(scene, item, strict=True):
        np.copyto(old, new, where=covered if new.ndim == 2 else covered[..., None])
    return covered
