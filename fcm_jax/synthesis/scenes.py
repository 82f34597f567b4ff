"""Labelled synthetic light fields, a scene at a time."""

import dataclasses
import os
import zlib
from collections.abc import Iterator

import numpy as np
from jaxtyping import Array, Int
from numpy.random import Generator

from fcm_jax.errors import InputError
from fcm_jax.lightfield.palette import MATERIALS
from fcm_jax.lightfield.types import LabelMap, Views
from fcm_jax.synthesis import look_alikes
from fcm_jax.synthesis.assets import open_library
from fcm_jax.synthesis.camera import MOST_DISPARITY, PICTURE, Sensor, photograph
from fcm_jax.synthesis.config import MOST_VIEWS, RENDERER_VERSION, SynthesisConfig
from fcm_jax.synthesis.fields import Field, axes, noise
from fcm_jax.synthesis.layout import Stage, arrange
from fcm_jax.synthesis.shading import VIEW_ANGLE, illuminate, radiance
from fcm_jax.synthesis.studio import arrange_sample

__all__ = [
    "RENDERER_VERSION",
    "RenderedScene",
    "SynthesisConfig",
    "class_names",
    "render_scene",
    "render_scenes",
]

PRINT, SOLID = "Print", "Solid"
_TWIN_MATERIALS = ("Foliage", "Glass", "Metal", "Plastic")
_LIMIT = 0.96 * MOST_DISPARITY


@dataclasses.dataclass(frozen=True)
class RenderedScene:
    """The requested views of one scene."""

    name: str
    """Such as "Wood/001"."""
    material: str
    """The class that covers more than half of the central view."""
    views: Views
    labels: LabelMap
    """Of the central view, over `class_names`."""
    disparity_map: Field
    """Of the central view, in pixels per view."""

    @property
    def disparity(self) -> tuple[float, float]:
        """The lowest and the highest in the picture."""
        return float(self.disparity_map.min()), float(self.disparity_map.max())


def class_names(config: SynthesisConfig) -> tuple[str, ...]:
    """The classes in alphabetical order: label k is the k-th of them, counting from 1."""
    if config.twins:
        return (PRINT, SOLID)
    if config.look_alikes:
        return look_alikes.CLASSES
    return MATERIALS if config.assets is None else tuple(open_library(config.assets).materials)


def render_scenes(
    config: SynthesisConfig, positions: Int[np.ndarray, "views 2"]
) -> Iterator[RenderedScene]:
    """Every scene, class by class. `positions` are (row, column) offsets from the central view."""
    for material in class_names(config):
        for index in range(config.scenes):
            yield render_scene(config, material, index, positions)


def render_scene(
    config: SynthesisConfig, material: str, index: int, positions: Int[np.ndarray, "views 2"]
) -> RenderedScene:
    """Scene `index` of a class, counting from 0; its name counts from 1.

    A view does not depend on which others are asked for, nor a scene on `config.scenes`.
    """
    _check_request(config, material, positions)
    # Twins and look-alikes draw the same random numbers, and so have one stage and the same noise.
    origin = SOLID if config.shares_stages else material
    rng = np.random.default_rng([config.seed, zlib.crc32(os.fsencode(origin)), index])
    printed = material == PRINT and config.shares_stages
    if config.look_alikes:
        lit, disparity, mean_colour = look_alikes.arrange(rng, material, config.size)
        central = radiance(lit, np.zeros(2, np.float32))
        sensor = _meter(rng, mean_colour[:, None, None])
        sensor = sensor._replace(gain=look_alikes.balance(central, sensor.gain * mean_colour))
    else:
        stage = _stage(rng, config, material)
        lit = illuminate(stage.surface, stage.lighting, stage.backdrop)
        central = radiance(lit, np.zeros(2, np.float32))
        sensor, disparity = _meter(rng, central), _focus(rng, stage.surface.height)
        if config.twins and config.vary_camera:
            relief = 0 * disparity if printed else disparity - np.median(disparity[PICTURE])
            sensor, disparity = _any_camera(rng, sensor, relief)
        elif printed:
            disparity = _print_plane(rng, disparity)
    views = [
        photograph(
            radiance(lit, sensor.baseline * position)
            if position.any() and not printed
            else central,
            disparity,
            position,
            sensor,
        )
        for position in np.asarray(positions, np.float32)
    ]
    if config.shares_stages:
        labels = np.full((config.size,) * 2, class_names(config).index(material) + 1, np.uint8)
    else:
        labels = stage.labels[PICTURE].copy()
    name, seen = f"{material}/{index + 1:03}", disparity[PICTURE] + sensor.focus
    return RenderedScene(name, material, np.stack(views), labels, seen)


def _check_request(config: SynthesisConfig, material: str, positions: np.ndarray) -> None:
    if material not in (classes := class_names(config)):
        raise InputError(f"there is no synthetic class {material!r}: use {', '.join(classes)}")
    if np.abs(positions).max() > MOST_VIEWS // 2:
        raise InputError(
            f"synthetic scenes have at most {MOST_VIEWS} views per side: ask for fewer"
        )


def _stage(rng: Generator, config: SynthesisConfig, material: str) -> Stage:
    library = None if config.assets is None else open_library(config.assets)
    if config.twins:
        choices = _TWIN_MATERIALS if library is None else tuple(library.materials)
        material = choices[rng.integers(len(choices))]
    if library is None:
        return arrange(rng, material, config.size)
    return arrange_sample(rng, library, material, config.size)


def _meter(rng: Generator, central: Array | np.ndarray) -> Sensor:
    """Automatic exposure that goes most of the way to mid grey, and an imperfect white balance."""
    brightness = np.minimum(np.asarray(central)[:, ::4, ::4], 1.5).mean() + 1e-3
    gain = (0.28 / brightness) ** 0.65 * np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.035, 3))
    seed = rng.integers(2**32, dtype=np.uint32)
    return Sensor(gain.astype(np.float32), np.float32(rng.uniform(1, 2.5)), seed)


def _focus(rng: Generator, height: Field) -> Field:
    """Disparity with the focus near the subject. Like 1 / depth, it levels off far behind."""
    linear = VIEW_ANGLE * height + rng.uniform(-0.15, 0.15)
    return (_LIMIT * np.tanh(linear / _LIMIT)).astype(np.float32)


def _any_camera(rng: Generator, sensor: Sensor, relief: Field) -> tuple[Sensor, Field]:
    """A sensor with another focus, baseline, noise and compression, and the disparity it sees.

    The slant and a decoder's smooth error are the same for a thing and for its print.
    """
    baseline, (x, y) = 5 ** rng.uniform(-1, 0), axes(len(relief))
    slant_x, slant_y = rng.uniform(-0.3, 0.3, 2) / len(relief)
    error = rng.uniform(0, 0.04) * noise(rng, len(relief), 20)
    disparity = np.clip(baseline * relief + slant_x * x + slant_y * y + error, -_LIMIT, _LIMIT)
    sensor = sensor._replace(
        noise=sensor.noise * rng.uniform(0.2, 1),
        focus=rng.uniform(-0.6, 0.6),
        baseline=baseline,
        jpeg_quality=int(rng.choice([0, 85, 90, 95])),
    )
    return sensor, disparity.astype(np.float32)


def _print_plane(rng: Generator, solid: Field) -> Field:
    """A slightly tilted plane, at the depth where the solid twin has its middle."""
    x, y = axes(len(solid))
    tilt_x, tilt_y = rng.uniform(-0.1, 0.1, 2) / len(solid)
    return (np.median(solid[PICTURE]) + tilt_x * x + tilt_y * y).astype(np.float32)
