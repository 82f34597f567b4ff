"""`fcm probe` from folders to a saved classifier, on ResNet-18's published weights."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.special
from PIL import Image

import fcm_jax
from fcm_jax.cli.main import main
from fcm_jax.data.sources import open_scenes
from fcm_jax.errors import InputError
from fcm_jax.files import reading
from fcm_jax.inference.probe_model import ProbeModel
from fcm_jax.pretrained import features
from fcm_jax.probe.variants import PAPER_ROWS, paper_rows
from fcm_jax.runs.classifier import (
    FORMAT_VERSION,
    LinearSvms,
    is_classifier,
    load_classifier,
    save_classifier,
)

pytestmark = [pytest.mark.network, pytest.mark.usefixtures("resnet_18")]

KINDS = {"spots": "spots", "stripes": "stripes"}
FIXTURE = Path(__file__).with_name("format_1")


def command(out, *arguments):
    return main(["probe", "--backbone", "resnet-18", "--out", str(out), *map(str, arguments)])


def probe(out, *arguments):
    assert command(out, *arguments) == 0
    return json.loads((out / "metrics.json").read_text())


@pytest.fixture(scope="module")
def data(tmp_path_factory, write_dataset):
    return write_dataset(tmp_path_factory.mktemp("data"), KINDS | {"Clouds": "clouds"}, range(4))


@pytest.fixture(scope="module")
def out(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("out")
    probe(folder, "--train", data)
    return folder


def assert_the_model_gives_the_reported_scores(out):
    model = ProbeModel(out)
    tested = json.loads((out / "predictions.json").read_text())["test"][0]
    picture = np.asarray(Image.open(tested["path"]))
    expected = scipy.special.softmax(model.classifier.linear.sharpness * np.array(tested["scores"]))
    np.testing.assert_allclose(model.classify(picture), expected, atol=1e-5)
    cells = model.cells([picture]).probabilities.argmax(axis=-1)
    assert model.classes[np.bincount(cells.ravel()).argmax()] == tested["predicted"]


def test_it_learns_and_saves_what_it_scored(out):
    metrics = json.loads((out / "metrics.json").read_text())
    assert metrics["classes"] == ["Clouds", "spots", "stripes"]
    assert (metrics["examples"], metrics["map"], metrics["accuracy"]) == (6, 1, 1)
    assert_the_model_gives_the_reported_scores(out)


def test_the_map_shows_where_each_class_is(out, texture):
    picture = np.concatenate([texture("spots", 9), texture("stripes", 9)[:, :42]], axis=1)
    model = ProbeModel(out)
    probabilities = model.cells([picture]).probabilities
    assert probabilities.shape == (7, 10, 3)
    np.testing.assert_allclose(probabilities.sum(axis=-1), 1, rtol=1e-5)
    odds = np.log(probabilities[..., 1] / probabilities[..., 2])
    assert odds[:, :5].mean() > odds[:, 8:].mean()
    assert (
        np.bincount(probabilities.argmax(-1).ravel()).argmax() == model.classify(picture).argmax()
    )


def test_a_second_run_reads_and_extracts_nothing_even_after_a_move(
    out, data, tmp_path, monkeypatch
):
    moved = shutil.copytree(data, tmp_path / "moved")
    monkeypatch.setattr(features, "extract", None)
    monkeypatch.setattr(reading, "read", None)
    probe(tmp_path / "again", "--train", moved)
    first, second = (load_classifier(folder).linear for folder in (out, tmp_path / "again"))
    np.testing.assert_array_equal(first.kernel, second.kernel)


def test_copies_are_left_out_and_changed_files_are_read_again(
    data, tmp_path, write_dataset, texture
):
    test = write_dataset(tmp_path / "test", {"SPOTS": "spots", "lines": "stripes"}, [10])
    Image.open(data / "spots/000.png").resize((150, 150)).save(test / "SPOTS/copy.jpg", quality=90)
    light_field = np.zeros((3, 3, 96, 96, 3), np.uint8)
    light_field[1, 1] = texture("stripes", 11)
    np.save(test / "lines/field.npy", light_field)
    arguments = (tmp_path / "out", "--train", data, "--test", test, "--alias", "lines=stripes")
    metrics = probe(*arguments)
    assert (metrics["classes"], metrics["examples"], metrics["accuracy"]) == (list(KINDS), 3, 1)
    [pair] = metrics["duplicates"]
    assert pair == {"test": str(test / "SPOTS/copy.jpg"), "train": str(data / "spots/000.png")}

    Image.fromarray(texture("stripes", 12)).save(test / "SPOTS/010.png")
    assert probe(*arguments)["confusion"] == [[0, 1], [0, 2]]
    assert "SPOTS/010" in (tmp_path / "out/report.html").read_text()


def test_one_picture_a_class_gives_a_classifier(tmp_path, write_dataset, texture, capsys):
    metrics = probe(tmp_path / "out", "--train", write_dataset(tmp_path / "data", KINDS, [0]))
    assert (metrics["examples"], metrics["map"], metrics["accuracy"]) == (0, None, None)
    assert "no scores" in capsys.readouterr().out
    model = ProbeModel(tmp_path / "out")
    assert [model.classify(texture(kind, 5)).argmax() for kind in KINDS] == [0, 1]


def test_the_papers_rows_make_one_table_under_its_protocol(tmp_path, write_dataset, capsys):
    data = write_dataset(tmp_path / "data", KINDS, range(2))
    negatives = write_dataset(tmp_path / "negatives", {"any": "clouds"}, [0])
    arguments = ("--train", data, "--protocol", "paper", "--negatives", negatives)
    metrics = probe(tmp_path / "out", *arguments, "--rows", "q,s", "(T)", "v", "--ap", "11-point")
    assert [row["row"] for row in metrics["rows"]] == list("qstv")
    assert all(row["accuracy"] == 1 for row in metrics["rows"])
    assert metrics["data"]["negatives"] == {str(negatives): 1}
    assert "(s) resnet-18, crop: stack / stack" in capsys.readouterr().out
    assert_the_model_gives_the_reported_scores(tmp_path / "out")
    assert paper_rows(["all"]) == PAPER_ROWS
    assert len(set(PAPER_ROWS.values())) == 14


def test_names_stay_text_in_the_report(tmp_path, write_dataset):
    classes = {"<b>$\\x$": "spots", "_a&b": "stripes"}
    probe(tmp_path / "out", "--train", write_dataset(tmp_path / "data", classes, range(2)))
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;b&gt;$\\x$" in page
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--train-pool", "stack"], "--test-pool stack"),
        (["--rows", "a"], "no row 'a'"),
        (["--rows", "m", "--grey"], "--rows sets"),
        (["--rows", "m", "--augment", "none"], "--rows sets"),
        (["--protocol", "paper", "--test-share", "0.5"], "fixes the split"),
        (["--test-share", "1"], "below 1"),
        (["--c", "0"], "positive"),
        (["--fold", "1"], "needs a dataset with lists"),
        (["--layer", "fc7"], "no layer fc7"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(
    data, tmp_path, capsys, arguments, message
):
    assert command(tmp_path / "out", "--train", data, *arguments) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_bad_picture_is_named_and_an_earlier_result_is_kept(out, data, tmp_path, capsys):
    damaged = shutil.copytree(data, tmp_path / "damaged")
    (damaged / "spots/001.png").write_bytes((data / "spots/001.png").read_bytes()[:300])
    before = {path: path.read_bytes() for path in out.iterdir()}
    assert command(out, "--train", damaged) == 1
    assert "spots/001.png" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_other_results_are_not_overwritten(data, tmp_path):
    (tmp_path / "metrics.json").write_text("mine")
    assert command(tmp_path, "--train", data) == 1
    assert (tmp_path / "metrics.json").read_text() == "mine"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_classifier_of_each_format_scores_as_it_did(texture, version):
    folder = FIXTURE.with_name(f"format_{version}")
    model, expected = ProbeModel(folder), json.loads((folder / "expected.json").read_text())
    assert list(model.classes) == list(expected)
    for kind, probabilities in expected.items():
        np.testing.assert_allclose(model.classify(texture(kind, 7)), probabilities, atol=2e-3)


def test_a_classifier_that_cannot_be_trusted_is_refused(tmp_path, monkeypatch):
    classifier, file = load_classifier(FIXTURE), tmp_path / "classifier.safetensors"
    assert not is_classifier(tmp_path)
    save_classifier(tmp_path, dataclasses.replace(classifier, fingerprint="0"))
    assert is_classifier(tmp_path) and is_classifier(file)
    with pytest.raises(InputError, match="other weights of resnet-18"):
        ProbeModel(tmp_path)
    file.write_bytes(file.read_bytes()[:-8])
    with pytest.raises(InputError, match="damaged"):
        load_classifier(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("fcm_jax.runs.classifier.FORMAT_VERSION", FORMAT_VERSION + 1)
        save_classifier(tmp_path, classifier)
    with pytest.raises(InputError, match="Upgrade"):
        load_classifier(tmp_path)


def test_a_probes_class_named_other_is_label_zero(tmp_path):
    classes = ("fur", "Other", "wood")
    svms = LinearSvms(np.zeros((512, 3)), np.log([0.1, 0.7, 0.2]), 1)
    three = {"classes": classes, "linear": svms}
    save_classifier(tmp_path, dataclasses.replace(load_classifier(FIXTURE), **three))
    prediction = fcm_jax.Predictor.load(tmp_path).predict(np.zeros((9, 9, 3), np.uint8))
    assert prediction.shares == {"other": 1, "fur": 0, "wood": 0}
    np.testing.assert_allclose(prediction.probabilities[0, 0], [0.7, 0.1, 0.2], atol=1e-5)


def test_a_probe_knows_the_pictures_that_it_trained_on(out, data):
    model, scenes = fcm_jax.load(out), open_scenes(data, views=1).scenes
    trained = json.loads((out / "predictions.json").read_text())["train"]
    assert [str(data / f"{s.name}.png") for s in scenes if model.has_seen(s)] == trained
    with pytest.raises(InputError, match="does not list"):
        fcm_jax.load(FIXTURE).has_seen(scenes[0])
