"""Label maps as pictures."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import cv2
import matplotlib
import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image, ImageDraw, ImageFont

from fcm_jax.lightfield.palette import Colour, display_colours, display_palette, palette
from fcm_jax.lightfield.types import OTHER, OTHER_NAME, LabelMap, Picture

_OPACITY = 0.55
_DOUBTFUL = 0.5
_LONGEST_SIDE = 2048  # of an overlay
_SMALLEST_SHARE = 0.001  # of a class that the legend lists
_MOST_FIXED = 16  # classes in a legend of fixed size
_LONGEST_NAME = 40
_WHITE = (255, 255, 255)

Font: TypeAlias = ImageFont.FreeTypeFont
_Line: TypeAlias = tuple[str, Colour | None]


def label_image(labels: LabelMap, classes: Sequence[str]) -> Image.Image:
    """A palette image whose indices are the label ids."""
    image = Image.fromarray(labels)
    image.putpalette(palette(classes).tobytes())
    return image


def overlay(
    view: Picture,
    labels: LabelMap,
    confidence: Float[np.ndarray, "H W"],
    classes: Sequence[str],
    shares: Mapping[str, float],
    fixed_size: bool = False,
) -> Image.Image:
    """The view with its regions tinted, outlined and named, doubt hatched, and a legend.

    With `fixed_size`, as the frames of a video need, the size and the order of the legend do not
    depend on the shares.
    """
    confidence = confidence.astype(np.float32)
    scale = min(1, _LONGEST_SIDE / max(labels.shape))
    size = [max(1, round(scale * length)) for length in labels.shape[::-1]]
    view = cv2.resize(view, size, interpolation=cv2.INTER_AREA)
    labels, doubtful = (
        cv2.resize(plane, size, interpolation=cv2.INTER_NEAREST_EXACT)
        for plane in (labels, (confidence < _DOUBTFUL).view(np.uint8))
    )
    image = Image.fromarray(_tinted(view, labels, doubtful, classes))

    font = _font(max(12, max(size) // 42))
    listed = [name for name in shares if shares[name] >= _SMALLEST_SHARE]
    listed.sort(key=lambda name: -shares[name])
    rows = min(len(classes) + 1, _MOST_FIXED) if fixed_size else len(listed)
    if fixed_size:
        listed = [name for name in (*classes, OTHER_NAME) if name in listed[:rows]]
    for label, name in enumerate(classes, 1):
        if name in listed:
            _name_region(image, labels, label, _one_line(name), font)
    lines: list[_Line] = [(f"Confidence {cv2.mean(confidence)[0]:.2f}", None)]
    lines += [(f"Hatched: under {_DOUBTFUL}", None), ("", None), ("Share of the area", None)]
    rows += len(lines)
    colours = display_colours(classes) | {OTHER_NAME: _WHITE}
    lines += [(f"{_one_line(name)}  {shares[name]:.1%}", colours[name]) for name in listed]
    return _with_legend(image, lines, rows, _legend_width(tuple(classes), font), font)


def disparity_image(disparity: Float[np.ndarray, "H W"]) -> Image.Image:
    """In false colour, above a scale that spans all but the outermost 1% at either end."""
    (height, width), (low, high) = disparity.shape, np.percentile(disparity, [1, 99])
    low, high, text_size = low - 0.02, high + 0.02, max(10, width // 42)
    scale = np.tile(np.linspace(low, high, width), (2 * text_size, 1))
    levels = np.clip(255 * (np.vstack([disparity, scale]) - low) / (high - low), 0, 255)
    image = Image.fromarray(levels.astype(np.uint8))
    image.putpalette(matplotlib.colormaps["viridis"](np.arange(256), bytes=True)[:, :3].tobytes())
    image = image.convert("RGB")
    draw, font, y = ImageDraw.Draw(image), _font(text_size), height + text_size
    draw.line((0, height, width, height), "white")
    draw.text((2, y), f"{low:.2f}", "white", font, "lm")
    draw.text((width - 2, y), f"{high:.2f} px per view", "black", font, "rm")
    return image


def thumbnail(picture: Picture, side: int = 420) -> Picture:
    """The picture, shrunk if need be."""
    image = Image.fromarray(np.ascontiguousarray(picture))
    image.thumbnail((side, side))
    return np.asarray(image)


def _tinted(
    view: Picture, labels: LabelMap, doubtful: UInt8[np.ndarray, "H W"], classes: Sequence[str]
) -> Picture:
    unit = max(1, round(max(labels.shape) / 600))  # of lines, in pixels
    material = (labels != OTHER).view(np.uint8)
    colours = cv2.applyColorMap(labels, display_palette(classes)[:, None])
    # The picture's own colours go, or they would be taken for a class's.
    grey = cv2.cvtColor(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    picture = cv2.addWeighted(view, 0.35, grey, 0.45, 0)
    cv2.copyTo(cv2.addWeighted(colours, _OPACITY, grey, 1 - _OPACITY, 0), material, picture)

    stripes = np.uint8(np.arange(sum(labels.shape) - 1) // unit % 8 == 0)
    hatched = doubtful & np.lib.stride_tricks.sliding_window_view(stripes, labels.shape[1])
    cv2.copyTo(picture // 2 + 127, hatched, picture)

    regions = cv2.medianBlur(labels, 4 * unit + 1)  # outlines of specks would hide the picture
    edges = cv2.morphologyEx(regions, cv2.MORPH_GRADIENT, np.ones((2 * unit + 1,) * 2, np.uint8))
    return np.asarray(cv2.copyTo(colours, edges * material, picture))


def _name_region(image: Image.Image, labels: LabelMap, label: int, name: str, font: Font) -> None:
    """Writes a class's name where its regions are widest, if there is room for it."""
    step = int(font.size) // 3
    coarse = np.pad(labels[::step, ::step] == label, 1).view(np.uint8)
    _, depth, _, (x, y) = cv2.minMaxLoc(cv2.distanceTransform(coarse, cv2.DIST_L2, 3))
    tag = _name_tag(name, font)
    if step * depth >= 0.8 * font.size and tag.width < image.width:
        left = np.clip(step * (x - 1) - tag.width // 2, 0, image.width - tag.width)
        image.paste(tag, (int(left), step * (y - 1) - tag.height // 2), tag)


@functools.lru_cache(256)  # Outlined letters take a millisecond a word, in each frame of a video.
def _name_tag(name: str, font: Font) -> Image.Image:
    tag = Image.new("RGBA", (round(font.getlength(name)) + 6, 2 * int(font.size)))
    middle, draw = (tag.width / 2, tag.height / 2), ImageDraw.Draw(tag)
    draw.text(middle, name, "white", font, "mm", stroke_width=2, stroke_fill="black")
    return tag


def _with_legend(
    image: Image.Image, lines: Sequence[_Line], rows: int, width: int, font: Font
) -> Image.Image:
    size, pad, spacing = int(font.size), int(font.size) // 2, round(1.5 * font.size)
    height = max(image.height, rows * spacing + 2 * pad)
    page = Image.new("RGB", (image.width + width + 2 * pad, height), "white")
    page.paste(image)
    draw, left = ImageDraw.Draw(page), image.width + pad
    for row, (text, colour) in enumerate(lines):
        top = pad + row * spacing
        if colour:
            draw.rectangle((left, top, left + size, top + size), colour, "grey")
        draw.text((left + spacing * bool(colour), top + size / 2), text, "black", font, "lm")
    return page


@functools.lru_cache(16)
def _legend_width(classes: tuple[str, ...], font: Font) -> int:
    entries = (f"{_one_line(name)}  100.0%" for name in (OTHER_NAME, *classes))
    widest = max(map(font.getlength, entries)) + 1.5 * font.size
    return round(max(widest, font.getlength(f"Hatched: under {_DOUBTFUL}")))


def _one_line(name: str) -> str:
    return " ".join(name.split())[:_LONGEST_NAME]


@functools.lru_cache(16)
def _font(size: int) -> Font:
    """Matplotlib's own font, found without importing its slow font manager."""
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)
