import os
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from fcm_jax.errors import InputError
from fcm_jax.lightfield.geometry import select_views, view_positions
from fcm_jax.models import backend, correlation
from fcm_jax.models.building import build_model, carry_over, count_parameters
from fcm_jax.models.config import ModelConfig
from fcm_jax.models.dense import DenseFCM
from fcm_jax.models.fcm import factorize


@pytest.fixture(autouse=True)
def full_precision():
    """GPUs multiply float32 in fewer bits unless told otherwise."""
    with jax.default_matmul_precision("highest"):
        yield


def random_views(config, batch=2, size=None):
    size = size or config.patch_size
    return np.random.default_rng(0).integers(
        0, 256, (batch, config.view_count, size, size, 3), "u1"
    )


def random_params(model, views):
    """Biases too are random, so that one in the wrong place shows."""
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(model.init, jax.random.key(0), views)["params"]

    def draw(leaf):
        scale = 0.2 if leaf.ndim == 1 else 1.3 / np.sqrt(np.prod(leaf.shape[:-1]))
        return rng.normal(0, scale, leaf.shape).astype(np.float32)

    return jax.tree.map(draw, shapes)


def logits_and_gradients(model, params, views, labels):
    def loss(params):
        logits = model.apply({"params": params}, views).logits
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), logits

    gradients, logits = jax.jit(jax.grad(loss, has_aux=True))(params)
    return logits, gradients


def assert_close(found, expected, tolerance=1e-4):
    assert np.abs(expected).max() > 0
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("views", [1, 7, 9])
def test_the_paper_network_has_its_parameter_count(views):
    config = ModelConfig(views=views)
    shapes = jax.eval_shape(
        build_model(config, 12).init, jax.random.key(0), random_views(config, 1)
    )
    assert count_parameters(shapes) == 4_659_804


def test_half_of_the_fresh_features_answer_to_parallax_and_not_to_appearance():
    config = ModelConfig(views=3, patch_size=16)
    model, moving = build_model(config, 2), random_views(config, 4)
    vignetting = 1 - 0.1 * np.square(view_positions(3) - 1).sum(-1)
    still = np.uint8(moving[:, :1] * vignetting[:, None, None, None])
    features = jax.jit(lambda x: model.init_with_output(jax.random.key(0), x)[0].features)
    assert np.abs(features(still)[:, 1::2]).max() < 1e-5
    assert features(still)[:, ::2].mean() > 0.01
    assert features(moving)[:, 1::2].mean() > 0.1


def test_the_default_starts_on_the_mean_of_a_large_map():
    config = ModelConfig(views=1, layers=2, patch_size=32, encoder="differences")
    model, maps = build_model(config, 2), np.random.default_rng(0).random((1, 1, 8, 8, 16))
    variables = jax.jit(model.init)(jax.random.key(0), random_views(config))
    assert_close(*(model.apply(variables, x, method="project") for x in (maps, maps[:, :, ::-1])))


def test_widths_keep_doubling():
    config = ModelConfig(views=1, layers=6)
    shapes = jax.eval_shape(
        build_model(config, 12).init, jax.random.key(0), random_views(config, 1)
    )
    assert [shapes["params"]["cnn"][f"bias_{i}"].size for i in range(6)] == [
        8,
        16,
        32,
        64,
        128,
        256,
    ]


@pytest.mark.parametrize("n", [1, 3, 5, 7, 9])
def test_slices_are_equations_1_to_4(n):
    light_field = np.random.default_rng(n).integers(0, 256, (n, n, 2, 3, 3), np.uint8)
    middle, steps = n // 2 + 1, range(1, n + 1)  # the paper counts from 1
    equations = [
        [(middle, v) for v in steps],
        [(u, u) for u in steps],
        [(u, middle) for u in steps],
        [(u, n + 1 - u) for u in steps],
    ]
    expected = [[light_field[u - 1, v - 1] for u, v in views] for views in equations]
    views = select_views(light_field, n)
    assert len(views) == 4 * n - 3
    np.testing.assert_array_equal(factorize(jnp.asarray(views)), expected)


