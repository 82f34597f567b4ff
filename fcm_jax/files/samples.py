"""Stored sample values, of any depth, to 8-bit RGB; and the limit on how many there may be."""

import dataclasses
import math
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Num, UInt8

from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import ReadOptions

MAX_PIXELS = 2_000_000_000
"""Over all views: 6 GB in memory. A 17x17 gantry capture of 1536x1280 has 568 million."""

DISPLAY_GAMMA = 2.2

_INTEGER_WHITES = (255, 1023, 4095, 16383, 65535)
_BRIGHTEST_HIGHLIGHT = 16.0
_MOST_HOT_PIXELS = 0.001
_STRIP_SAMPLES = 1 << 20


class Depth(NamedTuple):
    """What a file's samples were taken to be."""

    text: str
    guessed_white: float | None = None
    """Set for 16-bit samples whose white neither the file nor the user states."""


class Scale(NamedTuple):
    """A sample v becomes 255 * (v / white) ** (1 / gamma).

    White never falls as pictures get brighter, so a light field's scale is its views' greatest.
    """

    white: float
    gamma: float
    is_guess: bool = False

    def describe(self, dtype: np.dtype) -> Depth:
        """Such as "10-bit" or "floats from 0 to 1, given a gamma of 2.2"."""
        text = f"{'floats' if dtype.kind == 'f' else 'integers'} from 0 to {self.white:g}"
        if dtype.kind != "f" and math.log2(self.white + 1).is_integer():
            text = f"{int(self.white).bit_length()}-bit"
        if self.gamma != 1:
            text += f", given a gamma of {self.gamma:g}"
        return Depth(text, self.white if self.is_guess else None)


@dataclasses.dataclass(frozen=True)
class Samples:
    """Pixels as a file stores them."""

    values: Num[np.ndarray, "... H W C"]
    """Grey or RGB, then alpha or a weight if C is 2 or 4; or indices into `palette`."""
    white: float | None = None
    """Where the file states it."""
    palette: UInt8[np.ndarray, "256 4"] | None = None
    linear: bool = False
    lossy: bool = False

    @property
    def colours(self) -> Num[np.ndarray, "... H W colours"]:
        """Grey or RGB."""
        if self.palette is not None:
            return self.palette[:, :3][self.values[..., 0]]
        return self.values[..., : 3 if self.values.shape[-1] >= 3 else 1]

    @property
    def alpha(self) -> Num[np.ndarray, "... H W"] | None:
        """Opacity in a photograph or a mask, and a weight in a light field."""
        if self.palette is not None:
            return self.palette[:, 3][self.values[..., 0]]
        return self.values[..., -1] if self.values.shape[-1] in (2, 4) else None

    def opaque(self) -> Bool[np.ndarray, "... H W"] | None:
        """Where alpha is over half of its greatest value. None if that is everywhere."""
        alpha = self.alpha
        return None if alpha is None or (shown := alpha > alpha.max() / 2).all() else shown

    def scale(self, path: Path, options: ReadOptions) -> Scale:
        """White is what the options say, or else the file, or else what the values show."""
        gamma = options.gamma or (DISPLAY_GAMMA if self.linear else 1)
        if self.values.dtype == np.uint8:
            return Scale(255, gamma)
        colours = self.colours
        low, high = float(colours.min()), float(colours.max())
        if not math.isfinite(low + high):
            raise InputError(f"{path}: it holds NaN or infinite values. Replace them and save it.")
        white = options.white_level or self.white or self._infer_white(high)
        if not white or (low < 0 and np.mean(colours[..., ::3, ::3, :] < -0.1 * white) > 0.02):
            raise InputError(
                f"{path}: its values run from {low:g} to {high:g}, which is no known range of "
                "brightness. Scale them to 0..1 or, if 0 is black, pass --white-level."
            )
        is_16_bit = colours.dtype.kind != "f" and colours.dtype.itemsize == 2
        return Scale(white, gamma, is_16_bit and not (options.white_level or self.white))

    def to_rgb8(self, scale: Scale) -> UInt8[np.ndarray, "... H W 3"]:
        """Rounds to 0..255, strip by strip so that no float copy of the whole is made."""
        colours = self.colours
        if colours.dtype == np.uint8 and scale == Scale(255, 1):
            return (
                np.ascontiguousarray(colours) if colours.shape[-1] == 3 else colours.repeat(3, -1)
            )
        picture = np.empty((*colours.shape[:-1], 3), np.uint8)
        step = max(1, _STRIP_SAMPLES // colours[0].size)
        for top in range(0, len(colours), step):
            strip = np.multiply(colours[top : top + step], 255 / scale.white, dtype=np.float32)
            strip.clip(0, 255, out=strip)
            if scale.gamma != 1:
                strip = 255 * (strip / 255) ** (1 / scale.gamma)
            picture[top : top + step] = np.rint(strip, out=strip)
        return picture

    def _infer_white(self, high: float) -> float | None:
        colours, weights = self.colours, self.alpha
        if colours.dtype.kind == "f":
            # Highlights and the ringing of filters overshoot white, so the peak does not tell.
            bulk = high if high <= 1 else float(np.quantile(colours[..., ::3, ::3, :], 0.9))
            if self.linear:  # Radiance has no white, so a bright scene is exposed in whole stops.
                return 1 if bulk <= 1.5 else 2 ** math.ceil(math.log2(bulk))
            if high <= _BRIGHTEST_HIGHLIGHT or bulk <= 1.5:
                return 1
            return next((w for w in _INTEGER_WHITES if _fits(colours, 1.5 * w)), None)
        # Weights have the range of the colours, and fill it however dark the scene is.
        least = 0 if weights is None else min(weights.max(), 65535)
        whites = (w for w in _INTEGER_WHITES if w >= least and _fits(colours, w + 1))
        white = next(whites, 65535 if high <= 1.5 * 65535 else None)
        # A dark 8-bit picture widened to 16 bits is not a bright 10-bit one.
        is_short = white is not None and white < 65535 and high > 255
        return (
            65535 if is_short and not ((colours % 257).any() and (colours % 256).any()) else white
        )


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


def refuse_lfs_pointer(path: Path) -> None:
    """Git LFS leaves a few lines of text in place of a file that it has not fetched."""
    with path.open("rb") as file:
        if file.read(24).startswith(b"version https://git-lfs."):
            raise InputError(f"{path}: it is a Git LFS pointer, not the file. Run `git lfs pull`.")


def _fits(colours: Num[np.ndarray, "... H W colours"], level: float) -> bool:
    """Whether only hot pixels exceed a level: they are few, and fill no square of 3x3."""
    views = colours.size // math.prod(colours.shape[-3:])
    allowed = max(views * colours.shape[-1], _MOST_HOT_PIXELS * colours.size)
    if np.count_nonzero(colours[..., ::4, ::4, :] > level) > allowed:
        return False
    over = colours > level
    if not 0 < (count := np.count_nonzero(over)) <= allowed:
        return not count
    pixels = np.ascontiguousarray(over.any(axis=-1), np.uint8).reshape(-1, colours.shape[-2])
    return not cv2.erode(pixels, np.ones((3, 3), np.uint8), borderValue=0).any()
