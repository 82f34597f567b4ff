"""Each file is run here on another scene than the one that `fcm export` checks it with."""

import json
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

import fcm_jax
from fcm_jax.data.tfds.built import to_lenslet
from fcm_jax.export import formats
from fcm_jax.inference import loading
from fcm_jax.lightfield.geometry import select_views
from tests import toys
from tests.toys import fcm

onnxruntime = pytest.importorskip("onnxruntime")
onnx = pytest.importorskip("onnx")
onnx_graph = pytest.importorskip("fcm_jax.export.onnx_graph")
EXAMPLE = Path(__file__).parents[2] / "examples/onnx_map.py"
CHINA = load_sample_image("china.jpg")[:, ::-1].copy()  # `fcm export` checks with it unmirrored
SCENE = toys.light_field(CHINA[200:250, 100:310])


def export(out, light_field, *options):
    height, width = light_field.shape[2:4]
    assert fcm("export", "--out", out, "--size", f"{width}x{height}", *options) == 0
    return out


def assert_uint8_only_at_the_input(file):
    graph = onnx.shape_inference.infer_shapes(onnx.load(file), strict_mode=True).graph
    for part in onnx_graph._graphs(graph):
        types = [value.type.tensor_type.elem_type for value in (*part.value_info, *part.output)]
        assert onnx.TensorProto.UINT8 not in types + [x.data_type for x in part.initializer]
    [reader] = (node for node in graph.node if "pixels" in node.input)
    assert (reader.op_type, reader.attribute[0].i) == ("Cast", onnx.TensorProto.FLOAT)


def assert_same(file, light_field, **source):
    assert_uint8_only_at_the_input(file)
    model = fcm_jax.load(**source)
    views = select_views(light_field, model.views, model.whole_grid)
    session, cells = onnxruntime.InferenceSession(file), model.cells(views)
    [given], [made] = session.get_inputs(), session.get_outputs()
    assert (given.type, made.type) == ("tensor(uint8)", "tensor(float)")
    found = session.run(None, {given.name: views if model.views == 1 else views[None]})[0]
    assert found.shape == (1, *cells.probabilities.shape[:2], len(model.classes) + 1)
    np.testing.assert_allclose(found.sum(-1), 1, atol=1e-4)
    errors = np.abs(found[0, ..., -cells.probabilities.shape[-1] :] - cells.probabilities).max(-1)
    # Aligned views are rounded to 8 bits, and a few pixels round the other way in ONNX Runtime.
    assert errors.max() <= (1e-2 if model.aligns else 1e-3)
    assert errors.mean() <= 1e-3
    about = session.get_modelmeta().custom_metadata_map
    assert json.loads(about["labels"]) == ["other", *model.classes]


def run_example(*arguments):
    """With JAX and this package out of reach."""
    code = "import runpy, sys; sys.modules.update(jax=None, fcm_jax=None, cv2=None); "
    code += "sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
    command = [sys.executable, "-c", code, EXAMPLE, *arguments]
    finished = subprocess.run(command, check=True, capture_output=True, text=True)
    assert "Removing initializer" not in finished.stderr
    return finished.stdout


def test_the_shipped_model_and_the_example(tmp_path):
    file = export(tmp_path / "model.onnx", CHINA[None, None])
    assert_same(file, CHINA[None, None])
    Image.fromarray(CHINA).save(tmp_path / "china.png")
    assert "Sky" in run_example(file, tmp_path / "china.png", tmp_path / "map.png")
    expected = fcm_jax.Predictor.load().predict(CHINA, refine=False).labels
    assert (np.asarray(Image.open(tmp_path / "map.png")) == expected).mean() > 0.99


@pytest.mark.slow
@pytest.mark.network
def test_an_int8_file_is_small_and_keeps_the_labels(tmp_path, capsys):
    file = export(tmp_path / "m.onnx", CHINA[None, None], "--precision", "int8", "--detail", 16)
    assert "of the cells keep their label" in capsys.readouterr().out
    assert_uint8_only_at_the_input(file)
    assert file.stat().st_size < 100e6
    [found] = onnxruntime.InferenceSession(file).run(None, {"pixels": CHINA[None]})[0]
    expected = fcm_jax.load(detail=16).cells([CHINA]).probabilities
    assert (found.argmax(-1) == expected.argmax(-1)).mean() > 0.95


def test_int8_products_neither_overflow_nor_suffer_from_one_large_token():
    rng = np.random.default_rng(0)
    kernel = rng.uniform(0.9, 1, (384, 512)).astype("f4") * rng.normal(size=512).astype("f4")
    pixels = rng.integers(200, 256, (1, 5, 384), np.uint8)
    sizes = np.float32([0, 1e-3, 1, 30, 1e4])[:, None]
    shape = jax.ShapeDtypeStruct(pixels.shape, np.uint8)
    model = onnx_graph.convert(lambda x: (x * sizes) @ kernel, shape, "product", int8=True)
    [found] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"pixels": pixels})
    np.testing.assert_allclose(found, (pixels * sizes) @ kernel, rtol=5e-3)
    with pytest.raises(fcm_jax.InputError, match="no transformer"):
        onnx_graph.convert(lambda x: (x * sizes) @ kernel[:, :7], shape, "narrow", int8=True)


