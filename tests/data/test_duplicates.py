import io

import cv2
import numpy as np
import pytest
from PIL import Image

from fcm_jax import cache
from fcm_jax.data import splits
from fcm_jax.data.duplicates import (
    KnownScenes,
    group_copies,
    identifiers,
    list_copies,
    perceptual_hash,
)
from fcm_jax.data.scenes import Scene
from fcm_jax.data.splits import make_split, read_split
from fcm_jax.errors import InputError
from tests import toys
from tests.data.samples import save


def scene(picture, name="a"):
    pixels = np.asarray(picture)
    digest = cache.digest(pixels)
    return Scene(name, "Wood", digest, (8, 8), (1, 1), False, None, perceptual_hash(pixels))


def groups(pictures):
    return group_copies([*map(scene, pictures)])


def clouds(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (19, 27, 3), np.uint8)
    return cv2.resize(coarse, (270, 188), interpolation=cv2.INTER_CUBIC)


def copies_of(image):
    file = io.BytesIO()
    image.resize((image.width // 2, image.height // 2)).save(file, "JPEG", quality=70)
    turned = [Image.open(file).transpose(how) for how in Image.Transpose]
    return [image, image.copy(), image.resize((224, 224)), Image.open(file), *turned]


def sky(seed, grain):
    rng = np.random.default_rng(seed)
    corners = np.float32([90 + 4 * seed, 140, 210]) + rng.uniform(-20, 20, (2, 2, 1))
    shading = cv2.resize(corners.astype(np.float32), (540, 376))
    return Image.fromarray((shading + rng.normal(0, grain, shading.shape)).round().astype(np.uint8))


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
    found = groups([copy for path in paths for copy in copies_of(Image.open(path))[::8]])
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


@pytest.mark.parametrize("grain", [0, 1])
def test_altered_copies_of_clear_skies_are_found_and_other_skies_are_not(grain):
    skies = [sky(seed, grain) for seed in range(5)]
    found = np.reshape(groups([copy for image in skies for copy in copies_of(image)]), (5, -1))
    assert (found == found[:, :1]).all()
    assert len(set(found[:, 0])) == 5


def test_plain_samples_under_one_lamp_are_mostly_told_apart_by_their_grain():
    """Their thumbnails are equal, so about one pair in 400 is joined by chance."""
    lamp = np.asarray(sky(0, 0).resize((128, 128)), np.float32)
    grains = np.random.default_rng(0).normal(0, 2, (30, 128, 128, 1))
    assert len(set(groups((lamp + grains).round().astype(np.uint8)))) >= 27


def test_real_skies(real_data):
    paths = sorted(real_data.glob("central_views/**/Sky/*.jpg"))
    found = groups([copy for path in paths for copy in copies_of(Image.open(path))[::8]])
    # One is missed at this quality. A looser limit would join different plain samples.
    assert np.not_equal(found[::2], found[1::2]).sum() <= 1
    assert len(set(found[::2])) == len(paths) > 0


def test_a_hash_that_release_0_4_stored_finds_a_turned_copy():
    stored = (
        "~c92026c0b00c628be25ebf146bf6e4e07773657fe8de1a4b365947fe9d85714686926c7287717972"
        "838c608f777d797177887f6e8c86798090746c7c8b737993787f7d74647f6e699784788f8c64819a"
    )
    assert scene(np.rot90(clouds(0))) in KnownScenes([stored])
    assert scene(clouds(1)) not in KnownScenes([stored])


def test_roboflows_versions_of_a_picture_stay_on_one_side_however_they_were_altered():
    scenes = [scene(clouds(n), f"p{n // 3}_jpg.rf.{n:032x}") for n in range(30)]
    sides = [{name[:2] for name in side} for side in vars(make_split(scenes, 0)).values()]
    assert [len(side) for side in sides] == [6, 1, 3]


def test_a_split_with_a_near_copy_on_two_sides_is_refused(tmp_path):
    original, *_, turned = copies_of(Image.fromarray(clouds(0)))
    (tmp_path / "split.csv").write_text("a,train\nb,test")
    with pytest.raises(InputError, match=r"copies of the same picture"):
        read_split(tmp_path / "split.csv", [scene(original, "a"), scene(turned, "b")])


def test_a_long_group_is_counted_and_a_single_group_is_explained():
    frames = [scene(clouds(0), f"frame{n}") for n in range(12)]
    assert list_copies([*frames, scene(clouds(1))]) == ["frame0 = frame1 = frame2 and 9 more"]
    assert "all 12 scenes form one group of copies, so nothing can" in list_copies(frames)[0]


@pytest.mark.slow
def test_a_run_that_began_before_its_copies_were_found_resumes(tmp_path, monkeypatch):
    for number in range(6):
        save(tmp_path / f"data/{'AB'[number % 2]}/{number}.png", clouds(number)[:48, :48])
    save(tmp_path / "data/A/turned.png", np.rot90(clouds(0)[:48, :48]))
    rows = [f"{'AB'[number % 2]}/{number},train" for number in range(6)]
    table = save(tmp_path / "split.csv", "\n".join([*rows, "A/turned,test"]))
    command = ["train", "--data", tmp_path / "data", "--split", table, *toys.TINY, "--workdir"]
    assert toys.fcm(*command, tmp_path / "new", "--steps", 1) == 1
    with monkeypatch.context() as earlier:
        earlier.setattr(splits, "group_copies", lambda scenes: range(len(scenes)))
        assert toys.fcm(*command, tmp_path / "run", "--steps", 1) == 0
    assert toys.fcm(*command, tmp_path / "run", "--steps", 2) == 0
    assert toys.read_json(tmp_path / "run/split.json")["test"] == ["A/turned"]
