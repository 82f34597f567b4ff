"""Tells a mosaic of views from a photograph, and finds its grid.

A mosaic has seams, or a plain background, between tiles that look alike. So has a tiled wall or a
repeated texture, so the tiles must also differ as views do: by parallax, or by the vignetting of
the outer views.
"""

import dataclasses
import itertools

import cv2
import numpy as np
from einops import rearrange
from jaxtyping import Float, UInt8

from fcm_jax.files.layouts.lenslet_pitch import sample_lines
from fcm_jax.lightfield.options import Grid
from fcm_jax.lightfield.parallax import find_disorder, measure_parallax
from fcm_jax.lightfield.sweep import measure_sweep
from fcm_jax.lightfield.view_similarity import best_match, fine_detail, thumbnail

_COUNTS = range(2, 33)
_LEAST_SIDE = 16
_WIDEST_VIEW = 3
_WIDEST_LENSLET = 32
_GRIDS_TRIED = 4
_COMPARED_SIDE = 384


@dataclasses.dataclass(frozen=True)
class Mosaic:
    """Like tiles with seams between them."""

    grid: Grid
    size: tuple[int, int]
    """The nearest height and width that are whole tiles."""
    doubt: str | None
    """Why the tiles cannot be read as views without the user's word."""
    is_clear: bool = True
    """Whether they are surely views, and not a tiled wall."""


@dataclasses.dataclass(frozen=True)
class _Seams:
    """The borders between `count` equal parts of one axis."""

    count: int
    evidence: float
    dominant: bool
    """No line in a tile is as sharp as its border."""
    plain: bool = False
    """The borders do not show, as they run through a plain background."""


