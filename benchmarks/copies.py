"""How many altered copies of real pictures are found, and how many distinct pictures are joined.

python benchmarks/copies.py FOLDER [FOLDER ...]
"""

import collections
import io
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

from fcm_jax import cache
from fcm_jax.data.duplicates import (
    KnownScenes,
    group_copies,
    identifiers,
    list_copies,
    perceptual_hash,
)
from fcm_jax.data.scenes import Scene


def as_scene(name: str, image: Image.Image) -> Scene:
    pixels = np.asarray(image.convert("RGB"))
    digest = cache.digest(pixels)
    return Scene(name, "", digest, image.size[::-1], (1, 1), False, None, perceptual_hash(pixels))


def altered(image: Image.Image, quality: int) -> Image.Image:
    """Half the size, turned by a quarter, and saved as a JPEG."""
    copy = image.convert("RGB").resize((image.width // 2, image.height // 2))
    copy.transpose(Image.Transpose.ROTATE_90).save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def main(folders: list[str]) -> None:
    scenes, found = [], collections.Counter[int]()
    for path in sorted(path for folder in folders for path in Path(folder).rglob("*.jpg")):
        image = Image.open(path)
        scenes.append(as_scene(str(path), image))
        known = KnownScenes(identifiers(scenes[-1:]))
        for quality in (90, 75, 50):
            found[quality] += as_scene("copy", altered(image, quality)) in known
    for quality, count in found.items():
        print(f"copies of quality {quality}: {count} of {len(scenes)} found")
    start = time.process_time()
    groups = len(set(group_copies(scenes)))
    print(
        f"{len(scenes)} pictures form {groups} groups, in {time.process_time() - start:.2f} CPU s"
    )
    print(*list_copies(scenes), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
