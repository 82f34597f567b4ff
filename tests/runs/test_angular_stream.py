"""The angular stream that comes with the package, on scenes of another seed than it learnt."""

import numpy as np
import pytest

import fcm_jax
from fcm_jax.lightfield.geometry import view_positions
from fcm_jax.runs import shipped
from fcm_jax.synthesis.scenes import SynthesisConfig, render_scene


@pytest.mark.slow
def test_it_names_reflectance_at_any_focus():
    model, offsets = fcm_jax.load(shipped.FOLDER / "angular"), view_positions(3) - 1
    config, kinds = SynthesisConfig(size=64, look_alikes=True), ("Glass", "Sheen", "Translucent")
    scenes = [render_scene(config, kind, index, offsets) for kind in kinds for index in range(4)]
    for focus in (0, 1):
        right = 0
        for scene in scenes:
            views = [
                np.roll(v, focus * o, (0, 1)) for v, o in zip(scene.views, offsets, strict=True)
            ]
            cells = model.cells(views)
            assert cells.features.shape == (4, 4, 256)
            named = model.classes[cells.probabilities[1:3, 1:3].mean((0, 1)).argmax()]
            right += named == scene.material
        assert right >= 9
