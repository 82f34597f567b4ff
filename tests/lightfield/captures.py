"""Small light fields with known parallax, and the ways in which tools store them."""

import cv2
import numpy as np
from PIL import Image


def texture(height, width, seed=0, contrast=45.0, finest=1.0):
    """Detail at several scales, as photographs have it."""
    rng = np.random.default_rng(seed)
    layers = [
        cv2.GaussianBlur(rng.standard_normal((height, width, 3), np.float32), (0, 0), scale) * scale
        for scale in (finest, 3 * finest, 8 * finest)
    ]
    picture = sum(layers)
    picture += picture[..., 1:2]
    return 128 + contrast * (picture - picture.mean()) / picture.std()


def to_bytes(samples):
    return np.rint(samples).clip(0, 255).astype(np.uint8)


def photograph(height=96, width=128, seed=0, **look):
    return to_bytes(texture(height, width, seed, **look))


def capture(grid=(5, 5), size=(48, 64), disparity=0.5, seed=0, noise=0.0, **look):
    """A textured plane that moves right with the view column and down with the view row."""
    margin = int(abs(disparity) * max(grid) / 2) + 3
    plane = texture(size[0] + 2 * margin, size[1] + 2 * margin, seed, **look)
    views = np.empty((*grid, *size, 3), np.float32)
    for row, column in np.ndindex(grid):
        x, y = disparity * (column - grid[1] // 2), disparity * (row - grid[0] // 2)
        shift = np.float32([[1, 0, x - margin], [0, 1, y - margin]])
        views[row, column] = cv2.warpAffine(plane, shift, size[::-1])
    if noise:
        views += noise * np.random.default_rng(seed).standard_normal(views.shape, np.float32)
    return to_bytes(views)


def disc_before_wall(grid=(5, 5), near=1.0, far=-0.5, size=(96, 128), **look):
    """A light field, and where each of its views shows the disc."""
    disc, wall = capture(grid, size, near, 1, **look), capture(grid, size, far, 2, **look)
    row, column, y, x = np.indices(disc.shape[:4], sparse=True)
    y, x = y - near * (row - grid[0] // 2), x - near * (column - grid[1] // 2)
    inside = np.hypot(y - size[0] / 2, x - size[1] / 2) < min(size) / 3.5
    return np.where(inside[..., None], disc, wall), inside


def vignetted(light_field):
    """Black corner views and dim edge views, as behind a round aperture."""
    rows, columns = (np.linspace(-1, 1, side) for side in light_field.shape[:2])
    gain = np.clip(4 * (1.15 - np.hypot(rows[:, None], columns)), 0, 1).astype(np.float32)
    return to_bytes(light_field * gain[..., None, None, None])


def as_lenslet(light_field):
    rows, columns, height, width = light_field.shape[:4]
    image = np.empty((height * rows, width * columns, *light_field.shape[4:]), light_field.dtype)
    for row, column in np.ndindex(rows, columns):
        image[row::rows, column::columns] = light_field[row, column]
    return image


def as_mosaic(light_field):
    return np.vstack([np.hstack(list(row)) for row in light_field])


def save(path, picture, **options):
    Image.fromarray(picture).save(path, **{"compress_level": 1, **options})
    return path


def save_deep(path, samples):
    """16-bit or float samples, which Pillow does not write in colour."""
    order = [2, 1, 0, 3][: samples.shape[2]] if samples.ndim == 3 else slice(None)
    path.write_bytes(cv2.imencode(path.suffix, samples[..., order])[1].tobytes())
    return path


def save_views(folder, light_field, name="view_{row:02d}_{column:02d}.png", first=0):
    folder.mkdir(exist_ok=True)
    for index, (row, column) in enumerate(np.ndindex(light_field.shape[:2])):
        places = {"row": row + first, "column": column + first, "index": index + first}
        save(
            folder / name.format(**places, x=-31.5 * row, y=7.25 * column), light_field[row, column]
        )
    return folder
