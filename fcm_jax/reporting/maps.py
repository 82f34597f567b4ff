"""Label maps as pictures."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from fcm_jax.lightfield.palette import colour_of, palette
from fcm_jax.lightfield.types import LabelMap, Picture

_OPACITY = 0.55
_SMALLEST_SHARE = 0.001  # of a class that the legend lists
_LONGEST_NAME = 40


def label_image(labels: LabelMap, classes: Sequence[str]) -> Image.Image:
    """A palette image whose indices are the label ids."""
    image = Image.fromarray(labels)
    image.putpalette(palette(classes).tobytes())
    return image


def overlay(
    view: Picture, labels: LabelMap, classes: Sequence[str], shares: Mapping[str, float]
) -> Image.Image:
    """The view, tinted by class, with a legend to its right."""
    grey = cv2.cvtColor(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    tinted = cv2.addWeighted(palette(classes)[labels], _OPACITY, grey, 1 - _OPACITY, 0)
    legend = _legend(shares, text_size=max(12, len(view) // 28))
    page = Image.new("RGB", (view.shape[1] + legend.width, max(len(view), legend.height)), "white")
    page.paste(Image.fromarray(tinted))
    page.paste(legend, (view.shape[1], 0))
    return page


def thumbnail(picture: Picture, side: int = 420) -> Picture:
    """The picture, shrunk if need be."""
    image = Image.fromarray(np.ascontiguousarray(picture))
    image.thumbnail((side, side))
    return np.asarray(image)


def _legend(shares: Mapping[str, float], text_size: int) -> Image.Image:
    font = ImageFont.truetype(str(font_manager.findfont("DejaVu Sans")), text_size)
    entries = {
        name: f"{' '.join(name.split())[:_LONGEST_NAME]}  {share:.1%}"
        for name, share in sorted(shares.items(), key=lambda item: -item[1])
        if share >= _SMALLEST_SHARE
    }
    pad, line = text_size // 2, round(1.5 * text_size)
    width = max(round(font.getlength(text)) for text in entries.values()) + line + 2 * pad
    legend = Image.new("RGB", (width, len(entries) * line + 2 * pad), "white")
    draw = ImageDraw.Draw(legend)
    for row, (name, text) in enumerate(entries.items()):
        top = pad + row * line
        draw.rectangle((pad, top, pad + text_size, top + text_size), colour_of(name), "grey")
        draw.text((pad + line, top + text_size / 2), text, "black", font, anchor="lm")
    return legend
