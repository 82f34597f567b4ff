"""Windows of a light field, mirrored past its border and turned on request."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from jaxtyping import Float, Float32, UInt8

from fcm_jax.lightfield.geometry import view_order
from fcm_jax.lightfield.types import Picture, Views

_FLIP_CODES = {1: 1, 2: 0, 3: -1}  # a symmetry's mirror bits, as OpenCV names them


def cut_window(
    views: Views | Sequence[Picture],
    top: int,
    left: int,
    out: Views,
    *,
    n: int,
    symmetry: int = 0,
) -> Views:
    """Fills `out`, in C order, from the views of an n x n light field. Only squares can be turned.

    Past the border stands the mirrored light field, views and all, so that parallax keeps its
    direction there and a model meets nothing like the zero padding that spoils corners.
    """
    whole_grid = len(views) == n * n
    height, width = views[0].shape[:2]
    for rows, from_rows, mirror_y in mirrored_runs(top, out.shape[1], height, bool(symmetry & 2)):
        for columns, from_columns, mirror_x in mirrored_runs(
            left, out.shape[2], width, bool(symmetry & 1)
        ):
            mirror = mirror_x | mirror_y << 1
            order = view_order(n, mirror | symmetry & 4, whole_grid).tolist()
            for target, source in zip(out, order, strict=True):
                block = views[source][from_rows, from_columns]
                if symmetry & 4:
                    block = cv2.flip(block, _FLIP_CODES[mirror]) if mirror else block
                    cv2.transpose(block, target[columns, rows])
                elif mirror:
                    cv2.flip(block, _FLIP_CODES[mirror], target[rows, columns])
                else:
                    target[rows, columns] = block
    return out


def resize(
    view: Picture, height: int, width: int, growing: int = cv2.INTER_CUBIC
) -> Float32[np.ndarray, "h w 3"]:
    """Area means along an axis that shrinks, not rounded. No large picture is held as floats."""
    down, across = (
        cv2.INTER_AREA if new < old else growing
        for new, old in zip((height, width), view.shape, strict=False)
    )
    strips = (view[top : top + 256].astype(np.float32) for top in range(0, len(view), 256))
    narrow = [cv2.resize(strip, (width, len(strip)), interpolation=across) for strip in strips]
    return cv2.resize(np.concatenate(narrow), (width, height), interpolation=down)


def shrink(view: Picture, height: int, width: int) -> Float32[np.ndarray, "h w 3"]:
    """Area means, also of a picture that is smaller than asked for."""
    return resize(view, height, width, cv2.INTER_AREA)


def to_grey(picture: Picture) -> UInt8[np.ndarray, "H W"]:
    """Luma, as JPEG defines it, so that subsampled colour leaves no pattern in it."""
    return cv2.cvtColor(np.ascontiguousarray(picture), cv2.COLOR_RGB2GRAY)


def resizing_matrix(old: int, new: int) -> Float32[np.ndarray, "new old"]:
    """What `resize` does along one axis."""
    return resize(np.eye(old, dtype=np.uint8), new, old)


def blending_matrix(places: Float[np.ndarray, " n"], cells: int) -> Float32[np.ndarray, "n cells"]:
    """Linear blending between cell centres. Places are counted in cells from the axis's start."""
    centred = np.clip(places - 0.5, 0, cells - 1)
    return np.maximum(1 - np.abs(centred[:, None] - np.arange(cells)), 0).astype(np.float32)


def mirrored_runs(
    start: int, length: int, size: int, backwards: bool
) -> Iterator[tuple[slice, slice, bool]]:
    """Cuts a span of an endlessly mirrored axis into (target, source, whether it is mirrored)."""
    done = 0
    while done < length:
        copy, offset = divmod(start + done, size)
        count = min(size - offset, length - done)
        first = size - offset - count if copy % 2 else offset
        at = length - done - count if backwards else done
        yield slice(at, at + count), slice(first, first + count), bool(copy % 2) != backwards
        done += count
