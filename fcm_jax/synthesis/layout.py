"""Puts a scene together: a main material, and a few objects of other materials."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool
from numpy.random import Generator

from fcm_jax.lightfield.palette import MATERIALS
from fcm_jax.lightfield.types import OTHER, OTHER_NAME, LabelMap
from fcm_jax.synthesis.camera import MARGIN
from fcm_jax.synthesis.fields import Colours, any_angle, axes, blur, dome, noise
from fcm_jax.synthesis.lighting import Lighting, clutter, random_lighting
from fcm_jax.synthesis.materials import PROCEDURAL
from fcm_jax.synthesis.surface import Surface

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
    wanted = rng.integers(1, 4)
    for name in rng.choice(others, wanted, replace=False).tolist():
        window, mask = _find_room(rng, labels == _label(material), wanted)
        if mask.any():
            _place(surface, window, mask, name, PROCEDURAL[name](rng, len(mask)))
            labels[window][mask] = _label(name)
    return Stage(surface, labels, random_lighting(rng), backdrop)


def _label(name: str) -> int:
    return OTHER if name == OTHER_NAME else MATERIALS.index(name) + 1


def _centred(name: str, surface: Surface) -> Surface:
    """Brings everything but the sky to the height 0."""
    middle = 0 if name == "Sky" else np.median(surface.height[::4, ::4])
    return surface._replace(height=surface.height - middle).filled()


def _find_room(
    rng: Generator, main: Bool[np.ndarray, "H W"], objects: int
) -> tuple[tuple[slice, slice], Bool[np.ndarray, "h h"]]:
    """A square of the canvas, and an outline in it that leaves the main material its share."""
    canvas = len(main)
    side = int(canvas * rng.uniform(0.62, 0.85) / objects**0.3)
    while True:
        # Objects keep towards the edges, as they do around a photograph's subject.
        top, left = ((canvas - side) * rng.beta(0.3, 0.3, 2)).astype(int)
        window = np.s_[top : top + side, left : left + side]
        mask = _outline(rng, side)
        rest = main.copy()
        rest[window] &= ~mask
        if rest[MARGIN:-MARGIN, MARGIN:-MARGIN].mean() >= _LEAST_MAIN_SHARE:
            return window, mask
        side = int(0.85 * side)


def _outline(rng: Generator, side: int) -> Bool[np.ndarray, "side side"]:
    """Something between an oval and a rounded box, inside a square."""
    u, v = (2 * t / side for t in axes(side, any_angle(rng)))
    power = rng.uniform(2, 5)
    radius = (np.abs(u) ** power + np.abs(v / rng.uniform(0.65, 1)) ** power) ** (1 / power)
    wobble = rng.uniform(0, 0.06) * noise(rng, side, 8)
    return radius + wobble < 0.97 * math.sqrt(2) ** (1 / power - 0.5)


def _place(
    scene: Surface, window: tuple[slice, slice], mask: np.ndarray, name: str, surface: Surface
) -> None:
    """Lays an object on the scene, or for the sky cuts a hole in it."""
    surface = _centred(name, surface)
    if name != "Sky":
        inside = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
        ground = max(np.percentile(scene.height[window][mask], 85), -12)
        surface.height[:] += ground + 6 + 7 * blur(dome(1 - np.minimum(inside / 8, 1)), 1)
    for old, new in zip(scene, surface, strict=True):
        np.copyto(old[window], new, where=mask if new.ndim == 2 else mask[..., None])
