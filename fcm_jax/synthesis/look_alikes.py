"""One shape, texture, light and focus, under seven kinds of reflectance.

Every random number is drawn before the class is looked at, so only reflectance tells the classes
of one scene apart. The texture has painted highlights and shadows, which one view cannot easily
tell from real ones.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float
from numpy.random import Generator

from fcm_jax.synthesis.camera import MARGIN, PICTURE
from fcm_jax.synthesis.fields import (
    Colours,
    Field,
    any_angle,
    blur,
    mix,
    noise,
    paint,
    shaded,
    slope,
    step,
)
from fcm_jax.synthesis.lighting import clutter, random_lighting
from fcm_jax.synthesis.shading import VIEW_ANGLE, LitSurface, illuminate, radiance
from fcm_jax.synthesis.surface import Surface

CLASSES = ("Glass", "Glossy", "Matte", "Metallic", "Print", "Sheen", "Translucent")

_PRINTED = ("Glass", "Glossy", "Metallic")
"""What a print may show. It then looks shiny, and is the same from every side."""
_PAINTED_LAYERS = 2
_MOST_FOCUS = 0.15  # pixels per view
_BACKDROP_DISPARITY = -0.3


class LookAlike(NamedTuple):
    lit: LitSurface
    disparity: Field
    mean_colour: Float[np.ndarray, " 3"]
    """What the central view's mean is brought to, so that colour gives nothing away."""


def arrange(rng: Generator, material: str, size: int) -> LookAlike:
    """The scene that `rng` stands for, in one of `CLASSES`."""
    canvas = size + 2 * MARGIN
    height = rng.uniform(2, 4) * noise(rng, canvas, 18)
    disparity = VIEW_ANGLE * height + rng.uniform(-_MOST_FOCUS, _MOST_FOCUS)
    shape = Surface(_texture(rng, canvas), height, _bumps(rng, canvas))
    for _ in range(_PAINTED_LAYERS):
        shape = shape._replace(colour=_paint_highlights(rng, shape))
    lit = _light(rng, shape, material)
    return LookAlike(lit, disparity.astype(np.float32), shape.colour.mean((0, 1)))


def balance(central: Float[Array, "3 H W"], wanted: Float[np.ndarray, " 3"]) -> np.ndarray:
    """The gain of each channel that gives the picture the wanted mean."""
    mean = np.minimum(np.asarray(central)[:, *PICTURE], 1.5).mean((1, 2))
    return (wanted / mean).astype(np.float32)


def _texture(rng: Generator, size: int) -> Colours:
    """Patches and streaks of two colours, of any contrast."""
    first, second = (paint(rng, saturation=(0.1, 0.6), value=(0.4, 0.65)) for _ in range(2))
    streaks = {"stretch": rng.uniform(1, 3), "angle": any_angle(rng)}
    pattern = noise(rng, size, rng.uniform(2, 6), octaves=2, **streaks)
    colour = mix(first, second, rng.uniform(0.2, 1) * step(pattern, -0.8, 0.8))
    return shaded(colour, np.exp(rng.uniform(0.02, 0.15) * noise(rng, size, 1.2)))


def _bumps(rng: Generator, size: int) -> Float[np.ndarray, "H W 2"]:
    """Slopes of a relief that is too shallow for parallax."""
    tilt = slope(noise(rng, size, rng.uniform(3, 7)))
    return tilt * rng.uniform(0.15, 0.35) / tilt.std()


def _paint_highlights(rng: Generator, shape: Surface) -> Colours:
    """A picture of the texture on other bumps, in another finish and light."""
    other = shape._replace(tilt=_bumps(rng, len(shape.height)))
    lit = _light(rng, other, CLASSES[rng.integers(len(CLASSES))])
    picture = np.moveaxis(np.asarray(radiance(lit, np.zeros(2, np.float32))), 0, -1)
    return np.minimum(picture * shape.colour.mean((0, 1)) / picture.mean((0, 1)), 1)


def _light(rng: Generator, shape: Surface, material: str) -> LitSurface:
    lighting, room = random_lighting(rng), clutter(rng, len(shape.height))
    amount, printed = rng.uniform(), _PRINTED[rng.integers(len(_PRINTED))]
    finishes = {
        "Glass": {"clear": 0.9, "gloss": 0.04, "roughness": 0.08},
        "Glossy": {"gloss": 0.04 + 0.04 * amount, "roughness": 0.1 + 0.1 * amount},
        "Matte": {"gloss": 0.0},
        "Metallic": {"metal": 0.6 + 0.3 * amount, "roughness": 0.25 + 0.15 * amount},
        "Sheen": {"gloss": 0.0, "sheen": 30 + 30 * amount},
        # Light that scatters under the surface fills its shadows, and blurs what lies behind.
        "Translucent": {"clear": 0.5 + 0.2 * amount, "glow": 0.5, "gloss": 0.0},
    }
    surface = shape._replace(**finishes[printed if material == "Print" else material])
    backdrop = blur(room, 2.5) if material == "Translucent" else room
    return illuminate(surface.filled(), lighting, backdrop / backdrop.mean(), _BACKDROP_DISPARITY)