def find_mosaic(grey: UInt8[np.ndarray, "H W"], lossy: bool) -> Mosaic | None:
    """The mosaic that a picture is, or may be."""
    aspect = grey.shape[1] / grey.shape[0]
    pairs = [
        (down, across)
        for down, across in itertools.product(_find_seams(grey.T), _find_seams(grey))
        if 1 / _WIDEST_VIEW <= aspect * down.count / across.count <= _WIDEST_VIEW
    ]
    ranked = sorted(pairs, key=lambda pair: -pair[0].evidence * pair[1].evidence)
    for down, across in ranked[:_GRIDS_TRIED]:
        grid = down.count, across.count
        size = round(len(grey) / grid[0]) * grid[0], round(grey.shape[1] / grid[1]) * grid[1]
        resized, plain = size != grey.shape, down.plain or across.plain
        whole = cv2.resize(grey, size[::-1]) if resized else grey
        tiles = rearrange(whole, "(u y) (v x) -> u v y x", u=down.count, v=across.count)
        lines = tiles[down.count // 2], tiles[:, across.count // 2].transpose(0, 2, 1)
        # Where lines as sharp as the seams cross the tiles too, it may be a wall: ask for more.
        least, enough = (0.6, any) if down.dominant or across.dominant else (0.85, all)
        if min(map(_likeness, lines)) < least or not any(map(_repeats_once, lines)):
            continue
        if plain and _is_motif(lines[0][across.count // 2]):
            return None
        views = tiles[..., None].repeat(3, axis=-1)
        # The outline of a lens stands still against a plain background, and outweighs the rest.
        moves = enough(_shows_parallax(line, 0.05 if plain else 0.3) for line in lines)
        if moves and "one line" in (disorder := find_disorder(views) or ""):
            return Mosaic(grid, size, disorder)
        if resized:
            # A repeated picture that was cropped moves too, but as one piece.
            parallax = measure_parallax(views)
            has_depth = parallax and parallax.high - parallax.low > 0.3
            doubt = f"its {grey.shape[1]}x{len(grey)} pixels do not divide into them"
            return Mosaic(grid, size, doubt) if moves and (has_depth or not plain) else None
        if moves or all(map(_is_vignetted, lines)):
            return Mosaic(grid, size, None)
        is_tiled = all(seams.dominant or seams.plain for seams in (down, across))
        is_repeated = lossy or (tiles[0] == tiles[0, 0]).all()
        if is_tiled and not is_repeated:
            return Mosaic(grid, size, "no clear parallax", is_clear=False)
        break
    return None


def _find_seams(grey: UInt8[np.ndarray, "H W"]) -> list[_Seams]:
    """The numbers of like parts whose borders are sharper than the picture, or have no detail."""
    height, width = grey.shape
    if min(height, width) < 2 * _LEAST_SIDE:
        return []
    lines = sample_lines(grey)
    steps = np.abs(np.diff(lines)).mean(axis=0) + 0.01
    found = []
    for count in _repeat_counts(lines[:: len(lines) // 96 + 1]):
        side = width // count
        borders = np.rint(np.arange(1, count) * width / count).astype(int) - 1
        # Eight pixels away lies the next edge of a JPEG block.
        near, blocks = (steps[borders[:, None] + at] for at in ([-3, -2, 2, 3], [-8, 8]))
        ratios = steps[borders] / np.maximum(np.median(near, axis=1), blocks.min(axis=1))
        folded = steps[borders[:, None] + np.arange(1 - side, 1)].mean(axis=0)
        # The edges of lenslets come again and again, on both sides.
        pitches = np.arange(2, min(_WIDEST_LENSLET, side // 3) + 1)
        echoes = folded[pitches[:, None] * [-2, -1, 1, 2] - 1].min(axis=1)
        if steps[borders].max() < 0.4 * np.quantile(folded, 0.9) and np.median(ratios) < 2:
            found.append(_Seams(count, count, dominant=False, plain=True))
        elif np.mean(ratios > 1.1) > 0.55 and folded[-1] > 1.15 * echoes.max():
            evidence = np.log(ratios).mean() * (count - 1) ** 0.75
            found.append(_Seams(count, evidence, folded[-1] > 1.3 * folded[:-1].max()))
    return found


def _repeat_counts(lines: Float[np.ndarray, "lines W"]) -> list[int]:
    """The numbers of parts at whose width, give or take parallax, the picture comes again."""
    width = lines.shape[1]
    slopes = np.diff(cv2.GaussianBlur(lines, (0, 1), 1 + width / 600))
    power = np.abs(np.fft.rfft(slopes, cv2.getOptimalDFTSize(2 * width))) ** 2
    match = np.fft.irfft(power.sum(axis=0), cv2.getOptimalDFTSize(2 * width))[:width]
    match /= (match[0] + 1e-6) * np.linspace(1, 1 / width, width)
    counts = _COUNTS[: width // _LEAST_SIDE - 1]
    scores = {n: match[7 * width // (8 * n) : 9 * width // (8 * n) + 1].max() for n in counts}
    return [n for n in counts if scores[n] > max(0.1, 0.5 * max(scores.values()))]


def _is_motif(tile: UInt8[np.ndarray, "H W"]) -> bool:
    """Whether all that stands on the background has one colour, as a polka dot has."""
    shapes = np.abs(tile - np.median(tile[[0, -1]])) > 12
    inside = cv2.erode(shapes.astype(np.uint8), np.ones((7, 7), np.uint8)) > 0
    return not inside.any() or bool(cv2.blur(tile, (3, 3))[inside].std() < 1.2)


def _likeness(line: UInt8[np.ndarray, "views H W"]) -> float:
    """How well the inner tiles of a row match their neighbours, as wholes."""
    margin = len(line) // 4
    details = [fine_detail(thumbnail(tile)) for tile in line[margin : len(line) - margin]]
    return min(best_match(a, b) for a, b in itertools.pairwise(details))


def _repeats_once(line: UInt8[np.ndarray, "views H W"]) -> bool:
    """A view is unlike the window that straddles a seam; a piece of a fine pattern is not."""
    before, after = line[len(line) // 2 - 1], line[len(line) // 2]
    cut = round(0.382 * before.shape[1])
    straddling = np.hstack([before[:, cut:], after[:, :cut]])
    own, beside, across = (fine_detail(thumbnail(tile)) for tile in (before, after, straddling))
    return best_match(own, across) < best_match(own, beside) - 0.1


def _shows_parallax(line: UInt8[np.ndarray, "views H W"], share: float) -> bool:
    """Neighbours show a large disparity, and views far apart a small one."""
    middle, reach = len(line) // 2, max(1, len(line) // 3)
    pairs = (middle - 1, middle), (middle - reach, min(middle + reach, len(line) - 1))
    sweeps = (measure_sweep(_shrunk(line[a]), _shrunk(line[b]), allowed=0) for a, b in pairs)
    return any(s.outside > share or abs(s.along) > 0.03 + 4 * s.error for s in sweeps)


def _is_vignetted(line: UInt8[np.ndarray, "views H W"]) -> bool:
    brightness = line[:, ::4, ::4].mean(axis=(1, 2))
    return bool(len(line) >= 5 and brightness[[0, -1]].max() < 0.7 * brightness[len(line) // 2])


def _shrunk(tile: UInt8[np.ndarray, "H W"]) -> Float[np.ndarray, "h w"]:
    scale = min(1, _COMPARED_SIDE / min(tile.shape))
    samples = np.ascontiguousarray(tile, np.float32)
    return cv2.resize(samples, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
