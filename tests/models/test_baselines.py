"""Each baseline against a NumPy form of its definition, on a backbone of two layers."""

import flax.linen as nn
import jax
import numpy as np
import pytest
import scipy.special

from fcm_jax.errors import InputError
from fcm_jax.lightfield.geometry import select_views
from fcm_jax.models.building import build_model
from fcm_jax.models.config import ModelConfig
from fcm_jax.models.spec import find_model
from fcm_jax.pretrained.spec import NO_FUSION, BackboneModule, Features
from fcm_jax.pretrained.weights import load_backbone

N, SIZE = 5, 16
FIELD = np.random.default_rng(0).integers(0, 256, (N, N, SIZE, SIZE, 3), np.uint8)
SCALED = FIELD / 128 - 1
NAMES = ["center", "average", "viewpool", "stack", "epi", "angular-filter", "4d-filter"]


@pytest.fixture(autouse=True)
def full_precision():
    with jax.default_matmul_precision("highest"):
        yield


class Small(BackboneModule):
    @nn.compact
    def __call__(self, images, fusion=NO_FUSION):
        x = nn.relu(nn.Conv(6, (3, 3), name="first")(fusion.inputs(images / 128 - 1)))
        x = nn.relu(nn.Conv(8, (3, 3), name="second")(fusion.early(x)))
        return Features(x.mean((1, 2)), x)


def configure(name, n=N, size=SIZE, **settings):
    settings = find_model(name).defaults | settings
    return ModelConfig(name, views=1 if name == "center" else n, patch_size=size, **settings)


def run(config, field=FIELD, **inputs):
    """Random weights, and the model's logits with them."""
    model, rng = config.spec.patch(config, 4, backbone=Small()), np.random.default_rng(1)
    views = select_views(field, config.views, config.whole_grid)[None]
    shapes = jax.eval_shape(model.init, jax.random.key(0), views)["params"]
    params = jax.tree.map(
        lambda x: rng.normal(0, (x.size / x.shape[-1] + 9) ** -0.5, x.shape), shapes
    )
    return params, jax.jit(model.apply)({"params": params}, views, **inputs).logits[0]


