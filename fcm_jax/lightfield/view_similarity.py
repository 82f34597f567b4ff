"""Whether two pictures show the same scene, at any shift that a camera array gives."""

from typing import TypeAlias

import cv2
import numpy as np
from jaxtyping import Float, UInt8

Thumbnail: TypeAlias = Float[np.ndarray, "side side"]

_SIDE = 64


def thumbnail(grey: UInt8[np.ndarray, "H W"]) -> Thumbnail:
    """A small square copy, with most noise averaged out."""
    samples = np.ascontiguousarray(grey, np.float32)
    return cv2.resize(samples, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)


def fine_detail(picture: Thumbnail) -> Thumbnail:
    """The picture less its broad shading, which all skies and all studio shots share."""
    return cv2.GaussianBlur(picture, (0, 0), 1) - cv2.GaussianBlur(picture, (0, 0), 4)


def best_match(a: Thumbnail, b: Thumbnail) -> float:
    """The highest correlation over shifts of up to an eighth of the side; 0 if one is flat."""
    margin = _SIDE // 8
    middle = b[margin:-margin, margin:-margin]
    if min(a.std(), middle.std()) < 1e-3:
        return 0.0
    return float(cv2.matchTemplate(a, middle, cv2.TM_CCOEFF_NORMED).max())
