import numpy as np
import pytest

from fcm_jax.inference.prediction import area_shares
from fcm_jax.lightfield.palette import MATERIALS, display_colours
from fcm_jax.reporting.maps import overlay


def draw(labels, confidence=1.0, **options):
    view, sure = np.full((*labels.shape, 3), 128, np.uint8), np.full(labels.shape, confidence)
    return np.array(
        overlay(view, labels, sure, MATERIALS, area_shares(labels, MATERIALS), **options)
    )


@pytest.mark.parametrize("fixed_size", [False, True])
def test_the_legend_lists_only_what_is_there(fixed_size):
    labels = np.tile(np.repeat(np.uint8([0, 2, 11]), 40), (90, 1))
    page, colours = draw(labels, fixed_size=fixed_size), display_colours(MATERIALS)
    listed = [name for name in MATERIALS if (page[:, 120:] == colours[name]).all(-1).any()]
    assert listed == ["Foliage", "Water"]
    assert np.ptp(page[80, 20]) == 0
    assert [page[80, x].argmax() for x in (60, 100)] == [1, 2]


def test_the_frames_of_a_video_have_one_size_whatever_they_show():
    every = np.arange(13, dtype=np.uint8).repeat(4)[None].repeat(20, 0)
    assert draw(every, fixed_size=True).shape == draw(every * 0, fixed_size=True).shape


@pytest.mark.parametrize("size", [(1, 1), (3, 3000), (64, 64)])
def test_doubt_is_hatched_at_any_size(size):
    sure, unsure = (draw(np.ones(size, np.uint8), level)[0, 0] for level in (0.6, 0.4))
    assert (unsure > sure).all()
