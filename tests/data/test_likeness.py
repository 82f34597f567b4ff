import cv2
import numpy as np
import pytest
from PIL import Image

from fcm_jax.data.likeness import find_scenes, likeness
from fcm_jax.data.sources import open_scenes


def picture(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (19, 27, 3), np.uint8)
    return cv2.resize(coarse, (135, 94), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize("seed", range(3))
def test_a_likeness_finds_altered_copies_and_nothing_else(tmp_path, seed):
    original, folder = picture(seed), tmp_path / "Wood"
    folder.mkdir()
    copies = {
        "compressed.jpg": original,
        "larger.png": cv2.resize(original, (541, 376), interpolation=cv2.INTER_CUBIC),
        "brighter.png": np.uint8(255 * (original / 255) ** 0.6),
    }
    others = {f"{n}.png": picture(10 + n) for n in range(5)} | {"flat.png": original * 0 + 90}
    for name, pixels in (copies | others).items():
        Image.fromarray(pixels).save(folder / name)
    scenes = open_scenes(tmp_path, views=1)

    found = find_scenes(scenes, {likeness(original), likeness(picture(99))})
    assert {scenes.scenes[index].name for index in found} == {
        f"Wood/{name.split('.')[0]}" for name in copies
    }
    assert find_scenes(scenes, {scenes.scenes[2].digest}) == {2}
