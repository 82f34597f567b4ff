import logging

import pytest

from fcm_jax.errors import InputError
from fcm_jax.probe.datasets import collect
from fcm_jax.probe.splits import Protocol, make_split


@pytest.fixture
def folder(tmp_path, write_dataset):
    def write(name, *classes):
        return write_dataset(tmp_path / name, dict.fromkeys(classes, "clouds"), range(4))

    return write


def test_shared_classes_are_matched_by_any_case_and_by_alias(folder, caplog):
    first, second = folder("a", "Wood", "Fur"), folder("b", "stone", "WOOD")
    test = folder("c", "wood", "Rock", "sky")
    with caplog.at_level(logging.INFO):
        found = collect([first, second, first], test, ["rock = Stone"])
    assert found.classes == ("stone", "Wood")
    assert [item.label for item in found.train] == [1] * 4 + [0] * 4 + [1] * 4
    assert {item.name[:4]: item.label for item in found.test} == {"Rock": 0, "wood": 1}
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
    root = folder("download/minc-2500/images", "brick", "other").parent
    (root / "labels").mkdir()
    (root / "categories.txt").write_text("brick\nother\n")
    lists = {"train1": "01", "validate1": "2", "test1": "3", "train2": "23", "test2": "0"}
    for name, numbers in lists.items():
        lines = [f"images/{kind}/00{n}.png\r\n" for kind in ("brick", "other") for n in numbers]
        (root / f"labels/{name}.txt").write_text("".join(lines), encoding="utf-8-sig")

    def sides(test=None, **protocol):
        found = make_split(
            collect([root.parent], test), Protocol(**protocol), lambda i: str(i.path)
        )
        return ["".join(item.name[-1] for item in side) for side in (found.train, found.test)]

    assert sides() == sides(root.parent) == ["012012", "33"]
    assert sides(fold=2) == ["2323", "00"]
    assert [len(side) for side in sides(test_share=0.5)] == [4, 4]
    assert sides(test_share=0) == ["01230123", ""]
    elsewhere = folder("elsewhere", "brick", "other")
    assert sides(elsewhere) == ["01230123", "01230123"]
    assert sides(elsewhere, fold=2) == ["2323", "01230123"]
    with pytest.raises(InputError, match=r"lacks train3\.txt"):
        sides(fold=3)


def test_the_real_datasets_share_their_classes(real_data):
    found = collect([real_data / "fmd"], real_data / "trashnet")
    assert found.classes == ("glass", "metal", "paper", "plastic")
    assert len(found.train) == 400
    assert len(collect([real_data / "fmd"], real_data / "central_views").classes) == 10
