"""Label maps as pictures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import matplotlib
import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw, ImageFont

from fcm_jax.lightfield.palette import class_colours, palette
from fcm_jax.lightfield.types import OTHER, OTHER_NAME, LabelMap, Picture

_OPACITY = 0.4
_DOUBTFUL = 0.5
_LONGEST_SIDE = 2048  # of an overlay
_SMALLEST_SHARE = 0.001  # of a class that the legend lists
_MOST_FIXED = 24  # classes in a fixed legend
_LONGEST_NAME = 40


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
    fixed_legend: bool = False,
) -> Image.Image:
    """The view with its regions tinted, outlined and named, doubt hatched, and a legend.

    A fixed legend has the same size and order for any shares, as the frames of a video need.
    """
    mean_confidence = float(confidence.mean(dtype=np.float64))
    scale = min(1, _LONGEST_SIDE / max(labels.shape))
    rows, columns = (
        np.linspace(0, n - 1, max(1, round(scale * n))).astype(int) for n in labels.shape
    )
    view = cv2.resize(view, (len(columns), len(rows)), interpolation=cv2.INTER_AREA)
    labels, doubtful = labels[rows][:, columns], confidence[rows][:, columns] < _DOUBTFUL
    unit, colours = max(1, round(max(labels.shape) / 600)), palette(classes)[labels]

    # Half of the picture's own colour goes, or it would be taken for a class's.
    grey = cv2.cvtColor(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    picture = cv2.addWeighted(view, 0.5, grey, 0.5, 0)
    tinted, material = cv2.addWeighted(colours, _OPACITY, picture, 1 - _OPACITY, 0), labels != OTHER
    picture[material] = tinted[material]
    stripes = np.add.outer(np.arange(len(rows)), np.arange(len(columns))) // unit % 8 == 0
    picture[doubtful & stripes] = picture[doubtful & stripes] // 2 + 127
    regions = cv2.medianBlur(labels, 6 * unit + 1)  # outlines of specks would hide the picture
    edges = (
        cv2.morphologyEx(regions, cv2.MORPH_GRADIENT, np.ones((2 * unit + 1,) * 2, np.uint8)) > 0
    )
    picture[edges & material] = colours[edges & material]

    image, text_size = Image.fromarray(picture), max(12, max(labels.shape) // 42)
    _name_regions(image, labels, classes, _font(text_size))
    listed = sorted(shares, key=lambda name: -shares[name])
    if fixed_legend:
        listed = [name for name in (*classes, OTHER_NAME) if name in listed[:_MOST_FIXED]]
    else:
        listed = [name for name in listed if shares[name] >= _SMALLEST_SHARE]
    legend = _legend(
        {name: shares[name] for name in listed}, class_colours(classes), mean_confidence, text_size
    )
    page = Image.new("RGB", (image.width + legend.width, max(image.height, legend.height)), "white")
    page.paste(image)
    page.paste(legend, (image.width, 0))
    return page


def thumbnail(picture: Picture, side: int = 420) -> Picture:
    """The picture, shrunk if need be."""
    image = Image.fromarray(np.ascontiguousarray(picture))
    image.thumbnail((side, side))
    return np.asarray(image)


def _name_regions(
    image: Image.Image, labels: LabelMap, classes: Sequence[str], font: ImageFont.FreeTypeFont
) -> None:
    """Writes each class's name where its regions are widest, if there is room for it."""
    draw = ImageDraw.Draw(image)
    for label in np.unique(labels[labels != OTHER]):
        depth = cv2.distanceTransform(np.pad(labels == label, 1).astype(np.uint8), cv2.DIST_L2, 3)
        (y, x), name = np.unravel_index(depth.argmax(), depth.shape), _one_line(classes[label - 1])
        half = font.getlength(name) / 2 + 2
        if depth.max() >= font.size and 2 * half < image.width:
            place = float(np.clip(x, half, image.width - half)), float(y)
            draw.text(place, name, "white", font, "mm", stroke_width=2, stroke_fill="black")


def _legend(
    shares: Mapping[str, float],
    colours: Mapping[str, tuple[int, int, int]],
    confidence: float,
    text_size: int,
) -> Image.Image:
    font, pad, line = _font(text_size), text_size // 2, round(1.5 * text_size)
    entries: list[tuple[str, Any]] = [(f"Confidence {confidence:.2f}", None)]
    entries += [(f"Hatched: under {_DOUBTFUL}", None), ("", None), ("Share of the area", None)]
    entries += [
        (f"{_one_line(name)}  {share:.1%}", "white" if name == OTHER_NAME else colours[name])
        for name, share in shares.items()
    ]
    widest = [(f"{_one_line(name)}  100.0%", colour) for name, colour in colours.items()]
    width = max(round(font.getlength(t)) + line * bool(c) for t, c in entries + widest) + 2 * pad
    legend = Image.new("RGB", (width, len(entries) * line + 2 * pad), "white")
    draw = ImageDraw.Draw(legend)
    for row, (text, colour) in enumerate(entries):
        top = pad + row * line
        if colour:
            draw.rectangle((pad, top, pad + text_size, top + text_size), colour, "grey")
        draw.text((pad + line * bool(colour), top + text_size / 2), text, "black", font, "lm")
    return legend


def _one_line(name: str) -> str:
    return " ".join(name.split())[:_LONGEST_NAME]


def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's own font, found without importing its slow font manager."""
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)