def test_a_dense_fcm_and_the_example_on_a_lenslet_image(toy_dense_run, tmp_path):
    file = export(tmp_path / "model.onnx", SCENE, "--checkpoint", toy_dense_run)
    assert_same(file, SCENE, checkpoint=toy_dense_run)
    Image.fromarray(to_lenslet(SCENE)).save(tmp_path / "lenslet.png")
    run_example(file, tmp_path / "lenslet.png", tmp_path / "map.png", "3")
    expected = fcm_jax.Predictor.load(toy_dense_run).predict(SCENE, refine=False).labels
    assert (np.asarray(Image.open(tmp_path / "map.png")) == expected).mean() > 0.97


def test_an_fcm_on_a_real_light_field(toy_run, real_data, tmp_path):
    scene = fcm_jax.read_light_field(next((real_data / "lytro_scenes").rglob("001.jpg")))
    assert_same(
        export(tmp_path / "m.onnx", scene, "--checkpoint", toy_run), scene, checkpoint=toy_run
    )


@pytest.mark.parametrize(
    "options",
    [
        "--preset paper --layers 2",
        "--model two-stream --backbone resnet-18-early",
        "--model two-stream --backbone resnet-18-early --task segment",
        "--model 4d-filter --backbone resnet-18-early",
        "--model average --backbone resnet-18-early --task segment",
    ],
)
def test_other_kinds_of_run(options, toy_data, tmp_path, monkeypatch):
    command = f"--views 3 --patch-size 16 --batch-size 1 --steps 1 {options}".split()
    assert fcm("train", "--workdir", tmp_path, "--data", toy_data, *command) == 0
    if "two-stream" in options:
        # The angular stream joins through a layer that starts from zero, and would be unseen.
        stored = loading.read_model(tmp_path)
        join = stored.params["join"]
        join["kernel"] = np.random.default_rng(0).normal(0, 0.5, join["kernel"].shape).astype("f4")
        monkeypatch.setattr(loading, "read_model", lambda _: stored)
        model, views = fcm_jax.load(tmp_path), select_views(SCENE, 3)
        with_views, without = (model.cells(x).probabilities for x in (views, [views[4]] * 9))
        assert np.abs(with_views - without).max() > 0.02
    assert_same(
        export(tmp_path / "m.onnx", SCENE, "--checkpoint", tmp_path), SCENE, checkpoint=tmp_path
    )


@pytest.mark.parametrize(
    "options",
    ["--backbone resnet-18-early+dinov2-small", "--backbone resnet-18-early --augment crop --grey"],
)
def test_a_probe(options, tmp_path):
    data = toys.write_scenes(tmp_path / "data", 1, views=1, names=["Metal", "other", "Wood"])
    assert fcm("probe", "--train", data, "--out", tmp_path / "p", *options.split()) == 0
    file = export(tmp_path / "m.onnx", SCENE, "--checkpoint", tmp_path / "p")
    assert_same(file, SCENE, checkpoint=tmp_path / "p")


def test_the_jax_form_holds_its_classes(toy_run, tmp_path):
    file = export(tmp_path / "model.jax", SCENE, "--checkpoint", toy_run)
    exported, views = jax.export.deserialize(file.read_bytes()), select_views(SCENE, 3)
    assert json.loads(exported.fun_name.partition(" ")[2])["labels"] == ["other", *toys.TINTS]
    products = re.findall(r"stablehlo.(?:dot_general|convolution).*", exported.mlir_module())
    assert products and all("HIGHEST" in line for line in products)
    expected = fcm_jax.load(toy_run).cells(views).probabilities
    np.testing.assert_allclose(exported.call(views[None])[0, ..., 1:], expected, atol=1e-3)


def test_a_file_that_fails_its_check_replaces_nothing(toy_run, tmp_path, monkeypatch, capsys):
    (file := tmp_path / "model.jax").write_text(formats.NAME)
    wrong = formats.JAX._replace(run=lambda *given, run=formats.JAX.run: run(*given) + 0.002)
    monkeypatch.setattr(formats, "JAX", wrong)
    assert fcm("export", "--out", file, "--checkpoint", toy_run, "--size", "20x9") == 1
    assert "off by 2.0e-03" in capsys.readouterr().err
    assert file.read_text() == formats.NAME


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--out mine.onnx", "something else"),
        ("--out m.jax --precision int8", "for ONNX files"),
        ("--out m.txt", ".onnx or .jax"),
        ("--out m.onnx --size 640", "640x480"),
        ("--out m.onnx --size 9999x1", "4096"),
    ],
)
def test_refusals(options, named, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("mine.onnx").write_text("another model")
    assert fcm("export", *options.split()) == 1
    assert named in capsys.readouterr().err
