import jax
import numpy as np
import pytest

import fcm_jax
from fcm_jax import InputError, Prediction, Predictor
from fcm_jax.inference import network
from fcm_jax.inference.prediction import Cells
from fcm_jax.lightfield.windows import cut_window
from fcm_jax.models.building import build_model
from fcm_jax.models.config import ModelConfig
from tests import toys

TINTS = np.array(list(toys.TINTS.values()))


@pytest.fixture(scope="module")
def predictor(toy_run):
    return Predictor.load(toy_run)


@pytest.mark.parametrize(("layers", "patch_size"), [(4, 32), (2, 16), (5, 32)])
def test_tiles_join_without_seams(layers, patch_size):
    config = ModelConfig(task="segment", views=1, layers=layers, patch_size=patch_size)
    height, width = (network.TILE + 2) * config.cell - 5, 2 * config.cell + 1
    views = np.random.default_rng(0).integers(0, 256, (1, height, width, 3), np.uint8)
    # One window over everything, with a spare cell all round to show that the margin is enough.
    pad = config.margin + config.cell
    whole = np.empty((1, height + 5 + 2 * pad, 3 * config.cell + 2 * pad, 3), np.uint8)
    cut_window(views, -pad, -pad, whole, n=1)
    with jax.default_matmul_precision("highest"):
        outputs, variables = jax.jit(build_model(config, 3).init_with_output)(
            jax.random.key(0), whole[None]
        )
        found = network.Network(build_model(config, 3), variables["params"]).cells(views)
    np.testing.assert_allclose(found.features, outputs.features[0, 1:-1, 1:-1], atol=1e-4)


@pytest.mark.parametrize("run", ["toy_run", "toy_dense_run"])
def test_a_map_is_right_up_to_its_edges_and_corners(run, request):
    y, x = np.indices((101, 150))
    truth = np.where(x < 53, 1, np.where(y + x // 4 < 75, 2, 3))
    predictor, scene = (
        Predictor.load(request.getfixturevalue(run)),
        toys.light_field(TINTS[truth - 1]),
    )
    refined, coarse = (predictor.predict(scene, refine=refine) for refine in (True, False))
    assert (refined.labels == truth).mean() > 0.98
    assert (refined.labels != truth).mean() < 0.6 * (coarse.labels != truth).mean()
    assert refined.labels[::100, ::149].tolist() == [[1, 2], [1, 3]]
    np.testing.assert_allclose(refined.probabilities.sum(-1), 1, atol=1e-5)
    np.testing.assert_array_equal(refined.probabilities.argmax(-1), refined.labels)
    assert refined.features.shape == {"toy_run": (13, 19, 256), "toy_dense_run": (7, 10, 256)}[run]


def test_cells_are_aligned_to_the_pixel():
    grid = np.zeros((3, 4, 2), np.float32)
    grid[..., 0], grid[1:, 2:] = 1, (0, 1)
    flat = np.zeros((41, 59, 3), np.uint8)
    labels = Prediction(("a", "b"), flat, Cells(grid, None, (16, 16)), refine=False).labels
    assert (labels[-1].argmax(), labels[:, -1].argmax()) == (32, 16)


def test_any_size_works_with_one_compilation(predictor, caplog):
    predictor.predict(toys.plain_scene("Wood")).labels  # noqa: B018
    with jax.log_compiles():
        for size in ((1, 1), (5, 9), (17, 200), (210, 33)):
            prediction = predictor.predict(toys.plain_scene("Wood", size=size))
            assert prediction.labels.shape == size
            assert (prediction.material, prediction.shares["Wood"]) == ("Wood", 1)
    # Only the matching of views is compiled again, and only for the two larger sizes.
    assert caplog.text.count("Compiling") == caplog.text.count("Compiling jit(match)") <= 2


def test_a_larger_grid_is_cropped_from_the_middle(predictor):
    scene = toys.plain_scene("Stone", views=7)
    np.testing.assert_array_equal(
        predictor.predict(scene).features, predictor.predict(scene[2:5, 2:5]).features
    )


def test_disparity_far_from_training_is_noted(predictor):
    assert predictor.model.disparity == pytest.approx((1 - 1.2, 1 + 1.2), abs=0.2)  # refocused
    scenes = (toys.plain_scene("Metal", size=(120, 120), disparity=d) for d in (1, 5))
    near, far = map(predictor.predict, scenes)
    assert not near.notes
    assert "far outside" in far.notes[0]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda scene: scene[1, 1], "single picture"),
        (lambda scene: scene[:2], "2x3 views"),
        (lambda scene: scene / 255, "float64"),
        (lambda scene: scene.swapaxes(0, 1), "--view-axes swap"),
    ],
)
def test_what_the_model_cannot_read_is_refused(predictor, change, named):
    with pytest.raises(InputError, match=named):
        predictor.predict(change(toys.plain_scene("Metal", size=(120, 120))))


def test_sliding_a_patch_model_centres_it_on_each_cell(toy_run):
    patch = fcm_jax.load(toy_run).network
    truth = np.where(np.indices((24, 64))[1] < 32, 0, 2)
    found = patch.cells(toys.light_field(TINTS[truth]).reshape(9, 24, 64, 3))
    assert found.size == (8, 8)
    np.testing.assert_array_equal(found.probabilities.argmax(-1), truth[::8, ::8])


@pytest.mark.parametrize(("wood", "material"), [(0, "other"), (3, "other"), (10, "Wood")])
def test_the_material_is_other_only_if_none_has_a_meaningful_share(wood, material):
    cells = np.eye(2, dtype=np.float32)[(np.arange(100) < wood).astype(int)][None]
    prediction = Prediction(
        ("Wood",), np.zeros((1, 100, 3), np.uint8), Cells(cells, None, (1, 1)), refine=False
    )
    assert prediction.material == material


@pytest.mark.parametrize("refine", [False, True])
def test_strips_of_a_map_join_without_seams(monkeypatch, refine):
    rng = np.random.default_rng(0)
    cells = Cells(rng.dirichlet(np.ones(3), (5, 6)).astype("f4"), None, (16, 16))
    view = toys.plain_scene("Wood", size=(77, 90))[1, 1]
    whole = Prediction(("a", "b"), view, cells, refine).probabilities
    monkeypatch.setattr("fcm_jax.inference.refinement._STRIP_VALUES", 2000)
    np.testing.assert_allclose(
        Prediction(("a", "b"), view, cells, refine).probabilities, whole, atol=1e-5
    )
