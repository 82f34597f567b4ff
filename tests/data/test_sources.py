import dataclasses
import json
import logging
import shutil

import numpy as np
import pytest

from fcm_jax.data import sources
from fcm_jax.data.sources import default_source, open_scenes
from fcm_jax.data.summary import summarise
from fcm_jax.data.tfds import built
from fcm_jax.errors import InputError
from fcm_jax.lightfield.palette import MATERIALS
from fcm_jax.lightfield.types import DataOptions, ReadOptions
from fcm_jax.synthesis import scenes as renderer
from fcm_jax.synthesis.config import SynthesisConfig
from tests.data.samples import bands, light_field, masked_folder, photograph, save


def test_views_are_those_of_the_slices_or_the_whole_grid(tmp_path):
    stored = light_field(0, n=9)
    save(tmp_path / "Wood/a.npy", stored)
    scenes = open_scenes(tmp_path)
    on_slices = [(r, c) for r in range(7) for c in range(7) if 3 in (r, c) or c in (r, 6 - r)]
    assert (scenes.views_per_side, scenes.scenes[0].grid) == (7, (9, 9))
    np.testing.assert_array_equal(scenes.views(0), [stored[r + 1, c + 1] for r, c in on_slices])
    assert scenes.scenes[0].disparity == pytest.approx((1, 1), abs=0.1)
    whole = open_scenes(tmp_path, views=5, whole_grid=True)
    np.testing.assert_array_equal(whole.views(0), np.concatenate(stored[2:7, 2:7]))
    assert not scenes.views(0).flags.writeable and not scenes.labels(0).flags.writeable
    assert (whole.source, whole.scenes) == (scenes.source, scenes.scenes)


def test_the_default_is_the_most_views_that_every_scene_has(tmp_path):
    save(tmp_path / "Wood/a.npy", light_field(0, n=7))
    save(tmp_path / "Wood/b.npy", light_field(1, n=4, size=(48, 30)))
    scenes = open_scenes(tmp_path)
    assert [scenes.views(i).shape for i in (0, 1)] == [(9, 40, 56, 3), (9, 48, 30, 3)]
    with pytest.raises(InputError, match=r"b.npy: it has 4x4 views.*--views 3"):
        open_scenes(tmp_path, views=5)
    with pytest.raises(InputError, match="no central view"):
        open_scenes(tmp_path, views=2)


def test_photographs_among_light_fields_need_a_choice(tmp_path):
    save(tmp_path / "Wood/a.npy", light_field(0))
    save(tmp_path / "Wood/b.png", photograph(1))
    with pytest.raises(InputError, match=r"b.png is a photograph.*--views 1"):
        open_scenes(tmp_path)
    np.testing.assert_array_equal(open_scenes(tmp_path, views=1).views(0)[0], light_field(0)[1, 1])


