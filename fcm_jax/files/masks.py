"""Reads a mask into its areas of one id or colour. What these mean is for a dataset to decide."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np
from jaxtyping import Bool, Int, UInt8

from fcm_jax.errors import InputError
from fcm_jax.files.arrays import read_values
from fcm_jax.files.images import IMAGE_SUFFIXES, read_image
from fcm_jax.files.samples import Samples
from fcm_jax.lightfield.types import IGNORE, LabelMap

MASK_READER_VERSION = 2
"""Part of every cache key. Raise it when a mask would be read differently."""

_ARRAY_SUFFIXES = {".npy", ".npz", ".mat"}
MASK_SUFFIXES = (IMAGE_SUFFIXES - {".hdr", ".pfm"}) | _ARRAY_SUFFIXES

BLACK, WHITE = (0, 0, 0), (255, 255, 255)

# Distances in 8-bit RGB. The dataset's two closest colours are 47 apart.
_ROUNDING = 3
_JPEG_SHIFT = 12
_JPEG_NOISE = 22
_FLAT = 5
_LEAST_FLAT_PIXELS = 16
_LARGEST_ID = 64  # Lighter greys are shades that someone chose, not numbers.

Colour: TypeAlias = tuple[int, int, int]
Pixels: TypeAlias = Int[np.ndarray, "H W channels"]
Area: TypeAlias = Bool[np.ndarray, "H W"]


@dataclasses.dataclass(frozen=True)
class Value:
    """One id or colour of a mask."""

    id: int | None
    """The grey level or the palette index."""
    colour: Colour | None
    """None in a grey mask."""
    share: float
    """Of the mask's pixels."""
    blurred: bool
    """Whether the file is compressed or smoothed, so that the value may be a little off."""

    @property
    def shade(self) -> Colour:
        """The colour, or the grey level as one."""
        level = self.id or 0
        return self.colour or (level, level, level)

    def closest(self, colours: Iterable[Colour]) -> Colour | None:
        """The colour that this value is, give or take what saving it has changed."""
        is_id = self.colour is None and (not self.blurred or self.shade[0] < _LARGEST_ID)
        slack = 0 if is_id else _JPEG_SHIFT if self.blurred else _ROUNDING
        distance = functools.partial(math.dist, self.shade)
        return min((c for c in colours if distance(c) <= slack), key=distance, default=None)

    def __str__(self) -> str:
        return "#{:02x}{:02x}{:02x}".format(*self.colour) if self.colour else str(self.id)


@dataclasses.dataclass(frozen=True)
class Mask:
    """A mask, split into areas."""

    areas: UInt8[np.ndarray, "H W"]
    """Each pixel's place in `values`, or `IGNORE` where values blend."""
    values: tuple[Value, ...]

    def labels(self, ids: Sequence[int]) -> LabelMap:
        """The label map in which `values[i]` has become `ids[i]`."""
        table = np.full(256, IGNORE, np.uint8)
        table[: len(ids)] = ids
        return table[self.areas]


def read_mask(path: Path, stated: Collection[int | Colour] = ()) -> Mask:
    """Reads grey ids, a palette or colours, whether exact, compressed or smoothed.

    A mask that holds only `stated` ids or colours is exact, however thin its marks are.
    """
    pixels, palette, lossy = load_pixels(path)
    mask = None if lossy else _exact_mask(pixels, palette, stated)
    if mask is None:
        mask = _blurred_mask(pixels if palette is None else palette[pixels[..., 0]])
    if sum(value.share for value in mask.values) < 0.5:
        raise InputError(
            f"{path}: most of it is not areas of one colour, so it is no mask. "
            "Save masks as PNG, with one id or colour to a class."
        )
    return mask


