import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

from fcm_jax import InputError, Predictor
from fcm_jax.words import embeddings
from fcm_jax.words.classes import Candidates, parse_classes
from fcm_jax.words.vocabulary import WORDS
from tests.toys import fcm, read_json

CHINA = load_sample_image("china.jpg")
PLACES = {"sky": (60, 450), "lake": (270, 450), "trees": (380, 480)}


@pytest.mark.parametrize(
    "classes",
    [
        "Brick, ceramic=Porcelain/wall_tile,",
        ["Brick", "ceramic = porcelain | wall tile"],
        {"Brick": "brick", "ceramic": ["porcelain", "wall  tile"]},
    ],
)
def test_each_way_to_name_classes_gives_the_same_words(classes):
    assert parse_classes(classes) == {"Brick": ("brick",), "ceramic": ("porcelain", "wall tile")}


@pytest.mark.parametrize(
    ("classes", "named"),
    [
        ("", "1 to 254"),
        ("other", "1 to 254"),
        ("a,A", "twice"),
        ("a=", "no word"),
        ("=a", "no name"),
    ],
)
def test_impossible_classes_are_refused(classes, named):
    with pytest.raises(InputError, match=named):
        parse_classes(classes)


def test_the_stored_embeddings_are_those_of_the_vocabulary():
    assert embeddings.stored().keys() == set(WORDS)
    some = WORDS[:: len(WORDS) - 1]
    np.testing.assert_allclose(embeddings.embed_words(some), embeddings.compute(some), atol=1e-3)


def test_a_word_leaves_the_material_that_it_belonged_to():
    found = Candidates.of(parse_classes("foliage,moss"))

    def groups(word):
        same = (found.embeddings == embeddings.embed_words([word])).all(1)
        return found.weights[same].argmax(1).tolist()

    assert (groups("lawn"), groups("moss")) == ([0], [1])
    assert groups("denim")[0] > 1


def test_words_map_a_photograph_and_what_matches_none_is_other(tmp_path, capsys):
    Image.fromarray(CHINA).save(tmp_path / "china.png")
    classes = "sky,lake=water,Grün=spruce/vegetation,skin"
    assert fcm("predict", tmp_path / "china.png", "--classes", classes, "--out", tmp_path) == 0
    assert "came from words" in capsys.readouterr().out
    summary, labels = read_json(tmp_path / "china.json"), Image.open(tmp_path / "china.labels.png")
    assert summary["labels"] == ["other", "sky", "lake", "Grün", "skin"]
    assert [np.asarray(labels)[place] for place in PLACES.values()] == [1, 2, 3]
    assert summary["shares"]["skin"] == 0
    assert summary["shares"]["other"] > 0.1


def test_no_picture_is_too_small_and_a_blank_one_is_other():
    predictor = Predictor.load(classes=["brick", "moss"], detail=4)
    assert predictor.predict(np.full((1, 1, 3), 255, np.uint8)).material == "other"
    with pytest.raises(InputError, match="its own classes"):
        Predictor.load("shipped", classes=["brick"])


def test_eval_takes_the_datas_own_class_names(tmp_path):
    for name, crop in (("Sky", CHINA[:130, 400:]), ("Foliage", CHINA[330:, 400:])):
        (tmp_path / "data" / name).mkdir(parents=True)
        Image.fromarray(crop).save(tmp_path / "data" / name / "1.png")
    assert (
        fcm("eval", "--words", "--data", tmp_path / "data", "--out", tmp_path, "--detail", 8) == 0
    )
    metrics = read_json(tmp_path / "metrics.json")
    assert metrics["words"] == {"Foliage": ["foliage"], "Sky": ["sky"]}
    assert metrics["main_material_accuracy"] == 1
