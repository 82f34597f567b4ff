"""Stored sample values, of any depth, to 8-bit RGB; and the limit on how many there may be."""

import math
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Num, UInt8

from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import Picture

MAX_PIXELS = 2_000_000_000
"""Over all views: 6 GB in memory. A 17x17 gantry capture of 1536x1280 has 568 million."""

_INTEGER_WHITES = (255, 1023, 4095, 65535)
_BRIGHTEST_HIGHLIGHT = 16.0
_STRIP_SAMPLES = 1 << 20


def check_size(path: Path, *sides: int) -> None:
    """Refuses an input whose header declares no pixels, or more than `MAX_PIXELS`."""
    pixels = math.prod(sides)
    if pixels == 0:
        raise InputError(f"{path}: it holds no pixels. Export it again.")
    if pixels > MAX_PIXELS:
        raise InputError(
            f"{path}: it is too large: {pixels:,} pixels, and the limit is {MAX_PIXELS:,}. "
            "Crop it, or keep fewer views."
        )


def colour_channels(samples: Num[np.ndarray, "... C"]) -> Num[np.ndarray, "... colours"]:
    """Grey or RGB, without the last of two or four channels: a weight, not transparency."""
    return samples[..., : 3 if samples.shape[-1] >= 3 else 1]


def white_level(samples: Num[np.ndarray, "... H W colours"], path: Path) -> float:
    """The value that stands for white, which files of 16-bit words or floats do not state.

    It never falls as pictures get brighter, so that of a light field is its views' greatest.
    """
    if samples.dtype == np.uint8:
        return 255
    low, high = float(samples.min()), float(samples.max())
    if not math.isfinite(low + high):
        raise InputError(f"{path}: it holds NaN or infinite values. Replace them and save again.")
    white = _float_white(samples, high) if samples.dtype.kind == "f" else _word_white(samples, high)
    if high > 1.5 * _INTEGER_WHITES[-1] or (low < 0 and _is_signed(samples, white)):
        raise InputError(
            f"{path}: its values run from {low:g} to {high:g}, which is no known range of "
            "brightness. Scale them to 0..1 or 0..255."
        )
    return white


def to_rgb8(samples: Num[np.ndarray, "... colours"], white: float) -> UInt8[np.ndarray, "... 3"]:
    """Rounds 0..white to 0..255, strip by strip so that no float copy of the whole is made."""
    if samples.dtype == np.uint8 and white == 255 and samples.shape[-1] == 3:
        return np.ascontiguousarray(samples)
    picture = np.empty((*samples.shape[:-1], 3), np.uint8)
    step = max(1, _STRIP_SAMPLES // samples[0].size)
    for top in range(0, len(samples), step):
        strip = np.multiply(samples[top : top + step], 255 / white, dtype=np.float32)
        picture[top : top + step] = np.rint(strip.clip(0, 255, out=strip), out=strip)
    return picture


def to_grey(picture: Picture) -> UInt8[np.ndarray, "H W"]:
    """Luma, as JPEG defines it, so that subsampled colour leaves no pattern in it."""
    return cv2.cvtColor(np.ascontiguousarray(picture), cv2.COLOR_RGB2GRAY)


def describe_samples(dtype: np.dtype, white: float) -> str:
    """Such as "10-bit" or "floats from 0 to 1"."""
    return f"floats from 0 to {white:g}" if dtype.kind == "f" else f"{int(white).bit_length()}-bit"


def _word_white(samples: np.ndarray, high: float) -> int:
    white = next((white for white in _INTEGER_WHITES if high <= white), _INTEGER_WHITES[-1])
    # A dark 8-bit picture widened to 16 bits is not a bright 10-bit one.
    if 255 < white < 65535 and not ((samples % 257).any() and (samples % 256).any()):
        return 65535
    return white


def _float_white(samples: np.ndarray, high: float) -> int:
    """Highlights and the ringing of filters overshoot white, so the peak alone does not tell."""
    bulk = high if high <= 1 else float(np.quantile(samples[..., ::3, ::3, :], 0.9))
    if high <= _BRIGHTEST_HIGHLIGHT or bulk <= 1.5:
        return 1
    return next((white for white in _INTEGER_WHITES if high <= 1.5 * white), _INTEGER_WHITES[-1])


def _is_signed(samples: np.ndarray, white: float) -> bool:
    return bool(np.mean(samples[..., ::3, ::3, :] < -0.1 * white) > 0.02)
