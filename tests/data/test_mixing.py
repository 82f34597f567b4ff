"""A source that lacks a class says nothing against it."""

import numpy as np
import pytest

import fcm_jax
from fcm_jax.data.sampling.points import draw_points
from fcm_jax.data.sources import open_scenes
from fcm_jax.evaluation.selection import select_for
from tests import toys
from tests.data.samples import bands, photograph, save


def source(folder, material, scenes=1, seed=0):
    """The left of each picture is the material, and the right "other"."""
    for number in range(scenes):
        save(folder / f"images/{number}.png", photograph(seed + number))
        save(folder / f"labels/{number}.png", bands(1, 0))
    save(folder / "classes.csv", f"0,other\n1,{material}\n")
    return folder


@pytest.fixture
def mixed(tmp_path):
    parts = source(tmp_path / "a", "Wood"), source(tmp_path / "b", "metal", seed=9), "blanks"
    return open_scenes(parts, views=1)


def test_each_source_lacks_the_classes_of_the_others_and_blanks_lack_none(mixed):
    assert mixed.classes == ("metal", "Wood")
    lacks = [mixed.lacks(index).tolist() for index in range(3)]
    assert lacks == [[False, True, False], [False, False, True], [False, False, False]]


def test_a_class_that_a_scenes_source_lacks_is_scored_as_other(mixed):
    selection = select_for(("Wood", "Brick", "Metal"), mixed, range(3), ())
    answers = np.array([[0, 1, 2, 3]], np.uint8)
    scored = [selection.as_the_data_names(index, answers).tolist() for index in range(3)]
    assert scored == [[[0, 1, 0, 0]], [[0, 0, 0, 3]], [[0, 1, 0, 3]]]


def test_a_small_source_weighs_more_than_its_share_and_less_than_a_large_one(tmp_path):
    parts = source(tmp_path / "a", "Wood", 16), source(tmp_path / "b", "Metal", seed=99)
    drawn = draw_points(open_scenes(parts, views=1), range(17), training=False).grid[:, 0]
    assert (drawn == 16).mean() == pytest.approx(1 / (1 + 16**0.75), rel=0.02)


@pytest.mark.slow
def test_what_one_source_calls_other_does_not_unteach_the_class_of_another(tmp_path):
    """All pictures are red and blue. Six call the blue "other", and two call it Water."""
    for name, count, table in (("a", 6, "0,other\n1,Brick"), ("b", 2, "0,Water\n1,Brick")):
        for number in range(count):
            mask = bands(1, 0, size=(32, 48))
            colours = np.where(mask[..., None], (200, 60, 50), (50, 70, 200))
            picture = toys.light_field(colours, seed=number + 10 * count)[1, 1]
            save(tmp_path / f"{name}/images/{number}.png", picture)
            save(tmp_path / f"{name}/labels/{number}.png", mask)
        save(tmp_path / name / "classes.csv", table)
    data = [tmp_path / "a", tmp_path / "b"]
    size = {"views": 1, "patch_size": 16, "layers": 2, "batch_size": 8, "steps": 120}
    fcm_jax.train(tmp_path / "run", data=data, task="segment", test_share=0, **size)
    prediction = fcm_jax.Predictor.load(tmp_path / "run").predict(picture)
    assert prediction.material_of((40, 0, 48, 32)) == "Water"