def fit_to_scene(
    labels: LabelMap, size: tuple[int, int], grid: tuple[int, int], mosaic: bool = False
) -> LabelMap:
    """The central view's labels, from a mask as large as one view or as all views together."""
    height, width = size
    if labels.shape == size:
        return labels
    # The reader may have swapped the view axes, and flipping an even one costs it a view.
    stored = list(itertools.product(*({side, side + side % 2 * (grid != (1, 1))} for side in grid)))
    for rows, columns in (*stored, *(sides[::-1] for sides in stored)):
        if labels.shape == (rows * height, columns * width):
            if mosaic:
                return labels.reshape(rows, height, columns, width)[rows // 2, :, columns // 2]
            return labels[rows // 2 :: rows, columns // 2 :: columns]
    raise InputError(
        f"the mask is {labels.shape[1]}x{labels.shape[0]} pixels and its scene {width}x{height}. "
        "Save the mask at the size of the central view."
    )


def load_pixels(path: Path) -> tuple[Pixels, Int[np.ndarray, "256 3"] | None, bool]:
    """Pixels of one or three channels, their palette if they index one, and whether lossy."""
    if path.suffix.lower() in _ARRAY_SUFFIXES:
        plane = read_values(path).squeeze()
        if plane.ndim != 2 or plane.dtype.kind not in "buif":
            raise InputError(f"{path}: it is no two-dimensional array of ids. Save it as one.")
        return _to_ids(path, plane[..., None]), None, False
    samples = read_image(path)
    # A palette of greys is only a way to store levels.
    if samples.palette is not None and np.ptp(samples.palette[:, :3], axis=1).any():
        return samples.values, _on_black(Samples(samples.palette[None]))[0].astype(np.int32), False
    pixels = _on_black(samples)
    if pixels.shape[-1] == 3 and (pixels[..., 1:] == pixels[..., :1]).all():
        pixels = pixels[..., :1]
    return _to_ids(path, pixels), None, samples.lossy


def _on_black(samples: Samples) -> Pixels:
    """What a painter left transparent is "other"."""
    colours, alpha = samples.colours, samples.alpha
    if alpha is None or alpha.min() == alpha.max():
        return colours
    painted = colours * (alpha > alpha.max() / 2)[..., None]
    return painted if painted.any() else alpha[..., None].repeat(3, -1)


def _to_ids(path: Path, pixels: np.ndarray) -> Pixels:
    """Whole numbers, with 16-bit white and -1 as `IGNORE`, and 16-bit shades as 8-bit."""
    if pixels.dtype == np.uint8:
        return pixels
    if not np.isfinite(pixels).all() or (pixels % 1).any():
        raise InputError(f"{path}: the mask holds fractions. Save it with one id to a class.")
    pixels = pixels.astype(np.int32)
    shades = np.unique(pixels[(pixels > 255) & (pixels < 65535)])
    if len(shades) and (pixels.shape[-1] == 3 or len(shades) > 254 or not (shades % 257).any()):
        return np.rint(pixels / 257).clip(0, 255).astype(np.uint8)
    return np.where((pixels < 0) | (pixels == 65535), IGNORE, pixels)


def _exact_mask(
    pixels: Pixels, palette: np.ndarray | None, stated: Collection[int | Colour]
) -> Mask | None:
    """Every distinct value as an area, or None if edges were smoothed."""
    codes = _pack(pixels)
    found = _distinct(codes.ravel())
    if len(found) > IGNORE:
        return None
    areas = np.searchsorted(found, codes).astype(np.uint8)
    levels = _unpack(found, pixels.shape[-1])
    colours = levels if palette is None else palette[found]
    solid = np.bincount(areas[_spread(areas, 3) == 0], minlength=len(found)) > 0
    blends = sum(_is_blend(colour, colours[solid], _ROUNDING) for colour in colours[~solid])
    if pixels.shape[-1] == 3 or colours[solid].tolist() == [[0], [255]]:
        smoothed = blends > 0
    else:  # Any id lies between two others, so a few thin ones are no sign.
        smoothed = blends > max(2, solid.sum())
    ids = found.tolist() if pixels.shape[-1] == 1 else [None] * len(found)
    mask = _as_mask(areas, ids, colours, blurred=False)
    known = {*stated, BLACK, WHITE}
    all_stated = stated and all(v.id in known or v.shade in known for v in mask.values)
    return None if smoothed and not all_stated else mask


def _blurred_mask(pixels: Pixels) -> Mask:
    """Trusts only colours that fill a flat area somewhere, and pixels that are close to one."""
    pixels = pixels.clip(0, 255).astype(np.uint8)
    flat_limit, noise = (0, 0) if _has_close_levels(pixels) else (_FLAT, _JPEG_NOISE)
    flat = _spread(pixels, 5) <= flat_limit
    colours = _flat_colours(pixels, flat, _spread(pixels, 9) <= flat_limit, noise)
    if not len(colours):
        return Mask(np.full(pixels.shape[:2], IGNORE, np.uint8), ())
    areas, distances = nearest_colours(pixels, colours)
    areas[distances > noise] = IGNORE
    for index, colour in enumerate(colours if len(colours) > 2 else []):
        area = areas == index
        # A blend of two colours can equal a third, but only in a thin band along their edge.
        if _is_blend(colour, np.delete(colours, index, 0), noise):
            kept = _morph(area, cv2.MORPH_OPEN, 5) & _morph(area & flat, cv2.MORPH_DILATE, 15)
        else:
            kept = _morph(area, cv2.MORPH_OPEN, 3)
        areas[area & ~kept] = IGNORE
    if noise:
        colours[colours.max(1) <= _ROUNDING] = 0
        colours[colours.min(1) >= 255 - _JPEG_SHIFT] = 255
    if np.ptp(colours, axis=1).max() <= _ROUNDING:
        return _as_mask(areas, colours[:, 0].tolist(), colours[:, :1], blurred=True)
    return _as_mask(areas, [None] * len(colours), colours, blurred=True)


def _has_close_levels(pixels: Pixels) -> bool:
    """Whether a grey mask holds ids, which lie closer together than JPEG's noise."""
    if pixels.shape[-1] == 3:
        return False
    counts = np.bincount(pixels[_spread(pixels, 9) == 0].ravel())
    levels = np.flatnonzero(counts > 0.02 * pixels.size)
    gaps = np.diff(levels[levels < _LARGEST_ID])
    return bool(pixels.max() < _LARGEST_ID or (gaps <= _JPEG_NOISE).any())


def _flat_colours(pixels: Pixels, flat: Area, wide: Area, noise: float) -> Int[np.ndarray, "K C"]:
    """The commonest colours of flat areas, each standing for all that lie within the noise."""
    packed = _pack(pixels)
    codes, counts = np.unique(packed[flat], return_counts=True)
    shades = _unpack(codes, pixels.shape[-1])
    in_wide_area = np.isin(codes, _distinct(packed[wide]))
    colours = shades[:0]
    while counts.any() and len(colours) < IGNORE:
        colour = shades[counts.argmax()]
        alike = (np.linalg.norm(shades - colour, axis=1) <= noise) & (counts > 0)
        if counts[alike].sum() >= _LEAST_FLAT_PIXELS and (
            in_wide_area[alike].any() or not _is_blend(colour, colours, noise)
        ):
            colours = np.vstack([colours, colour])
        counts[alike] = 0
    return colours


def _is_blend(colour: np.ndarray, others: np.ndarray, tolerance: float) -> bool:
    """Whether a colour lies on the line between two of the others."""
    pairs = np.array(list(itertools.combinations(others, 2)), float)
    if not len(pairs):
        return False
    start, step = pairs[:, 0], pairs[:, 1] - pairs[:, 0]
    along = ((colour - start) * step).sum(1) / np.maximum((step * step).sum(1), 1)
    off = np.linalg.norm(start + along[:, None] * step - colour, axis=1)
    return bool(((along > 0) & (along < 1) & (off <= tolerance + 1e-6)).any())


def nearest_colours(
    pixels: Pixels, colours: np.ndarray | Sequence[Colour]
) -> tuple[LabelMap, np.ndarray]:
    """Each pixel's closest colour, and how far that is."""
    closest = np.zeros(pixels.shape[:2], np.uint8)
    least = np.full(pixels.shape[:2], np.inf, np.float32)
    planes = np.moveaxis(pixels, -1, 0).astype(np.float32, order="C")
    for index, colour in enumerate(np.asarray(colours, np.float32)):
        squares = np.square(planes - colour[:, None, None]).sum(0)
        closest[squares < least] = index
        least = np.minimum(least, squares)
    return closest, np.sqrt(least)


def _as_mask(
    areas: np.ndarray, ids: Sequence[int | None], colours: np.ndarray, blurred: bool
) -> Mask:
    shares = np.bincount(areas.ravel(), minlength=256) / areas.size
    values = [
        Value(id_, tuple(colour) if len(colour) == 3 else None, float(share), blurred)
        for id_, colour, share in zip(ids, colours.tolist(), shares, strict=False)
    ]
    return Mask(areas, tuple(values))


def _pack(pixels: np.ndarray) -> np.ndarray:
    """One number for each pixel."""
    codes = pixels[..., 0].astype(np.int32)
    for channel in range(1, pixels.shape[-1]):
        codes = codes << 8 | pixels[..., channel]
    return codes


def _distinct(codes: Int[np.ndarray, " N"]) -> Int[np.ndarray, " K"]:
    """`np.unique`, quickly for a mask's long runs of one value."""
    return np.unique(np.append(codes[:1], codes[1:][codes[1:] != codes[:-1]]))


def _unpack(codes: np.ndarray, channels: int) -> np.ndarray:
    return codes[:, None] if channels == 1 else codes[:, None] >> np.array([16, 8, 0]) & 255


def _spread(pixels: np.ndarray, side: int) -> UInt8[np.ndarray, "H W"]:
    """The largest difference within the square around each pixel."""
    spread = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8))
    return functools.reduce(np.maximum, cv2.split(spread))


def _morph(area: Area, operation: int, side: int) -> Area:
    return cv2.morphologyEx(area.view(np.uint8), operation, np.ones((side, side), np.uint8)) > 0
