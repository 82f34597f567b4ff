import logging

import cv2
import numpy as np
import pytest

from fcm_jax import InputError, cache
from fcm_jax.data.decoding import scan_scene
from fcm_jax.data.folders.decoders import folder_origins
from fcm_jax.data.folders.listing import list_folder
from fcm_jax.data.sources import open_scenes
from fcm_jax.lightfield.types import ReadOptions
from tests.data.samples import bands, photograph, save
from tests.lightfield.captures import capture


def scan(folder, **options):
    store = cache.Cache()
    (origin,) = folder_origins(list_folder(folder).entries, ReadOptions(**options), store)
    return scan_scene(origin, store)


def test_auto_corrects_each_scene_by_its_own_parallax(tmp_path):
    fields = [capture((3, 3), (64, 80), seed=seed) for seed in range(2)]
    save(tmp_path / "right/Wood/a.npy", fields[0])
    save(tmp_path / "right/Moss/b.npy", fields[1])
    save(tmp_path / "mixed/Wood/a.npy", fields[0])
    save(tmp_path / "mixed/Moss/b.npy", fields[1].swapaxes(0, 1))
    with pytest.raises(InputError, match="--view-axes auto"):
        open_scenes(tmp_path / "mixed")
    mended = open_scenes(tmp_path / "mixed", read=ReadOptions(view_axes="auto"))
    assert mended.view_files == open_scenes(tmp_path / "right").view_files


def test_snaking_views_are_refused_unless_one_view_is_read(tmp_path):
    field = capture((5, 5), (64, 80))
    field[1::2] = field[1::2, ::-1]
    save(tmp_path / "Wood/a.npy", field)
    with pytest.raises(InputError, match=r"a\.npy: .*snaking order.*--views 1"):
        open_scenes(tmp_path)
    assert open_scenes(tmp_path, views=1).views_per_side == 1


def test_the_white_level_and_the_gamma_are_part_of_the_cache_key(tmp_path):
    save(tmp_path / "Wood/a.npy", photograph(0) * np.uint16(4))
    settings = ({}, {"white_level": 4095}, {"gamma": 2.2})
    assert len({scan(tmp_path, **options).digest for options in settings}) == 3


def test_transparency_is_remembered(tmp_path):
    save(tmp_path / "Wood/a.png", np.dstack([photograph(0), bands(255, 0)]))
    assert scan(tmp_path).has_transparency
    assert scan(tmp_path).has_transparency, "from the cache"


def test_unmarked_16_bit_files_share_the_white_of_the_brightest(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    bright, dark = photograph(0) * np.uint16(16) + 3, photograph(1) * np.uint16(3) + 1
    save(tmp_path / "Wood/bright.npy", bright)
    cv2.imwrite(str(tmp_path / "Wood/dark.png"), dark[..., ::-1])
    save(tmp_path / "Wood/plain.png", photograph(2))
    data = open_scenes(tmp_path)
    for index, expected in enumerate([bright / 4095 * 255, dark / 4095 * 255, photograph(2)]):
        np.testing.assert_allclose(data.views(index)[0], expected, atol=0.51)
    assert "Wood/dark: read with the white of the brightest scene, which is 4095" in caplog.text
    assert "Wood/bright: Its white is not stated, and was taken to be 4095" in caplog.text
