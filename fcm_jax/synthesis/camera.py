"""The light-field camera: parallax with occlusion, then vignetting, tone and sensor noise.

A point of disparity d that the central view shows at (y, x) is at (y + d * row, x + d * column)
in the view (row, column) from the centre. Nearer points have the larger disparity.
"""

import io
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8, UInt32
from PIL import Image

from fcm_jax.lightfield.types import Picture
from fcm_jax.synthesis.fields import GAMMA
from fcm_jax.synthesis.sampling import pixel_grid, shifted, spline

MARGIN = 8
"""Pixels drawn beyond each edge of the picture, for the outer views to look into."""

PICTURE = (slice(MARGIN, -MARGIN),) * 2
"""The part of a canvas that the central view shows."""

MOST_DISPARITY = 0.75
"""In pixels per view, to either side of the focal plane."""

_RAY_STEP = 0.7
"""How far a ray moves across the picture between two tests against the relief, in pixels."""
_CONTRAST = 0.5
_VIGNETTING = 0.015
"""Light lost per squared step from the central view."""


class Sensor(NamedTuple):
    """The settings that all views of a scene share."""

    gain: Any
    """Exposure and white balance: a factor for each of red, green and blue."""
    noise: Any
    """Standard deviation at mid grey, in 8-bit levels."""
    seed: Any
    focus: Any = 0.0
    """Added to every disparity, as refocusing does."""
    baseline: Any = 1.0
    """Scales the angle between views."""
    jpeg_quality: int = 0
    """At which each view is saved and read again. 0 leaves it as it is."""


def photograph(
    radiance: Float[Array, "3 H W"],
    disparity: Float[np.ndarray, "H W"],
    position: Float[np.ndarray, "2"],
    sensor: Sensor,
) -> Picture:
    """The view at (row, column) from the centre, without the margin."""
    # Two programs, because XLA would otherwise fuse the tone curve into the slow, scalar gathers.
    light = _project(radiance, disparity, position, sensor.focus)
    view = np.asarray(_develop(light, position, sensor))
    if not sensor.jpeg_quality:
        return view
    Image.fromarray(view).save(file := io.BytesIO(), "JPEG", quality=sensor.jpeg_quality)
    return np.asarray(Image.open(file))


@jax.jit
def _project(
    radiance: Array, disparity: Array, position: Array, focus: Any = 0.0
) -> Float[Array, "3 h w"]:
    seen = _first_hit(disparity, position, focus) + focus
    y, x = pixel_grid(len(seen)) + MARGIN
    return spline(radiance, y - seen * position[0], x - seen * position[1])


def _first_hit(disparity: Float[Array, "H W"], position: Array, focus: Any) -> Float[Array, "h w"]:
    """The disparity at which each pixel's ray, followed from near to far, meets the relief."""
    steps = jnp.ceil(2 * MOST_DISPARITY * jnp.abs(position).max() / _RAY_STEP).astype(int) + 1
    stride = 2 * MOST_DISPARITY / steps

    # Going from far to near, each crossing replaces the ones that it hides.
    def come_nearer(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        hit, behind = state
        level = stride * step - MOST_DISPARITY
        clearance = level - shifted(disparity, -(level + focus) * position, MARGIN)
        crossing = level - stride * clearance / jnp.maximum(clearance - behind, 1e-6)
        return jnp.where(behind < 0, crossing, hit), clearance

    nothing = jnp.zeros_like(disparity[PICTURE])
    return jax.lax.fori_loop(0, steps + 1, come_nearer, (nothing, nothing))[0]


@jax.jit
def _develop(light: Array, position: Array, sensor: Sensor) -> UInt8[Array, "h w 3"]:
    light *= sensor.gain[:, None, None] / (1 + _VIGNETTING * jnp.sum(position**2))
    # A soft shoulder, so that highlights roll off as they do in a camera's own pictures.
    light = jnp.maximum(light * jax.lax.rsqrt(1 + 0.8 * light**2), 1e-6)
    tone = jnp.exp(jnp.log(light) / GAMMA)
    tone += _CONTRAST * tone * (1 - tone) * (2 * tone - 0.8)
    row, column = position.astype(jnp.int32).astype(jnp.uint32)
    grain = normal_noise(_scramble(_scramble(sensor.seed + row) + column), light.shape)
    levels = 255 * tone + sensor.noise * (1.3 - 0.6 * tone) * grain
    return jnp.moveaxis(jnp.clip(jnp.round(levels), 0, 255).astype(jnp.uint8), 0, -1)


def normal_noise(seed: UInt32[Array, ""], shape: tuple[int, ...]) -> Array:
    """Nearly normal: the sum of a hash's four bytes, at a fraction of `jax.random`'s cost."""
    count = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    bits = _scramble(_scramble(count) ^ seed)
    total = (bits & 255) + (bits >> 8 & 255) + (bits >> 16 & 255) + (bits >> 24)
    return (total.astype(jnp.float32) - 510) / 147.8


def _scramble(bits: Array) -> Array:
    """MurmurHash3's finaliser."""
    bits = (bits ^ bits >> 16) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * jnp.uint32(0xC2B2AE35)
    return bits ^ bits >> 16
