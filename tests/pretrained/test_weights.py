import hashlib
import http.server
import os
import socket
import subprocess
import sys
import threading

import huggingface_hub
import jax
import numpy as np
import pytest
import safetensors.numpy

from fcm_jax.errors import InputError
from fcm_jax.pretrained.backbones import BACKBONES
from fcm_jax.pretrained.features import extract
from fcm_jax.pretrained.sources import HUB_FILE, find_weights
from fcm_jax.pretrained.weights import load_backbone


def published(name):
    """The weights file. The two large ones are never downloaded for a test."""
    repository, revision = BACKBONES[name].source
    cached = huggingface_hub.try_to_load_from_cache(repository, HUB_FILE, revision=revision)
    if name in ("dinov2-base", "vgg-16") and not isinstance(cached, str):
        pytest.skip(f"{name} has not been downloaded")
    try:
        return find_weights(name)
    except InputError as error:
        pytest.skip(str(error))


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.fixture(scope="module")
def reference(real_data):
    return np.load(real_data / "reference_features.npz")


@pytest.mark.parametrize("size", ["small", "base"])
def test_dinov2_matches_pytorch(reference, size):
    name = f"dinov2-{size}"
    features = extract(load_backbone(name, published(name)), reference["image"][None])
    found = [*np.split(np.asarray(features.descriptor[0]), 2), features.dense[0, 3, 5]]
    for part, values in zip(("cls", "token_mean", "token_3_5"), found, strict=True):
        assert relative_error(values, reference[f"dinov2_{size}_{part}"]) < 1e-3


@pytest.mark.parametrize(
    ("name", "key", "width"), [("resnet-50", "resnet50_pooled", 322), ("vgg-16", "vgg16_fc6", 224)]
)
def test_convolutional_backbones_match_pytorch(reference, name, key, width):
    features = extract(load_backbone(name, published(name)), reference["image"][None, :, :width])
    assert relative_error(features.descriptor[0], reference[key]) < 1e-3


def test_resnet_18_matches_a_plain_forward_pass(plain):
    path = published("resnet-18")
    tensors = safetensors.numpy.load_file(path)

    def layer(x, conv, norm, step):
        kernel = tensors[f"{conv}.weight"].transpose(2, 3, 1, 0)
        x = plain.conv(x, kernel, step, (len(kernel) // 2,) * 4) - tensors[f"{norm}.running_mean"]
        x /= np.sqrt(tensors[f"{norm}.running_var"] + 1e-5)
        return x * tensors[f"{norm}.weight"] + tensors[f"{norm}.bias"]

    picture = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    x = (picture / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    x = plain.pool(layer(x, "conv1", "bn1", 2).clip(0), 3, 2, (1, 1, 1, 1))
    for at in (f"layer{stage}.{block}" for stage in (1, 2, 3, 4) for block in (0, 1)):
        step = 2 if f"{at}.downsample.0.weight" in tensors else 1
        y = layer(layer(x, f"{at}.conv1", f"{at}.bn1", step).clip(0), f"{at}.conv2", f"{at}.bn2", 1)
        x = layer(x, f"{at}.downsample.0", f"{at}.downsample.1", 2) if step == 2 else x
        x = (x + y).clip(0)

    backbone = load_backbone("resnet-18")
    assert relative_error(extract(backbone, picture[None]).dense[0], x) < 1e-4
    assert (
        relative_error(extract(backbone, picture[None] * 1.0).descriptor[0], x.mean((0, 1))) < 1e-4
    )
    assert backbone.fingerprint == hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_gradient_reaches_every_resnet_weight():
    backbone = load_backbone("resnet-18", published("resnet-18"))
    images = np.random.default_rng(0).integers(0, 256, (1, 64, 64, 3), np.uint8)

    def loss(params):
        return backbone.module.apply({"params": params}, images).descriptor.sum()

    leaves = map(np.asarray, jax.tree.leaves(jax.jit(jax.grad(loss))(backbone.params)))
    assert all(np.isfinite(leaf).all() and leaf.any() for leaf in leaves)


def test_a_cached_copy_needs_no_network(monkeypatch):
    path = published("resnet-18")
    monkeypatch.setattr(socket, "socket", None)
    assert find_weights("resnet-18") == path


def test_with_no_network_it_says_what_to_fetch_and_where_to_put_it(tmp_path):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{unanswered.getsockname()[1]}",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "FCM_CACHE": str(tmp_path),
        }
        code = "from fcm_jax.pretrained.sources import *; find_weights('dinov2-small')"
        done = subprocess.run(
            [sys.executable, "-c", code], env=os.environ | settings, capture_output=True, text=True
        )
    message = done.stderr.splitlines()[-1]
    assert (
        f"dinov2-small/resolve/{BACKBONES['dinov2-small'].source.revision}/model.safetensors"
        in message
    )
    assert str(tmp_path / "weights/dinov2-small/model.safetensors") in message


def test_a_file_placed_as_the_message_says_is_found(tmp_path, monkeypatch):
    monkeypatch.setenv("FCM_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"vlfeat\.org.*imagenet-vgg-m-128\.mat"):
        load_backbone("cnn-m-128")
    place = tmp_path / "weights/cnn-m-128/imagenet-vgg-m-128.mat"
    place.parent.mkdir()
    place.touch()
    assert find_weights("cnn-m-128") == place


def test_wrong_and_damaged_weights_are_refused(tmp_path):
    path = published("resnet-18")
    with pytest.raises(InputError, match="neither a file nor a folder that holds"):
        load_backbone("resnet-18", tmp_path)
    with pytest.raises(InputError, match="does not hold the weights of resnet-50"):
        load_backbone("resnet-50", path)
    with pytest.raises(InputError, match="has shape"):
        load_backbone("dinov2-base", published("dinov2-small"))
    deeper = safetensors.numpy.load_file(path) | {"layer1.2.conv1.weight": np.zeros(1)}
    safetensors.numpy.save_file(deeper, tmp_path / HUB_FILE)
    with pytest.raises(InputError, match="more layers"):
        load_backbone("resnet-18", tmp_path)
    (tmp_path / HUB_FILE).write_bytes(path.read_bytes()[:100_000])
    for name in ("resnet-18", "cnn-f"):
        with pytest.raises(InputError, match=f"does not hold the weights of {name}"):
            load_backbone(name, tmp_path / HUB_FILE)


@pytest.mark.slow
@pytest.mark.parametrize("answers", [[429, 429], ["drop"], [200, "drop", 200, 200, "drop"]])
def test_the_pinned_revision_is_fetched_through_a_bad_connection(tmp_path, answers):
    revision, asked = BACKBONES["resnet-18"].source.revision, []
    script = iter(answers)

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            if (status := next(script, 200)) == "drop":
                return False
            self.send_response(status)
            for name, value in {
                "X-Repo-Commit": revision,
                "ETag": "e",
                "Content-Length": 2,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            return True

        def do_GET(self):
            if self.do_HEAD():
                self.wfile.write(b"ok")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = dict.fromkeys(["NO_PROXY", "no_proxy"], "127.0.0.1") | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_CACHE": str(tmp_path),
        }
        code = (
            "from fcm_jax.pretrained.sources import *; print(find_weights('resnet-18').read_text())"
        )
        found = subprocess.check_output([sys.executable, "-c", code], env=os.environ | settings)
        server.shutdown()
    assert found.strip() == b"ok"
    assert {path for path in asked if HUB_FILE in path} == {
        f"/timm/resnet18.a1_in1k/resolve/{revision}/{HUB_FILE}"
    }
