import numpy as np
import pytest

from fcm_jax.data import synthetic
from fcm_jax.data.splits import make_split
from fcm_jax.errors import InputError
from fcm_jax.synthesis import look_alikes
from fcm_jax.synthesis.scenes import SynthesisConfig, class_names, render_scene

CONFIG = SynthesisConfig(scenes=4, size=64, look_alikes=True)
PAIR = np.array([[0, 0], [0, 3]])


@pytest.mark.parametrize("index", range(3))
def test_disparity_and_colour_are_the_same_in_every_class(index):
    scenes = [render_scene(CONFIG, name, index, PAIR) for name in class_names(CONFIG)]
    fields = [
        look_alikes.arrange(np.random.default_rng(index), name, 64).disparity
        for name in class_names(CONFIG)
    ]
    assert not np.ptp(fields, axis=0).any()
    assert len({scene.disparity for scene in scenes}) == 1
    assert np.abs(scenes[0].disparity).max() < 0.7
    assert np.ptp([scene.views[0].mean((0, 1)) for scene in scenes], axis=0).max() < 20
    assert [np.unique(scene.labels).item() for scene in scenes] == list(range(1, 8))


def test_a_print_looks_like_a_shiny_finish_and_changes_less_between_views():
    for index in range(3):
        views = {n: render_scene(CONFIG, n, index, PAIR).views for n in class_names(CONFIG)}
        printed = views.pop("Print")
        [(name, shiny)] = [(n, v) for n, v in views.items() if (v[0] == printed[0]).all()]
        assert name in ("Glass", "Glossy", "Metallic")
        assert np.diff(1.0 * printed, axis=0).std() < np.diff(1.0 * shiny, axis=0).std()


def test_a_texture_stays_on_one_side_of_a_split():
    split = make_split(synthetic.open_synthetic(CONFIG, 1, False).scenes, seed=0)
    train, test = ({name[-3:] for name in side} for side in (split.train, split.test))
    assert test
    assert not train & test


def test_they_do_not_mix_with_twins():
    with pytest.raises(InputError, match="set of their own"):
        SynthesisConfig(twins=True, look_alikes=True)


def test_stored_runs_still_know_the_other_sets():
    """The digest is what release 0.3.0 put into its runs' fingerprints."""
    expected = "3f8ad185287e504f6837d4602d95bfd3"
    assert synthetic._recipe(SynthesisConfig()) == expected