def convolve(picture, kernel, bias=0, step=1, pad=1):
    """With its ReLU."""
    padded = np.pad(picture, ((pad, pad), (pad, pad), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape[:2], (0, 1))
    return np.maximum(np.einsum("yxcij,ijcf->yxf", windows[::step, ::step], kernel) + bias, 0)


def first(p, picture):
    return convolve(picture, **p["backbone"]["first"])


def rest(p, maps):
    pooled = convolve(maps, **p["backbone"]["second"]).mean((0, 1))
    pooled = (pooled - pooled.mean()) / np.sqrt(pooled.var() + 1e-5)
    hidden = np.maximum(pooled @ p["reduce"]["kernel"] + p["reduce"]["bias"], 0)
    return hidden @ p["classify"]["kernel"] + p["classify"]["bias"]


def network(p, picture):
    return rest(p, first(p, picture))


def lenslet_image(field):
    n, _, height, width, channels = field.shape
    image = np.zeros((n * height, n * width, channels))
    for row, column in np.ndindex(n, n):
        image[row::n, column::n] = field[row, column]
    return image


def angular_filter(p, field):
    return network(p, convolve(lenslet_image(field), p["filter"], p["filter_bias"], len(field), 0))


def epi(p):
    volume = np.zeros((SIZE, SIZE, 2 * N, 3))
    for at in range(SIZE):
        volume[at, :, :N] = SCALED[N // 2, :, at, :].swapaxes(0, 1)
        volume[:, at, N:] = SCALED[:, N // 2, :, at].swapaxes(0, 1)
    return network(p, volume.reshape(SIZE, SIZE, -1))


def filter_4d(p):
    def spatial(field, layer):
        return np.array([[convolve(view, **p[layer]) for view in row] for row in field])

    lenslets = spatial(SCALED, "spatial_1").transpose(2, 3, 0, 1, 4)
    lenslets = np.array([[convolve(one, p["angular"], pad=0) for one in row] for row in lenslets])
    return angular_filter(p, spatial(lenslets.transpose(2, 3, 0, 1, 4), "spatial_2"))


EACH = SCALED.reshape(-1, SIZE, SIZE, 3)
DEFINITIONS = {
    "center": lambda p: network(p, SCALED[N // 2, N // 2]),
    "average": lambda p: np.log(np.mean([scipy.special.softmax(network(p, v)) for v in EACH], 0)),
    "viewpool": lambda p: rest(p, np.max([first(p, view) for view in EACH], 0)),
    "stack": lambda p: network(p, np.concatenate(EACH, -1)),
    "epi": epi,
    "angular-filter": lambda p: angular_filter(p, SCALED),
    "4d-filter": filter_4d,
}


@pytest.mark.parametrize("name", NAMES)
def test_each_is_its_definition(name):
    params, logits = run(configure(name))
    np.testing.assert_allclose(logits, DEFINITIONS[name](params), atol=1e-4)
    assert "filter" not in params or params["filter"].shape[-1] == 64


def test_average_trains_on_the_view_that_its_seed_picks():
    params, logits = run(configure("average"), dropout_seeds=np.uint32([N * N + 7]))
    np.testing.assert_allclose(logits, scipy.special.log_softmax(network(params, EACH[7])), 1e-4)


def test_the_angular_filter_of_earlier_runs_is_still_linear_with_three_outputs():
    params, logits = run(ModelConfig("angular-filter", views=N, patch_size=SIZE, backbone="vgg-16"))
    assert params.keys() == {"filter", "backbone", "reduce", "classify"}
    picture = np.einsum("rcyxi,rcio->yxo", SCALED, params["filter"])
    np.testing.assert_allclose(logits, network(params, picture), atol=1e-4)


@pytest.mark.parametrize("name", NAMES[3:])
def test_a_widened_network_starts_as_the_published_one_on_the_central_view(name):
    config, backbone = configure(name, backbone="resnet-18-early"), load_backbone("resnet-18-early")
    model, views = build_model(config, 2), select_views(FIELD, N, config.whole_grid)[None]
    params = jax.jit(model.init)(jax.random.key(0), views)["params"]
    start = model.starting_backbone(jax.device_get(backbone.params))
    assert jax.tree.map(np.shape, start) == jax.tree.map(np.shape, params["backbone"])
    found = jax.jit(model.apply)({"params": params | {"backbone": start}}, views).logits
    plain = build_model(configure("center", backbone="resnet-18-early"), 2)
    expected = jax.jit(plain.apply)(
        {"params": params | {"backbone": backbone.params}}, views
    ).logits
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_cell_of_the_dense_form_is_the_mean_over_the_patch_around_it():
    config = configure("center", size=32, task="segment")
    model, margin = config.spec.dense(config, 4, backbone=Small()), config.margin
    views = np.random.default_rng(0).integers(0, 256, (1, 1, 32 + 2 * margin, 48 + 2 * margin, 3))
    outputs, variables = jax.jit(model.init_with_output)(jax.random.key(0), np.uint8(views))
    assert outputs.logits.shape == (1, 2, 3, 4)
    p = variables["params"]
    maps = convolve(first(p, views[0, 0] / 128 - 1), **p["backbone"]["second"])
    patch = maps[margin + 8 : margin + 40, margin + 24 : margin + 56]
    p["backbone"]["second"] = {"kernel": np.eye(8)[None, None], "pad": 0}
    np.testing.assert_allclose(outputs.logits[0, 1, 2], rest(p, patch), atol=1e-4)


def test_they_need_a_convolutional_backbone():
    with pytest.raises(InputError, match="convolutional"):
        build_model(configure("center", backbone="dinov2-small"), 2)


@pytest.mark.parametrize("backbone", ["vgg-16", "resnet-18", "cnn-f"])
@pytest.mark.parametrize("name", NAMES)
def test_they_run_on_each_family_in_the_precision_asked_for(name, backbone):
    config = configure(name, 3, 128, backbone=backbone)
    model = build_model(config, 2, precision="bfloat16")
    views = np.zeros((2, config.view_count, 128, 128, 3), "u1")
    variables = jax.eval_shape(model.init, jax.random.key(0), views)
    program = jax.make_jaxpr(model.apply)(variables, views)
    assert program.out_avals[0].shape == (2, 2)
    found = {str(e.outvars[0].aval.dtype) for e in program.eqns if "conv_g" in e.primitive.name}
    assert found == {"bfloat16"}
    assert {str(x.dtype) for x in (*program.out_avals, *jax.tree.leaves(variables))} == {"float32"}
