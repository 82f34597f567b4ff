"""A decoded video frame to the picture that a player shows on an ordinary screen."""

import functools
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float32, UInt16

from fcm_jax.files.samples import DISPLAY_GAMMA
from fcm_jax.lightfield.types import Picture

_PQ, _HLG, _BT2020 = 16, 18, 9  # transfer functions and primaries, as ITU-T H.273 numbers them
_WHITE = 203  # cd/m2 of white paper in HDR video (ITU-R BT.2408)
_KNEE = 0.8  # of white; brighter colours are compressed and not clipped, which keeps their texture
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
_LUMINANCE = np.array([[0.2627, 0.6780, 0.0593]])


def display_matrix(frame: Any) -> np.ndarray:
    """The 2x2 matrix that takes a stored (x, y) to where it is shown. It may turn and mirror."""
    stated = frame.side_data.get("DISPLAYMATRIX")
    return np.eye(2) if stated is None else np.frombuffer(stated, np.int32).reshape(3, 3)[:2, :2]


def displayed(frame: Any, matrix: np.ndarray, pixel_aspect: float) -> Picture:
    """Upright, with square pixels, and in the standard dynamic range."""
    width = max(1, round(frame.width * pixel_aspect))
    if frame.color_trc in (_PQ, _HLG):
        picture = _from_hdr(frame.to_ndarray(format="rgb48le", width=width), frame)
    else:
        picture = frame.to_ndarray(format="rgb24", width=width)
    if abs(matrix[0, 1]) > abs(matrix[0, 0]):
        picture, matrix = picture.swapaxes(0, 1), matrix[::-1]
    across, down = np.where(matrix.diagonal() < 0, -1, 1)
    return np.ascontiguousarray(picture[::down, ::across])


def _from_hdr(signal: UInt16[np.ndarray, "H W 3"], frame: Any) -> Picture:
    light = _light_by_signal(frame.color_trc)[signal]
    if frame.color_trc == _HLG:  # It holds the scene's light, to which a display adds contrast.
        light *= 1000 * cv2.transform(light, _LUMINANCE)[..., None] ** 0.2
    gamut = _BT2020_TO_BT709 if frame.color_primaries == _BT2020 else np.eye(3)
    light = np.maximum(cv2.transform(light, gamut / _WHITE), 0)
    excess = np.maximum(light - _KNEE, 0)
    light -= excess**2 / (excess + 1 - _KNEE)
    return np.asarray(cv2.convertScaleAbs(light ** (1 / DISPLAY_GAMMA), alpha=255))


@functools.cache
def _light_by_signal(transfer: int) -> Float32[np.ndarray, "65536"]:
    """The inverses in ITU-R BT.2100: cd/m2 for PQ, and the scene's light up to 1 for HLG."""
    signal = np.linspace(0, 1, 1 << 16, dtype=np.float32)
    if transfer == _HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, bright)
    root = signal ** (1 / 78.84375)
    ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
    return 10_000 * ratio ** (1 / 0.1593017578125)