def test_a_featureless_file_is_read_like_the_light_fields_of_its_size(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    for seed in range(3):
        save(tmp_path / f"Wood/{seed}.png", built.to_lenslet(light_field(seed, n=7)))
    save(tmp_path / "Sky/clear.png", np.full((7 * 40, 7 * 56), 200, np.uint8))
    save(tmp_path / "Sky/photo.png", np.full((7 * 40, 7 * 50), 200, np.uint8))
    assert [scene.grid for scene in open_scenes(tmp_path, views=1).scenes[:2]] == [(7, 7), (1, 1)]
    assert "Sky/clear: No layout shows in it" in caplog.text


def test_swapped_view_axes_are_refused_with_a_value_that_mends_them(tmp_path):
    save(tmp_path / "Wood/a.npy", light_field(0, size=(64, 64)).swapaxes(0, 1))
    with pytest.raises(InputError, match=r"a.npy.*--view-axes swap\.$"):
        open_scenes(tmp_path)
    assert open_scenes(tmp_path, views=1).views_per_side == 1
    mended = open_scenes(tmp_path, read=ReadOptions(view_axes="swap"))
    np.testing.assert_array_equal(mended.views(0), np.concatenate(light_field(0, size=(64, 64))))


def test_one_odd_scene_among_many_is_only_named(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    for seed in range(20):
        save(tmp_path / f"Wood/{seed}.npy", light_field(seed))
    save(tmp_path / "Glass/odd.npy", light_field(20, size=(64, 64))[::-1])
    assert len(open_scenes(tmp_path).scenes) == 21
    assert "Unusual parallax in 1 scene, read like the rest: Glass/odd" in caplog.text


def test_copies_have_one_digest_however_they_are_stored(tmp_path):
    save(tmp_path / "Fur/a.png", photograph(0))
    save(tmp_path / "Wood/b.bmp", photograph(0))
    save(tmp_path / "Wood/c.png", photograph(1))
    first, copy, other = (scene.digest for scene in open_scenes(tmp_path).scenes)
    assert first == copy != other


def test_the_fingerprint_follows_content_names_and_labels_only(tmp_path):
    root = masked_folder(tmp_path / "a", {"Wood/a": bands(1, 0)})
    save(root / "image/Wood/b.npy", stored := light_field(0))

    def fingerprint(folder=root):
        return open_scenes(folder, views=1).source.fingerprint

    seen = [fingerprint()]
    assert fingerprint(shutil.copytree(root, tmp_path / "b", copy_function=shutil.copy)) == seen[0]
    stored[0, 0, 0, 0, 0] ^= 1
    for change in (
        lambda: save(root / "image/Wood/b.npy", stored),
        lambda: save(root / "label/Wood/a.png", bands(0, 1)),
        lambda: (root / "image/Wood/b.npy").rename(root / "image/Wood/c.npy"),
    ):
        change()
        assert fingerprint() not in seen
        seen.append(fingerprint())


def test_a_source_is_plain_json_and_opens_again(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    save(tmp_path / "data/Wood/a.png", photograph(0))
    monkeypatch.chdir(tmp_path)
    source = open_scenes("data").source
    stored = json.loads(json.dumps(dataclasses.asdict(source)))
    monkeypatch.chdir("/")
    assert open_scenes(stored["locations"]).source == source
    assert "1 photograph" in source.description and not source.is_paper_dataset
    assert "No mask for 1 scene" in caplog.text


def test_only_the_whole_dataset_is_the_papers():
    shape = {"grid": [7, 7], "size": [376, 541], "labels": "digest"}
    whole = [{"material": name, **shape} for name in MATERIALS for _ in range(100)]
    assert built.is_whole(whole)
    assert not built.is_whole(whole[1:])
    for change in ({"grid": [1, 1]}, {"labels": None}, {"size": [192, 192]}):
        assert not built.is_whole([scene | change for scene in whole])


@pytest.mark.parametrize(("data", "cause"), [("lf_material", "not built"), ("lf", "no such")])
def test_a_source_that_is_not_there_is_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        open_scenes(data)


def test_synthetic_scenes_are_the_default_and_are_rendered_once(monkeypatch):
    rendered = []

    def render(config, material, index, positions):
        rendered.append((material, index))
        views = np.array([photograph([index, *(offset + 9)]) for offset in positions])
        name = f"{material}/{index}"
        return renderer.RenderedScene(name, material, views, bands(1, 2), bands(0, 1))

    monkeypatch.setattr(renderer, "render_scene", render)
    monkeypatch.setattr(sources.synthetic, "RENDERER_VERSION", "stand-in")
    assert default_source() == "synthetic"
    small = open_scenes(None, views=3, synthesis=SynthesisConfig(scenes=1))
    large = open_scenes(None, views=3, synthesis=SynthesisConfig(scenes=2))
    assert len(rendered) == len(set(rendered)) == 24
    assert small.source.fingerprint != large.source.fingerprint
    np.testing.assert_array_equal(large.views(1)[0], photograph([1, 8, 8]))
    np.testing.assert_array_equal(large.labels(1), bands(1, 2))
    central = open_scenes("synthetic", views=1, synthesis=SynthesisConfig(scenes=1))
    assert (central.source, central.scenes[0].digest) == (small.source, small.scenes[0].digest)


def test_a_summary_lists_every_problem(tmp_path):
    masks = {"Metal/a": bands(6, 9), "Wood/a": bands(12, size=(8, 8)), "Wood/b": None}
    masked_folder(tmp_path, masks)
    save(tmp_path / "image/Wood/copy.png", photograph(0))
    save(tmp_path / "image/Wood/broken.png", "no picture")
    text = summarise(tmp_path, DataOptions())
    for part in (
        *("5 scenes", "Sky", "56x40 (4)", "the twelve materials from 1", "Metal/a = Wood/copy"),
        *("2 problems", "broken.png", "8x8 pixels"),
    ):
        assert part in text


def test_real_light_fields_open_at_full_size(real_data):
    scenes = open_scenes(real_data / "lytro_scenes")
    assert scenes.classes == ("Leather", "Paper", "Water")
    assert scenes.views(2).shape == (25, 376, 541, 3)
    assert (scenes.labels(2) == 3).all()
