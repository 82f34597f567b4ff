import functools
import itertools
import logging
from pathlib import Path

import pytest
from PIL import Image

from fcm_jax.data.sources import open_scenes
from fcm_jax.errors import InputError
from fcm_jax.probe import datasets
from fcm_jax.probe.splits import choose_sides
from fcm_jax.synthesis.config import SynthesisConfig
from tests.probe.items import options


def collect(train, test=None, alias=()):
    return datasets.collect(options(train, test=test, alias=list(alias)))


@pytest.fixture
def folder(tmp_path, texture):
    seeds = itertools.count()

    def write(name, *classes):
        for material, number in itertools.product(classes, range(4)):
            (tmp_path / name / material).mkdir(parents=True, exist_ok=True)
            picture = Image.fromarray(texture("clouds", next(seeds)))
            picture.save(tmp_path / name / material / f"{number:03}.png")
        return tmp_path / name

    return write


def test_shared_classes_are_matched_by_any_case_and_by_alias(folder, caplog):
    first, second = folder("a", "Wood", "Fur"), folder("b", "stone", "WOOD")
    test = folder("c", "wood", "Rock", "sky")
    with caplog.at_level(logging.INFO):
        found = collect([first, second, first], test, ["rock = Stone"])
    assert found.classes == ("stone", "Wood")
    assert [item.label for item in found.train] == [1] * 4 + [0] * 4 + [1] * 4
    assert {item.scene.name[:4]: item.label for item in found.test} == {"Rock": 0, "wood": 1}
    assert found.dropped == {str(first): ["Fur"], str(test): ["sky"]}
    assert "kept: stone, Wood" in caplog.text
    assert f"dropped from {test}: sky" in caplog.text


@pytest.mark.parametrize(
    ("aliases", "message"),
    [
        ([], "fewer than two classes.*--alias"),
        (["rock"], "not OLD=NEW"),
        (["rick=stone"], "no class is named rick"),
        (["rock=stone", "rock=wood"], "another alias"),
        (["rock=stone", "stone=wood"], "renamed too"),
    ],
)
def test_names_that_do_not_match_are_refused(folder, aliases, message):
    with pytest.raises(InputError, match=message):
        collect([folder("a", "wood", "stone")], folder("b", "wood", "rock"), aliases)


def test_minc_is_split_by_its_own_lists(folder, tmp_path):
    root = folder("download/minc-2500/images", "brick", "other", "tile").parent
    (root / "labels").mkdir()
    (root / "categories.txt").write_text("brick\nother\n")
    lists = {"train1": "01", "validate1": "2", "test1": "3", "train2": "23", "test2": "0"}
    for name, numbers in lists.items():
        kinds = ("brick", "other", "tile", "not downloaded")
        lines = [f"images/{kind}/00{n}.png\r\n" for kind in kinds for n in numbers]
        (root / f"labels/{name}.txt").write_text("".join(lines), encoding="utf-8-sig")

    def sides(test=None, **given):
        found = choose_sides(collect([root.parent], test), options(test=test, **given))
        return ["".join(item.scene.name[-1] for item in side) for side in (found.train, found.test)]

    assert sides() == sides(root.parent) == [3 * "012", "333"]
    assert sides(fold=2) == [3 * "23", "000"]
    assert [len(side) for side in sides(test_share=0.5)] == [6, 6]
    assert sides(test_share=0) == [3 * "0123", ""]
    elsewhere = folder("elsewhere", "brick", "other")
    assert sides(elsewhere) == ["01230123", "01230123"]
    assert sides(elsewhere, fold=2) == ["2323", "01230123"]
    with pytest.raises(InputError, match=r"train3\.txt is missing"):
        sides(fold=3)


def test_masks_and_dropped_classes_are_not_decoded(folder):
    train, unshared = folder("a/images", "wood", "stone", "fur").parent, folder("b", "sky")
    (train / "masks/wood").mkdir(parents=True)
    for damaged in ("masks/wood/000.png", "images/fur/000.png"):
        (train / damaged).write_bytes(b"damaged")
    assert len(collect([train, unshared], folder("c", "wood", "stone")).train) == 8


@pytest.mark.slow
def test_synthetic_names_rendered_scenes_unless_a_folder_has_that_name(folder, monkeypatch):
    test = folder("photos", "wood", "stone")
    small = functools.partial(open_scenes, synthesis=SynthesisConfig(scenes=1, size=64))
    monkeypatch.setattr(datasets, "open_scenes", small)
    monkeypatch.chdir(test.parent)
    rendered = collect([Path("synthetic")], test).train
    assert [(item.scene.material, item.label) for item in rendered] == [("Stone", 0), ("Wood", 1)]
    assert rendered[0].views().shape == (1, 64, 64, 3)
    folder("synthetic", "wood", "stone")
    assert len(collect([Path("synthetic")], test).train) == 8


def test_the_real_datasets_share_their_classes(real_data):
    found = collect([real_data / "fmd"], real_data / "trashnet")
    assert found.classes == ("glass", "metal", "paper", "plastic")
    assert len(found.train) == 400