@pytest.mark.parametrize(
    "config",
    [ModelConfig(), ModelConfig(views=3, layers=2, patch_size=16, activation="relu")],
    ids=["paper size", "relu"],
)
def test_logits_and_gradients_match_keras(config):
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    keras = pytest.importorskip("keras")
    from benchmarks import keras_fcm

    model, views, labels = build_model(config, 12), random_views(config), np.array([3, 7])
    params = random_params(model, views)
    logits, gradients = logits_and_gradients(model, params, views, labels)

    reference = keras_fcm.build(
        config.views, config.patch_size, 12, config.activation, config.layers
    )
    reference.set_weights(keras_fcm.weights_from_flax(params))
    assert reference.count_params() == count_parameters(params)
    assert_close(logits, keras.ops.convert_to_numpy(reference(views.astype("f4"))))

    # A step of plain descent takes the gradient off the weights, on any Keras backend.
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    reference.compile(keras.optimizers.SGD(1024.0), loss, run_eagerly=True)
    before = reference.get_weights()
    reference.train_on_batch(views.astype("f4"), labels)
    ours = keras_fcm.weights_from_flax(gradients)
    for found, old, new in zip(ours, before, reference.get_weights(), strict=True):
        assert_close(found, (old - new) / 1024)


@pytest.mark.parametrize(
    ("config", "size"),
    [
        (ModelConfig(views=3, patch_size=32), 32),
        (ModelConfig(task="segment", views=3, layers=3, patch_size=48), 177),
    ],
)
def test_the_tuned_model_equals_the_plain_one(config, size, monkeypatch):
    model, views = build_model(config, 4), random_views(config, 3, size)
    params = random_params(model, views)
    shape = jax.eval_shape(model.apply, {"params": params}, views).logits.shape[:-1]
    labels = np.random.default_rng(0).integers(0, 4, shape)
    tuned = logits_and_gradients(model, params, views, labels)
    monkeypatch.setattr(backend, "is_tuned", lambda: False)
    jax.tree.map(assert_close, tuned, logits_and_gradients(model, params, views, labels))


@pytest.mark.parametrize(
    ("height", "width", "size", "step"), [(19, 19, 8, 1), (9, 12, 4, 2), (7, 6, 6, 1), (1, 2, 1, 1)]
)
def test_the_frequency_domain_gives_the_plain_convolution(height, width, size, step):
    rng = np.random.default_rng(0)
    maps, kernel = rng.normal(size=(3, height, width, 4)), rng.normal(size=(size, size, 4, 5))
    found, expected = (
        jax.jit(form, static_argnums=2)(maps, kernel, step)
        for form in (correlation.spectral, correlation.plain)
    )
    assert_close(found, expected, 1e-5)


