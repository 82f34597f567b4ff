import re

import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax
from sklearn.datasets import load_sample_image

from fcm_jax import InputError, Predictor
from fcm_jax.words import embeddings
from fcm_jax.words.classes import WORD_TEMPERATURE, Candidates, parse_classes
from fcm_jax.words.vocabulary import TRANSLATIONS, WORDS
from tests.toys import fcm, read_json

CHINA = load_sample_image("china.jpg")
PLACES = {"sky": (60, 450), "lake": (270, 450), "trees": (380, 480)}


@pytest.mark.parametrize(
    "classes",
    [
        "Brick, ceramic=Porcelain/wall_tile,",
        "Brick\N{FULLWIDTH COMMA}ceramic = porcelain | wall tile\N{IDEOGRAPHIC COMMA}",
        {"Brick": "brick", "ceramic": ["porcelain", "wall  tile"]},
    ],
)
def test_each_way_to_name_classes_gives_the_same_words(classes):
    assert parse_classes(classes) == {"Brick": ("brick",), "ceramic": ("porcelain", "wall tile")}


def test_a_name_from_python_is_never_split():
    names = ["wood, painted", "PET/HDPE", "a=b"]
    for classes in (names, dict(zip(names, names, strict=True))):
        assert parse_classes(classes) == {name: (name.lower(),) for name in names}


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


def winner(candidates, word):
    """The class of a cell that looks exactly like this word."""
    votes = softmax(candidates.embeddings @ embeddings.embed_words([word])[0] / WORD_TEMPERATURE)
    return dict(enumerate(candidates.classes)).get((votes @ candidates.weights).argmax(), "other")


def test_listed_translations_are_the_english_names():
    assert set(TRANSLATIONS.values()) <= set(WORDS)
    assert all(word == name for word, name in TRANSLATIONS.items() if word in WORDS)
    english, others = (
        Candidates.of(parse_classes(text)) for text in ("wood,water,fabric", "木头,Wasser,tela")
    )
    assert others.words == english.words
    np.testing.assert_array_equal(others.weights, english.weights)


@pytest.mark.slow
@pytest.mark.network
def test_a_new_word_wins_over_the_hidden_words_of_its_meaning():
    found = Candidates.of(parse_classes("wooden,Gras,metal,steel"))
    expected = {"wood": "wooden", "tree bark": "wooden", "grass": "Gras", "trees": "other"}
    expected |= {"metal": "metal", "brass": "metal", "denim": "other"}
    assert {word: winner(found, word) for word in expected} == expected


def test_one_kind_of_a_material_does_not_compete_with_the_materials_name():
    found = Candidates.of(parse_classes("PET=plastic bottle"))
    assert "plastic" not in found.words
    assert (winner(found, "plastic bottle"), winner(found, "plastic bag")) == ("PET", "other")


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
    assert re.search(r'"other" was won by these words: [a-z ]+ \d+%', summary["notes"][-1])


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
