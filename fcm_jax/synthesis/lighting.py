"""The light around a scene: one key light, and a picture of everything else."""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Float
from numpy.random import Generator

from fcm_jax.synthesis.fields import (
    Colours,
    any_angle,
    axes,
    blur,
    dome,
    look_up,
    noise,
    paint,
    shaded,
    step,
    turn,
)

BALL_SIZE = 128
_LUMINANCE = np.array([0.2126, 0.7152, 0.0722], np.float32)


class Lighting(NamedTuple):
    """Directions are (x, y, z): right, down, and towards the camera."""

    direction: Any
    """Unit vector towards the key light."""
    colour: Any
    """What a white surface that faces the key light gives back."""
    ball: Any
    """The surroundings as a mirror ball shows them to the camera: [BALL_SIZE, BALL_SIZE, 3]."""


def random_lighting(rng: Generator) -> Lighting:
    """A warm or cool lamp in a cluttered room with bright windows."""
    around, from_camera = any_angle(rng), rng.uniform(0.55, 1.05)
    sideways = math.sin(from_camera)
    direction = [sideways * math.cos(around), sideways * math.sin(around), math.cos(from_camera)]
    warmth = np.exp(rng.normal(0, 0.1) * np.array([1, 0, -1]))
    room = clutter(rng, BALL_SIZE) ** 1.3
    room = 0.35 * room + 0.65 * (room @ _LUMINANCE)[..., None]
    room = shaded(room / room.mean(), 0.3 - 0.25 * axes(BALL_SIZE)[1] / BALL_SIZE)
    for _ in range(rng.integers(3, 6)):
        centre, sides = rng.uniform(0.15, 0.85, 2) * BALL_SIZE, rng.uniform([5, 14], [14, 40])
        window = cv2.boxPoints((centre.tolist(), sides.tolist(), rng.normal(0, 25)))
        cv2.fillConvexPoly(room, window.astype(np.int32), (rng.uniform(2, 6),) * 3)
    key = rng.uniform(0.9, 1.7) * warmth
    return Lighting(np.array(direction, np.float32), key.astype(np.float32), room)


def clutter(rng: Generator, size: int) -> Colours:
    """A slightly blurred picture of boxes and stripes, to be seen in mirrors and through glass."""
    picture = shaded(paint(rng, saturation=(0, 0.3), value=(0.6, 0.9)), np.ones((size, size), "f4"))
    for _ in range(size**2 // 400):
        centre, sides = rng.uniform(0, size, 2), rng.uniform([2, 20], [12, 70])
        box = cv2.boxPoints(
            (centre.tolist(), sides.tolist(), 90 * rng.integers(2) + rng.normal(0, 8))
        )
        colour = paint(rng, saturation=(0, 0.3), value=(0.25, 1))
        cv2.fillConvexPoly(picture, box.astype(np.int32), colour.tolist())
    return shaded(blur(picture, 0.7), 0.5 + step(noise(rng, size, 16), -2, 2))


def measured_lighting(rng: Generator, panorama: Float[np.ndarray, "H W 3"]) -> Lighting:
    """An equirectangular HDR panorama from a random side. Its peaks become the key light."""
    x, y = (2 * t / BALL_SIZE for t in axes(BALL_SIZE))
    z = dome(np.hypot(x, y))
    mirrored = np.stack([2 * z * x, 2 * z * y, 2 * z * z - 1], axis=-1)
    # The camera looks down on its subject, so flat surfaces mirror what is above the horizon.
    down, back = turn(mirrored[..., 1], mirrored[..., 2], -rng.uniform(0.1, 1.1))
    longitude = (np.arctan2(mirrored[..., 0], back) + any_angle(rng)) / math.tau
    latitude = np.arccos(np.clip(-down, -1, 1)) / math.pi
    rows, columns = panorama.shape[:2]
    ball = look_up(panorama, longitude * columns, latitude * (rows - 1))
    # A camera's white balance removes most of the light's colour.
    ball = ball / (ball[z > 0].mean(axis=0) + 1e-9) ** 0.9
    ball = 0.8 * ball / (ball[z > 0].mean() + 1e-9)
    peaks = np.maximum(ball - 6, 0) * (mirrored[..., 2:] > 0.1)
    weight = blur(peaks @ _LUMINANCE + 0.1 * (ball @ _LUMINANCE) * (mirrored[..., 2] > 0.3), 4)
    weight *= mirrored[..., 2] > 0.3
    direction = mirrored[np.unravel_index(weight.argmax(), weight.shape)]
    # Each pixel of a mirror ball covers the same solid angle. A small lamp keeps relief visible.
    key = 4 * peaks[z > 0].mean(axis=0) + rng.uniform(0.5, 1.3)
    return Lighting(direction, key, np.minimum(ball, 6))