def test_emphasis_acts_as_if_the_views_differed_that_much_more():
    """With positive filters on bright pixels the CNN is affine, so the gain can go before it."""
    config = ModelConfig(views=3, layers=2, patch_size=16)
    differences = random_views(config).astype(int) // 32
    centre = 140 + differences[:, [config.view_count // 2]] * 4
    differences[:, config.view_count // 2] = 0
    near, far = (np.uint8(centre + gain * differences) for gain in (1, 5))
    plain, emphatic = (build_model(replace(config, emphasis=gain), 4) for gain in (1, 5))
    params = random_params(plain, near)
    params["cnn"] = jax.tree.map(lambda leaf: np.abs(leaf) / 4, params["cnn"])
    found, expected, unchanged = (
        jax.jit(model.apply)({"params": params}, views).logits
        for model, views in ((emphatic, near), (plain, far), (plain, near))
    )
    assert_close(found, expected)
    assert np.abs(found - unchanged).max() > 0.01 * np.abs(found).max()


@pytest.mark.parametrize(
    "config",
    [
        ModelConfig(),
        ModelConfig(views=3, layers=2, patch_size=16, emphasis=3),
        ModelConfig(views=5, patch_size=48, encoder="differences"),
        ModelConfig(views=3, layers=1, patch_size=6, encoder="aligned"),
    ],
)
def test_the_dense_form_gives_the_patch_logits_on_a_lone_patch(config):
    model, views = build_model(config, 12), random_views(config)
    variables = {"params": random_params(model, views)}
    dense = jax.jit(DenseFCM(config, 12, trim=False).apply)(variables, views)
    patch = jax.jit(model.apply)(variables, views)
    assert dense.logits.shape == (2, 1, 1, 12)
    assert_close(dense.logits[:, 0, 0], patch.logits)
    assert_close(dense.features[:, 0, 0], patch.features)


@pytest.mark.parametrize(("layers", "patch_size"), [(2, 8), (3, 24)])
def test_an_aligned_cell_does_not_depend_on_where_its_tile_was_cut(layers, patch_size):
    config = ModelConfig("fcm", "segment", 3, layers, patch_size, encoder="aligned")
    size = 16 + 2 * config.margin
    model, views = build_model(config, 4), random_views(config, 1, size + 32)
    apply, variables = jax.jit(model.apply), {"params": random_params(model, views)}
    tile = apply(variables, views[:, :, 16:-16, 16:-16]).logits
    assert_close(tile, apply(variables, views).logits[:, 1:-1, 1:-1], 1e-3)


def test_the_dense_form_pools_the_differences_of_each_cells_own_patch():
    model = build_model(ModelConfig(task="segment", views=3, layers=3, patch_size=24), 2)
    maps = np.random.default_rng(0).random((2, 9, 10, 12, 4), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(maps[:, :, 1:-2, 1:-2], (3, 3), (2, 3))
    assert_close(model.apply({}, maps, method="pool"), windows[:, :, ::2, ::2].mean((-2, -1)))


def test_the_difference_encoder_reads_the_centre_and_the_change_and_nothing_else():
    config = ModelConfig(views=3, layers=2, patch_size=16, encoder="differences")
    model, views = build_model(config, 4), random_views(config) // 8 + 100
    variables = {"params": random_params(model, views)}
    encode = jax.jit(lambda x: model.apply(variables, x, method="encode_differences"))
    repainted, moved = views + random_views(config)[::-1, :1] // 4, views.copy()
    moved[:, 0] += 9
    of_paint, of_move = encode(repainted) - encode(views), encode(moved) - encode(views)
    assert_close(of_paint, np.broadcast_to(of_paint[4], of_paint.shape))
    assert np.abs(of_move).max((1, 2)).astype(bool).tolist() == [True] + [False] * 8


def test_bfloat16_is_near_float32_and_not_the_same():
    config = ModelConfig(views=3, patch_size=32)
    views = random_views(config)
    variables = {"params": random_params(build_model(config, 5), views)}
    exact, rough = (
        jax.jit(build_model(config, 5, precision=precision).apply)(variables, views).logits
        for precision in ("float32", "bfloat16")
    )
    assert rough.dtype == np.float32
    assert 0 < np.abs(rough - exact).max() < 0.05 * np.abs(exact).max()


def test_the_paper_initialisation():
    config = ModelConfig(views=1, patch_size=32)
    model = build_model(config, 12, paper_init=True)
    params = jax.jit(model.init)(jax.random.key(0), random_views(config))["params"]
    assert params["cnn"]["kernel_3"].std() == pytest.approx(0.01, rel=0.02)
    assert params["gates"]["kernel"].max() == pytest.approx(np.sqrt(6 / (256 + 512)), rel=0.01)
    assert params["gates"]["bias"].reshape(8, 128).mean(1).tolist() == [0, 1, 0, 0] * 2


def test_classes_are_carried_over_by_name_and_a_new_one_never_wins():
    trained = {"classify": {"bias": np.array([1.0, 5.0])}, "reduce": {"bias": np.ones(2)}}
    fresh = {"classify": {"bias": np.zeros(3)}, "reduce": {"bias": np.zeros(2)}, "new": {"x": 7}}
    merged = carry_over(fresh, trained, ["other", "WOOD", "B\xe9ton"], ["Be\u0301ton", "Wood"])
    assert merged["classify"]["bias"].tolist() == [3, 5, 1]
    assert merged["reduce"]["bias"].tolist() == [1, 1]
    assert merged["new"] == {"x": 7}
    like = carry_over(
        fresh, trained, ["Oak", "Wood"], ["Ice", "Wood"], np.array([[0.25, 1], [0.75, 0]])
    )
    assert like["classify"]["bias"].tolist() == [4, 5]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"name": "fmc"}, "no model 'fmc'"),
        ({"views": 4}, "--views"),
        ({"layers": 0}, "--layers"),
        ({"patch_size": 40}, "multiple of 16"),
        ({"backbone": "vgg-16"}, "--backbone"),
        ({"name": "segmenter", "backbone": "dinov2-small"}, "--task segment"),
    ],
)
def test_impossible_settings_are_refused(settings, named):
    with pytest.raises(InputError, match=named):
        ModelConfig(**settings)
