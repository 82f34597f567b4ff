"""On files written here in MatConvNet's format, with narrow fully connected layers."""

import dataclasses

import numpy as np
import pytest
import scipy.io

import fcm_jax
from fcm_jax.errors import InputError
from fcm_jax.pretrained.backbones import BACKBONES
from fcm_jax.pretrained.features import extract
from fcm_jax.pretrained.weights import load_backbone
from tests import toys

WIDTHS = (24, 16)
# Chatfield et al.'s Table 1: filters, size, stride, padding, response norm, pooling.
TABLE = {
    "cnn-f": [(64, 11, 4, 0, True, (3, 2)), (256, 5, 1, 2, True, (3, 2))]
    + [(256, 3, 1, 1, False, pool) for pool in (None, None, (3, 2))],
    "cnn-m": [(96, 7, 2, 0, True, (3, 2)), (256, 5, 2, 1, True, (3, 2))]
    + [(512, 3, 1, 1, False, pool) for pool in (None, None, (3, 2))],
    "cnn-s": [(96, 7, 2, 0, True, (3, 3)), (256, 5, 1, 0, False, (2, 2))]
    + [(512, 3, 1, 1, False, pool) for pool in (None, None, (3, 3))],
}


@pytest.fixture(autouse=True)
def narrow(monkeypatch):
    for name in TABLE:
        module = BACKBONES[name].module.clone(widths=WIDTHS)
        monkeypatch.setitem(BACKBONES, name, dataclasses.replace(BACKBONES[name], module=module))


def cell(items):
    array = np.empty((1, len(items)), object)
    for index, item in enumerate(items):
        array[0, index] = item
    return array


def make_layers(table):
    rng, layers, side, channels = np.random.default_rng(0), [], 224, 3
    for filters, size, step, pad, norm, pool in [
        *table,
        *((width, size, 1, 0, False, None) for width, size in zip(WIDTHS, (6, 1), strict=True)),
    ]:
        kernel = rng.standard_normal((size, size, channels, filters), np.float32)
        kernel *= (2 / size**2 / channels) ** 0.5
        weights = cell([kernel, rng.standard_normal((filters, 1), np.float32)])
        layers += [{"type": "conv", "weights": weights, "stride": [step] * 2, "pad": [pad] * 4}]
        layers += [{"type": "relu"}] + norm * [{"type": "lrn", "param": [5, 2, 1e-4, 0.75]}]
        side, channels = (side + 2 * pad - size) // step + 1, filters
        if pool:
            size, step = pool
            extra = -(side - size) % step
            geometry = {"pool": [size] * 2, "stride": [step] * 2, "pad": [0, extra] * 2}
            layers.append({"type": "pool", "method": "max", **geometry})
            side = (side + extra - size) // step + 1
    return layers


def save(path, layers, mean):
    meta = {"normalization": {"imageSize": [224, 224, 3], "averageImage": mean}}
    scipy.io.savemat(path, {"layers": cell([*layers, {"type": "softmax"}]), "meta": meta})


def run(plain, layers, x):
    """The output of each ReLU."""
    for layer in layers:
        if layer["type"] == "conv":
            kernel, bias = layer["weights"][0]
            x = plain.conv(x, kernel, layer["stride"][0], layer["pad"]) + bias.ravel()
        elif layer["type"] == "pool":
            x = plain.pool(x, layer["pool"][0], layer["stride"][0], layer["pad"])
        elif layer["type"] == "lrn":
            _, kappa, alpha, beta = layer["param"]
            squares = np.pad(x * x, [(0, 0), (0, 0), (2, 2)])
            x = (
                x
                / (kappa + alpha * sum(squares[..., i:][..., : x.shape[2]] for i in range(5)))
                ** beta
            )
        else:
            x = x.clip(0)
            yield x


@pytest.mark.parametrize(
    ("name", "layer", "mean_shape"),
    [("cnn-f", "fc6", (224, 224, 3)), ("cnn-m", "fc7", (224, 224, 3)), ("cnn-s", "fc7", (1, 1, 3))],
)
def test_it_matches_a_plain_forward_pass(tmp_path, plain, name, layer, mean_shape):
    rng, layers = np.random.default_rng(1), make_layers(TABLE[name])
    mean = rng.uniform(90, 140, mean_shape).astype(np.float32)
    save(tmp_path / f"imagenet-vgg-{name[-1]}.mat", layers, mean)
    picture = rng.integers(0, 256, (224, 224, 3), np.uint8)
    *_, fc6, fc7 = run(plain, layers, picture - mean)
    expected = {"fc6": fc6, "fc7": fc7}[layer].ravel()

    backbone = load_backbone(name, tmp_path, layer)
    assert backbone.module.stages == BACKBONES[name].module.stages
    found = extract(backbone, picture[None]).descriptor[0]
    assert np.linalg.norm(found - expected) < 1e-4 * np.linalg.norm(expected)


def test_the_files_own_geometry_holds_and_another_networks_file_is_refused(tmp_path):
    layers = make_layers(TABLE["cnn-f"])
    layers[0]["pad"], layers[2]["param"] = [1, 2, 3, 4], [3, 1, 0.5, 0.25]
    save(tmp_path / "net.mat", layers, np.zeros((1, 1, 3)))
    first = load_backbone("cnn-f", tmp_path / "net.mat").module.stages[0]
    assert (first.conv.padding, first.norm) == (((1, 2), (3, 4)), (3, 1, 0.5, 0.25))
    with pytest.raises(InputError, match=r"net\.mat does not hold the weights of cnn-m"):
        load_backbone("cnn-m", tmp_path / "net.mat")
    save(tmp_path / "net.mat", make_layers(TABLE["cnn-m"]), np.zeros((1, 1, 3)))
    for name, cause in {"cnn-s": "stride 2, not 1", "cnn-m-128": "16 units, not 128"}.items():
        with pytest.raises(InputError, match=cause):
            load_backbone(name, tmp_path / "net.mat")


def test_a_fine_tuned_network_keeps_the_files_geometry_without_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("FCM_CACHE", str(tmp_path / "cache"))
    layers, file = make_layers(TABLE["cnn-f"]), tmp_path / "cache/weights/cnn-f/imagenet-vgg-f.mat"
    layers[0]["pad"], layers[2]["param"] = [1, 2, 3, 4], [3, 1, 0.5, 0.25]
    file.parent.mkdir(parents=True)
    save(file, layers, np.zeros((1, 1, 3)))
    data, run = toys.write_scenes(tmp_path / "data", 1), tmp_path / "run"
    fcm_jax.train(
        run, data=data, model="center", backbone="cnn-f", patch_size=32, batch_size=2, steps=1
    )
    file.unlink()
    first = fcm_jax.load(run).module.backbone.stages[0]
    assert (first.conv.padding, first.norm) == (((1, 2), (3, 4)), (3, 1, 0.5, 0.25))
