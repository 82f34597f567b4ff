import io
from types import SimpleNamespace

import cv2
import numpy as np
from PIL import Image, ImageOps

from fcm_jax import cache
from fcm_jax.data.duplicates import KnownScenes, group_copies, identifiers, perceptual_hash


def scene(picture):
    pixels = np.asarray(picture)
    return SimpleNamespace(digest=cache.digest(pixels), perceptual_hash=perceptual_hash(pixels))


def groups(pictures):
    return group_copies([*map(scene, pictures)])


def clouds(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (19, 27, 3), np.uint8)
    return cv2.resize(coarse, (270, 188), interpolation=cv2.INTER_CUBIC)


def copies_of(image):
    file = io.BytesIO()
    image.resize((image.width // 2, image.height // 2)).save(file, "JPEG", quality=70)
    return [image, image.copy(), image.resize((224, 224)), Image.open(file), ImageOps.mirror(image)]


def test_copies_are_grouped_and_look_alikes_are_not():
    originals = [Image.fromarray(clouds(seed)) for seed in range(8)]
    found = np.reshape(groups([copy for image in originals for copy in copies_of(image)]), (8, -1))
    assert (found == found[:, :1]).all()
    assert len(set(found[:, 0])) == 8


def test_plain_surfaces_of_one_colour_are_copies_only_if_equal():
    grain = np.random.default_rng(0).normal(128, 4, (5, 200, 200, 3)).astype(np.uint8)
    flat = np.zeros((9, 9, 3), np.uint8)
    assert len(set(groups([*grain, flat, flat, flat + 1]))) == 7


def test_real_photographs_of_rubbish_on_one_background(real_data):
    paths = sorted(real_data.glob("trashnet/*/*.jpg"))[::20]
    found = groups([copy for path in paths for copy in copies_of(Image.open(path))[::3]])
    assert found[::2] == found[1::2]
    assert len(set(found)) == len(paths)


def test_stored_hashes_find_altered_copies_and_nothing_else():
    original = clouds(0)
    known = KnownScenes(identifiers([scene(original), scene(clouds(99))]))
    copies = copies_of(Image.fromarray(original))
    assert all(scene(copy) in known for copy in copies)
    assert not any(
        scene(other) in known for other in [*map(clouds, range(1, 6)), original * 0 + 90]
    )


def test_one_pattern_in_two_colours_is_two_scenes():
    assert (
        len(set(groups(clouds(0) // 2 + np.uint8(tint) for tint in [(90, 0, 0), (0, 0, 90)]))) == 2
    )
