"""Small scenes and masks for the data tests."""

import subprocess
import sys
import time

import cv2
import numpy as np
from PIL import Image

SIZE = (40, 56)


def photograph(seed, size=SIZE):
    noise = np.random.default_rng(seed).random((*size, 3), np.float32)
    smooth = cv2.GaussianBlur(noise, (0, 0), 1.5)
    return cv2.normalize(smooth, None, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)


def light_field(seed, n=3, size=SIZE):
    """A textured plane at a disparity of one pixel."""
    texture = photograph(seed, (size[0] + n, size[1] + n))
    return np.array(
        [[texture[n - r :, n - c :][: size[0], : size[1]] for c in range(n)] for r in range(n)]
    )


def bands(*values, size=SIZE):
    """A mask whose first value covers the left 60%, and whose others share the rest."""
    edges = np.linspace(0.6, 1, len(values))[:-1] * size[1]
    row = np.array(values, np.uint8)[np.searchsorted(edges, np.arange(size[1]))]
    return np.repeat(row[None], size[0], 0)


def save(path, content, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    elif path.suffix == ".npy":
        np.save(path, content)
    else:
        image = content if isinstance(content, Image.Image) else Image.fromarray(content)
        image.save(path, **options)
    return path


def paletted(ids, colours):
    image = Image.fromarray(ids)
    image.putpalette(np.asarray(colours, np.uint8).tobytes())
    return image


def masked_folder(root, masks, suffix=".png"):
    """A photograph for each of `masks`, which maps scene names to masks or None."""
    for seed, (name, mask) in enumerate(masks.items()):
        save(root / "image" / f"{name}.png", photograph(seed))
        if mask is not None:
            save(root / "label" / f"{name}{suffix}", mask)
    return root


def python(code, *arguments):
    """Starts a real process."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def output_of(process):
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return output


def kill_when(process, happened):
    while not happened():
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.002)
    process.kill()
    process.communicate()
