"""Random patterns that textures and shapes are made from. All lengths are in pixels."""

import colorsys
import math
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
import scipy.fft
from jaxtyping import Float, Int
from numpy.random import Generator

Field: TypeAlias = Float[np.ndarray, "H W"]
Colours: TypeAlias = Float[np.ndarray, "... 3"]
"""Linear RGB."""

GAMMA = 2.2


class VoronoiCells(NamedTuple):
    """A Voronoi pattern, with distances in cell widths."""

    centre: Field
    """Distance to the nearest seed."""
    border: Field
    """How much further the second nearest is: 0 on a cell's border."""
    piece: Int[np.ndarray, "H W"]


def axes(size: int, angle: float = 0.0) -> tuple[Field, Field]:
    """Coordinates along and across a direction, from the middle of a square."""
    y, x = np.indices((size, size), np.float32) - (size - 1) / 2
    return turn(x, y, angle)


def turn(x: Field, y: Field, angle: float) -> tuple[Field, Field]:
    """Coordinates in a frame that is turned by `angle`."""
    cos, sin = math.cos(angle), math.sin(angle)
    return cos * x + sin * y, cos * y - sin * x


def any_angle(rng: Generator) -> float:
    """A direction, in radians."""
    return rng.uniform(0, math.tau)


def noise(
    rng: Generator,
    size: int,
    scale: float,
    *,
    stretch: float = 1.0,
    angle: float = 0.0,
    octaves: int = 1,
    falloff: float = 0.5,
) -> Field:
    """Gaussian noise of unit variance: white noise blurred by `scale`, plus finer octaves.

    Features are `stretch` times longer along `angle`. Each octave is half the size of the one
    before and `falloff` times as strong.
    """
    # The noise repeats with its period, which must therefore outlast the longest feature.
    period = scipy.fft.next_fast_len(max(size, min(int(5 * scale * stretch), 2 * size)), real=True)
    rows = scipy.fft.fftfreq(period).astype(np.float32)[:, None]
    along, across = turn(scipy.fft.rfftfreq(period).astype(np.float32), rows, angle)
    exponent = (math.tau * scale) ** 2 * ((stretch * along) ** 2 + across**2)
    power = np.zeros_like(exponent)
    for octave in range(octaves):
        band = np.exp(-np.minimum(exponent / 4**octave, 40))
        power += band * (falloff ** (2 * octave) / band.sum())
    phase = math.tau * rng.random(power.shape, np.float32)
    # A real transform counts every column twice but the first, of which it keeps the real half.
    total = 2 * power.sum() - power[:, 0].sum()
    power[:, 0] *= 2
    spectrum = np.sqrt(power / total) * (np.cos(phase) + 1j * np.sin(phase))
    return scipy.fft.irfft2(spectrum, (period, period), norm="forward")[:size, :size]


def cells(rng: Generator, u: Field, v: Field) -> VoronoiCells:
    """Cells around one random seed in each unit square of the coordinates."""
    u, v = u - u.min() + 1, v - v.min() + 1
    column, row = np.floor(u), np.floor(v)
    width, height = int(column.max()) + 2, int(row.max()) + 2
    seed_u, seed_v = 0.05 + 0.9 * rng.random((2, width * height), np.float32)
    home = (row * width + column).astype(np.intp)
    u, v = u - column, v - row
    first, second, index = np.full_like(u, 9), np.full_like(u, 9), home
    for down in (-1, 0, 1):
        for right in (-1, 0, 1):
            other = home + (down * width + right)
            distance = (seed_u[other] + right - u) ** 2 + (seed_v[other] + down - v) ** 2
            index = np.where(distance < first, other, index)
            second = np.minimum(second, np.maximum(first, distance))
            first = np.minimum(first, distance)
    return VoronoiCells(np.sqrt(first), np.sqrt(second) - np.sqrt(first), index)


def per_piece(rng: Generator, index: Int[np.ndarray, "H W"], low: float, high: float) -> Field:
    """One uniform random number for each index."""
    return rng.uniform(low, high, np.ptp(index) + 1).astype(np.float32)[index - index.min()]


def step(field: Field, start: float, end: float) -> Field:
    """Rises smoothly from 0 at `start` to 1 at `end`, which may be the lower of the two."""
    t = np.clip((field - start) / (end - start), 0, 1)
    return t * t * (3 - 2 * t)


def dome(t: Field) -> Field:
    """A half circle over -1..1."""
    return np.sqrt(np.maximum(1 - t * t, 0))


def wave(t: Field) -> Field:
    """A cosine of period 1."""
    return np.cos(math.tau * t)


def blur(field: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian blur over the first two axes."""
    return cv2.GaussianBlur(field.astype(np.float32), (0, 0), sigma)


def slope(height: Field) -> Float[np.ndarray, "H W 2"]:
    """Rise per pixel along x and y."""
    return np.stack(np.gradient(height)[::-1], axis=-1)


def look_up(texture: np.ndarray, u: Field, v: Field) -> np.ndarray:
    """A repeating texture at column u and row v."""
    u, v = (u % texture.shape[1]).astype(np.float32), (v % texture.shape[0]).astype(np.float32)
    return cv2.remap(texture, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def paint(
    rng: Generator,
    hue: tuple[float, float] = (0, 360),
    saturation: tuple[float, float] = (0, 0.7),
    value: tuple[float, float] = (0.35, 0.9),
) -> Colours:
    """A colour from ranges of HSV as a display shows it, with the hue in degrees."""
    shown = colorsys.hsv_to_rgb(
        rng.uniform(*hue) / 360 % 1, rng.uniform(*saturation), rng.uniform(*value)
    )
    return np.array(shown, np.float32) ** GAMMA


def mix(first: Colours, second: Colours, share: Field) -> Colours:
    """`first` where `share` is 0, `second` where it is 1."""
    return first + (second - first) * share[..., None]


def shaded(colour: Colours, brightness: Field) -> Colours:
    """A colour, made lighter or darker pixel by pixel."""
    return colour * brightness[..., None]
