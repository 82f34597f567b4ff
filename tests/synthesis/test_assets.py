import shutil

import cv2
import numpy as np
import pytest

from fcm_jax.errors import InputError
from fcm_jax.synthesis.assets import open_library, read_maps
from fcm_jax.synthesis.fields import noise, slope
from fcm_jax.synthesis.scenes import SynthesisConfig, class_names, render_scene, render_scenes

CENTRE = np.zeros((1, 2), int)
RISE = slope(noise(np.random.default_rng(0), 48, 3))


def save(path, rgb, dtype=np.uint8):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.broadcast_to(rgb, (48, 48, 3))[..., ::-1]
    if path.suffix != ".hdr":
        pixels = np.round(pixels * np.iinfo(dtype).max).astype(dtype)
    path.write_bytes(cv2.imencode(path.suffix.lower(), pixels)[1].tobytes())


def normal_map(green_up):
    normal = np.dstack([-RISE[..., 0], RISE[..., 1] * (1 if green_up else -1), np.ones((48, 48))])
    return 0.5 + 0.5 * normal / np.linalg.norm(normal, axis=-1, keepdims=True)


@pytest.fixture
def folder(tmp_path):
    save(tmp_path / "hdri/room.hdr", np.ones(3, np.float32))
    save(tmp_path / "Tile/Tiles001/Tiles001_1K-PNG_Color.png", (0.8, 0.2, 0.2))
    save(tmp_path / "cork/cork/textures/cork_diff_1k.JPG", (0.2, 0.2, 0.8))
    (tmp_path / "SOURCES.csv").touch()
    (tmp_path / "__MACOSX/Tile").mkdir(parents=True)
    (tmp_path / "Tile/Tiles001/._Tiles001_1K-PNG_Color.png").touch()
    return tmp_path


def test_the_folders_classes_are_rendered_from_their_own_maps(folder):
    config = SynthesisConfig(scenes=1, size=64, assets=str(folder))
    assert class_names(config) == ("cork", "Tile")
    cork, tile = render_scenes(config, CENTRE)
    assert (cork.name, tile.name) == ("cork/001", "Tile/001")
    assert (cork.labels == 1).all() and (tile.labels == 2).all()
    assert [scene.views.mean(axis=(0, 1, 2)).argmax() for scene in (cork, tile)] == [2, 0]


@pytest.mark.parametrize("kind", ["fabric", "foliage", "metal", "paper", "stone", "wood"])
def test_materials_with_forms_of_their_own_render_varied_pictures(folder, kind):
    (folder / "Tile").rename(folder / kind)
    config = SynthesisConfig(size=64, assets=str(folder))
    pictures = np.array([render_scene(config, kind, index, CENTRE).views for index in range(8)])
    assert pictures.mean(axis=(1, 2, 3, 4)).min() > 30
    assert pictures.std(axis=0).mean() > 10


@pytest.mark.parametrize(
    ("name", "green_up", "dtype"),
    [
        ("Tiles001_NormalDX.png", False, np.uint8),
        ("Tiles001_NormalGL.png", True, np.uint16),
        ("tiles_nor_gl_2k.png", True, np.uint8),
        ("tiles_nor_dx_2k.png", False, np.uint8),
        ("Tiles001_Normal.png", False, np.uint8),
        ("Tiles001_Normal.png", True, np.uint8),
    ],
)
def test_both_conventions_of_normal_map_give_the_true_slope(folder, name, green_up, dtype):
    save(folder / "Tile/Tiles001" / name, normal_map(green_up), dtype)
    maps = read_maps(open_library(str(folder)).materials["Tile"][0])
    np.testing.assert_allclose(maps.slope, RISE, atol=0.01)


def test_words_in_a_materials_name_are_not_taken_for_roles(folder):
    material = folder / "Tile/rough_metal"
    save(material / "rough_metal.png", (1, 1, 1))
    save(material / "rough_metal_ao_1k.png", (1, 1, 1))
    save(material / "rough_metal_diff_1k.png", (0.4, 0.4, 0.4))
    save(material / "rough_metal_arm_1k.png", (1, 0.2, 0.8))
    maps = read_maps(open_library(str(folder)).materials["Tile"][0])
    found = maps.colour.mean(), maps.roughness.mean(), maps.metalness.mean()
    assert found == pytest.approx((0.4**2.2, 0.2, 0.8), abs=0.005)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "is not a folder"),
        (lambda root: shutil.rmtree(root / "hdri"), r"holds no \.hdr"),
        (lambda root: (root / "glass").mkdir(), "glass holds no material"),
        (lambda root: (root / "Tile/Bare").mkdir(), "Bare has no colour map"),
        (lambda root: (root / "cork").rename(root / "Other"), "kept for label 0"),
        (lambda root: (root / "hdri/room.hdr").write_text("text"), r"room\.hdr cannot be read"),
        (lambda root: (root / "cork/cork/a_rough.png").touch(), r"a_rough\.png cannot be read"),
    ],
)
def test_a_faulty_folder_is_refused_with_the_cause(folder, damage, message):
    damage(folder)
    with pytest.raises(InputError, match=message):
        list(render_scenes(SynthesisConfig(scenes=1, size=64, assets=str(folder)), CENTRE))


def test_real_maps_are_all_recognised(real_data):
    library = open_library(str(real_data / "pbr"))
    samples = [sample for found in library.materials.values() for sample in found]
    assert (len(library.materials), len(samples), len(library.panoramas)) == (6, 29, 18)
    assert all({"colour", "normal", "roughness"} <= sample.keys() for sample in samples)
