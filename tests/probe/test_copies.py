import io

import numpy as np
from PIL import Image, ImageOps

from fcm_jax.pretrained.cache import content_key
from fcm_jax.probe.copies import group_copies, thumbnail


def groups(pictures):
    pictures = [np.asarray(picture) for picture in pictures]
    return group_copies([*map(content_key, pictures)], np.array([*map(thumbnail, pictures)]))


def copies_of(image):
    file = io.BytesIO()
    image.resize((image.width // 2, image.height // 2)).save(file, "JPEG", quality=70)
    return [image, image.copy(), image.resize((224, 224)), Image.open(file), ImageOps.mirror(image)]


def test_copies_are_grouped_and_look_alikes_are_not(texture):
    originals = [Image.fromarray(texture(k, s, 256)) for k in ("spots", "clouds") for s in range(4)]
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
