import dataclasses
import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fcm_jax.errors import InputError
from fcm_jax.lightfield.palette import MATERIALS
from fcm_jax.synthesis.camera import PICTURE
from fcm_jax.synthesis.layout import arrange
from fcm_jax.synthesis.scenes import SynthesisConfig, class_names, render_scene, render_scenes

SMALL = SynthesisConfig(scenes=1, size=64)
TWINS = dataclasses.replace(SMALL, scenes=6, twins=True)
CENTRE = np.zeros((1, 2), int)
CROSS = np.array([[0, 0], [0, 3], [3, 0]])


def left_after_flat_alignment(first, second):
    """The RMS difference that the best affine warp and change of brightness cannot explain."""
    first, second = (cv2.cvtColor(v, cv2.COLOR_RGB2GRAY).astype("f4") for v in (first, second))
    _, warp = cv2.findTransformECC(first, second, np.eye(2, 3, dtype="f4"), cv2.MOTION_AFFINE)
    back = cv2.warpAffine(second, warp, (64, 64), flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
    first, back = (cv2.GaussianBlur(v, (0, 0), 1)[6:-6, 6:-6].ravel() for v in (first, back))
    return np.std(first - np.polyval(np.polyfit(back, first, 2), back))


def test_every_class_renders_with_its_name_labels_and_lytro_like_disparity():
    scenes = list(render_scenes(SMALL, CROSS))
    assert [scene.name for scene in scenes] == [f"{name}/001" for name in MATERIALS]
    for label, scene in enumerate(scenes, start=1):
        assert (scene.views.shape, scene.views.dtype) == ((3, 64, 64, 3), np.uint8)
        assert (scene.labels.shape, scene.labels.dtype) == ((64, 64), np.uint8)
        assert (scene.labels == label).mean() > 0.5
        assert -0.75 < scene.disparity[0] < scene.disparity[1] < 0.75
        assert 40 < scene.views.mean() < 215


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(MATERIALS), st.integers(64, 150), st.integers(0, 2**32))
def test_any_size_gives_finite_maps_with_a_main_material_and_others(material, size, seed):
    stage = arrange(np.random.default_rng(seed), material, size)
    labels = stage.labels[PICTURE]
    assert labels.shape == (size, size)
    assert (labels == MATERIALS.index(material) + 1).mean() > 0.5
    assert 2 <= len(np.unique(labels)) <= 4
    assert all(np.isfinite(maps).all() for maps in stage.surface)


def test_a_view_depends_neither_on_the_other_views_nor_on_the_scene_count():
    together = render_scene(SMALL, "Glass", 2, CROSS).views
    alone = render_scene(dataclasses.replace(SMALL, scenes=9), "Glass", 2, CROSS[2:]).views
    np.testing.assert_array_equal(together[2], alone[0])


def test_another_seed_or_index_gives_another_scene():
    first = render_scene(SMALL, "Wood", 0, CENTRE).views.astype(int)
    for config, index in ((dataclasses.replace(SMALL, seed=1), 0), (SMALL, 1)):
        assert np.abs(render_scene(config, "Wood", index, CENTRE).views - first).mean() > 10


def test_mean_colour_does_not_give_the_class_away():
    colours, classes, trained = [], [], []
    for number, scene in enumerate(render_scenes(dataclasses.replace(SMALL, scenes=24), CENTRE)):
        label = MATERIALS.index(scene.material) + 1
        for top, left in np.ndindex(3, 3):
            patch = np.s_[16 * top : 16 * top + 32, 16 * left : 16 * left + 32]
            if (scene.labels[patch] == label).mean() > 0.5:
                red, green, blue = scene.views[0][patch].mean(axis=(0, 1))
                colours.append([red + green + blue, red - blue, 2 * green - red - blue])
                classes.append(label)
                trained.append(number % 24 < 17)
    colours, classes, trained = map(np.array, (colours, classes, trained))
    model = make_pipeline(StandardScaler(), KNeighborsClassifier(30))
    model.fit(colours[trained], classes[trained])
    accuracy = model.score(colours[~trained], classes[~trained])
    print(f"Accuracy from mean colour alone: {accuracy:.1%}")
    assert accuracy < 0.35


def test_twins_share_their_central_view_and_only_the_print_is_flat():
    assert class_names(TWINS) == ("Print", "Solid")
    scenes = list(render_scenes(dataclasses.replace(TWINS, vary_camera=False), CROSS))
    for flat, solid in zip(scenes[: TWINS.scenes], scenes[TWINS.scenes :], strict=True):
        assert (flat.labels == 1).all() and (solid.labels == 2).all()
        np.testing.assert_array_equal(flat.views[0], solid.views[0])
        for view in (1, 2):
            rest = [left_after_flat_alignment(s.views[0], s.views[view]) for s in (flat, solid)]
            assert rest[0] < min(2, rest[1] / 2)


def test_a_varied_camera_moves_both_twins_alike_and_as_their_disparity_says():
    prints, solids = np.split(np.array(list(render_scenes(TWINS, CROSS))), 2)
    for flat, solid in zip(prints, solids, strict=True):
        np.testing.assert_array_equal(flat.views[0], solid.views[0])
        assert np.median(solid.disparity_map - flat.disparity_map) == pytest.approx(0, abs=0.01)
        first, second = (cv2.cvtColor(view, cv2.COLOR_RGB2GRAY) for view in flat.views[:2])
        _, warp = cv2.findTransformECC(first, second, np.eye(2, 3, dtype="f4"), cv2.MOTION_AFFINE)
        shift = warp[0] @ [31.5, 31.5, 1] - 31.5
        assert shift / 3 == pytest.approx(flat.disparity_map.mean(), abs=0.06)
    assert np.ptp([flat.disparity_map.mean() for flat in prints]) > 0.5


def test_outer_views_of_twins_are_equally_bright_and_sharp():
    def statistics(scene):
        views = scene.views[1:].astype(float)
        return views.mean(), np.abs(np.diff(views, 2, axis=2)).mean()

    flat, solid = np.split(np.array([statistics(s) for s in render_scenes(TWINS, CROSS)]), 2)
    np.testing.assert_allclose(flat.mean(axis=0), solid.mean(axis=0), rtol=0.05)


@pytest.mark.parametrize("change", [{"scenes": 0}, {"size": 63}, {"size": 10**6}, {"seed": -1}])
def test_settings_out_of_range_are_refused(change):
    with pytest.raises(InputError, match="give"):
        SynthesisConfig(**change)


def test_unknown_classes_and_views_beyond_the_margin_are_refused():
    with pytest.raises(InputError, match="no synthetic class 'Cheese'"):
        render_scene(SMALL, "Cheese", 0, CENTRE)
    with pytest.raises(InputError, match="at most 15 views"):
        render_scene(SMALL, "Wood", 0, np.array([[0, 8]]))


def test_the_settings_import_no_jax():
    code = "import sys, fcm_jax.synthesis.config; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
