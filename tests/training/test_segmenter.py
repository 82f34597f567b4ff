"""Teaching the shipped model new classes from scribbles."""

import numpy as np
import pytest
from PIL import Image

import fcm_jax
from fcm_jax import Predictor
from fcm_jax.runs.ship import ship
from fcm_jax.runs.stored import read_model
from tests import toys
from tests.data.samples import save
from tests.toys import fcm, read_json

SIZE = (84, 112)
STRIPED = np.broadcast_to(np.arange(SIZE[1]) < SIZE[1] // 2, SIZE)


def picture(seed, striped=STRIPED):
    """Stripes and spots of the same colours."""
    y, x = np.indices(SIZE) * 0.7 + seed
    pattern = np.where(striped, np.sin(x + y / 4) > 0, np.sin(x) + np.sin(y) > 0.6)
    return np.where(pattern[..., None], (200, 170, 90), (60, 50, 80))


def scribbles():
    mask = np.zeros(SIZE, np.uint8)
    mask[10:70, 15], mask[40, 10:45], mask[10:70, 95], mask[40, 68:100] = 1, 1, 2, 2
    return mask


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """From one light field."""
    folder = tmp_path_factory.mktemp("taught")
    save(folder / "data/images/a.npy", toys.light_field(picture(0)))
    save(folder / "data/labels/a.png", scribbles())
    save(folder / "data/classes.csv", "value,class\n1,Ticking\n2,Polka dots\n")
    command = ["--data", folder / "data", "--task", "segment", "--init-from", "shipped"]
    output = toys.finish(toys.start("train", "--workdir", folder / "run", *command, "--steps", 150))
    assert "Classes: Polka dots, Ticking." in output
    return folder / "run"


def test_one_scribbled_light_field_teaches_new_classes(taught):
    mirrored = STRIPED[:, ::-1]
    prediction = Predictor.load(taught).predict(toys.light_field(picture(3, mirrored), seed=3))
    assert prediction.classes == ("Polka dots", "Ticking")
    assert (prediction.labels == np.where(mirrored, 2, 1)).mean() > 0.9


def test_a_class_that_one_scene_shows_is_trained_whatever_the_split(taught, tmp_path):
    for number in range(4):
        save(tmp_path / f"data/images/{number}.png", toys.light_field(picture(0), number)[1, 1])
        save(
            tmp_path / f"data/labels/{number}.png",
            np.where(scribbles() == 2, number + 2, 0).astype("u1") + (scribbles() == 1),
        )
    save(tmp_path / "data/classes.csv", "1,Cork\n2,Felt\n3,Moss\n4,Slate\n5,Tar\n")
    save(tmp_path / "split.csv", "0,train\n1,validation\n2,validation\n3,validation")
    command = ["--data", tmp_path / "data", "--split", tmp_path / "split.csv", "--steps", 1]
    options = ["--model", "segmenter", "--backbone", "dinov2-small"]
    assert fcm("train", "--workdir", tmp_path / "run", *command, *options) == 0
    assert sorted(read_json(tmp_path / "run/split.json")["train"]) == ["0", "1", "2", "3"]


def test_detail_sets_the_cells_along_the_longer_side(taught, tmp_path, capsys):
    Image.fromarray(picture(0).astype(np.uint8)).save(path := tmp_path / "a.png")
    command = ["predict", path, "--checkpoint", taught, "--out", tmp_path, "--features"]
    assert fcm(*command, "--detail", 8) == 0
    assert np.load(tmp_path / "a.features.npy").shape == (6, 8, 256)
    assert read_json(tmp_path / "a.json")["cell_size"] == [14, 14]
    assert fcm(*command, "--detail", 500) == 1
    assert "--detail is 500" in capsys.readouterr().err


def test_a_shipped_run_gives_the_same_maps_and_holds_no_paths(taught, tmp_path):
    ship(taught, tmp_path)
    assert str(taught.parent) not in (tmp_path / "config.json").read_text()
    view = picture(1).astype(np.uint8)
    maps = [fcm_jax.load(folder).cells([view]).probabilities for folder in (taught, tmp_path)]
    np.testing.assert_array_equal(*maps)
    assert read_model(tmp_path).is_shipped
