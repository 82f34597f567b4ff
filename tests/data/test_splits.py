import collections
import dataclasses
import json
import logging

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fcm_jax.data.scenes import Scene
from fcm_jax.data.splits import Split, make_split, read_split, read_stored_split, write_split
from fcm_jax.errors import InputError
from tests.data.samples import save


def scene(name, digest=None):
    return Scene(name, name.split("/")[0], digest or name, (8, 8), (1, 1), False, None)


def scenes_of(**counts):
    return [scene(f"{name}/{n:03}") for name, count in counts.items() for n in range(count)]


def per_class(names):
    return collections.Counter(name.split("/")[0] for name in names)


def test_every_class_is_split_in_the_stated_shares():
    split = make_split(scenes_of(Wood=100, Fur=10), seed=0)
    assert per_class(split.test) == {"Wood": 30, "Fur": 3}
    assert per_class(split.validation) == {"Wood": 11, "Fur": 1}
    assert per_class(split.train) == {"Wood": 59, "Fur": 6}


def test_the_split_follows_the_seed_and_not_the_order():
    scenes = scenes_of(Wood=30, Fur=30)
    assert set(make_split(scenes, 1).test) == set(make_split(scenes[::-1], 1).test)
    assert make_split(scenes, 1).test != make_split(scenes, 2).test


def test_a_class_of_one_picture_trains_and_is_named(caplog):
    caplog.set_level(logging.INFO)
    split = make_split([*scenes_of(Wood=10), scene("Fur/a", "x"), scene("Fur/copy", "x")], 0)
    assert {"Fur/a", "Fur/copy"} <= set(split.train)
    assert "to be tested: Fur." in caplog.text


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("ABCD"), st.integers(0, 25))), st.integers(0, 99))
def test_copies_stay_together_and_every_class_trains(pairs, seed):
    scenes = [scene(f"{name}/{n}", f"#{digest}") for n, (name, digest) in enumerate(pairs)]
    split = make_split(scenes, seed)
    sides = dataclasses.astuple(split)
    assert sorted(sum(sides, ())) == sorted(s.name for s in scenes)
    digests = [{s.digest for s in scenes if s.name in side} for side in sides]
    assert sum(map(len, digests)) == len({s.digest for s in scenes})
    assert set(per_class(split.train)) == {s.material for s in scenes}


@pytest.mark.parametrize("count", [3, 20])
def test_a_stored_split_reads_back_both_ways(tmp_path, count):
    scenes, path = scenes_of(Wood=count, Fur=count), tmp_path / "split.json"
    split = make_split(scenes, 0)
    write_split(path, split, scenes)
    assert read_stored_split(path) == (split, {s.name: [s.digest] for s in scenes})
    assert read_split(path, scenes) == split


@pytest.mark.parametrize(
    "text",
    [
        "scene,split\nWood/000,train\nWood/001,validation\nWood/002,test\n",
        "image/Wood/000.png,Train\nwood\\001.JPG, val\n/data/image/Wood/002.png,TEST",
        "\ufeffMy split;;\r\n;;\r\nSplit;note;Scene\r\ntrain;a;Wood/000\r\nvalid;;Wood/001\r\n"
        "test;;Wood/002\r\n",
        "file\tset\nWood/000\ttrain\nWood/001\tdev\nWood/002\ttest",
        json.dumps({"train": ["Wood/000.png"], "val": ["Wood/001"], "test": ["Wood/002"]}),
    ],
)
def test_a_users_split_reads_however_it_was_saved(tmp_path, text):
    split = read_split(save(tmp_path / "split", text), scenes_of(Wood=4))
    assert split == Split(("Wood/000",), ("Wood/001",), ("Wood/002",))


def test_missing_validation_is_taken_from_train(tmp_path):
    scenes = scenes_of(Wood=22)
    rows = [f"{s.name},{'train' if n < 20 else 'test'}" for n, s in enumerate(scenes)]
    split = read_split(save(tmp_path / "split.csv", "\n".join(rows)), scenes)
    assert (len(split.train), len(split.validation)) == (17, 3)
    assert split.test == ("Wood/020", "Wood/021")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Wood/000,train\nWood/9,test", "no scene named 'Wood/9'"),
        ("Wood/000,train\nWood/000.png,test", "in both train and test"),
        ("Wood/000,train\nFur/copy,test", "the same picture"),
        ("Wood/000,train\nWood/001,tset", "line 2: 'tset'"),
        ("Wood/001,tset\nWood/000,train", "line 1: 'tset'"),
        ("Wood/001\nWood/000,train", "line 1"),
        ("Wood/000,train\nWood/001", "line 2"),
        ("Wood/000,test", "no scene to train"),
        ("", "no scene to train"),
        ('{"train": "Wood/000"}', "list of scene names"),
        ('{"train": ["Wood/000"], "tset": []}', "'tset'"),
        ('{"train": [', "not valid JSON"),
    ],
)
def test_a_faulty_split_is_refused(tmp_path, text, cause):
    scenes = [*scenes_of(Wood=2), scene("Fur/copy", "Wood/000")]
    with pytest.raises(InputError, match=f"split.csv.*{cause}"):
        read_split(save(tmp_path / "split.csv", text), scenes)


@pytest.mark.parametrize(
    "line", ["{}.png\n", "{}\r\n", "LF_dataset/image/{}.png 3\n", '"{}.png"\n\n', " {}.PNG \n"]
)
def test_lists_name_their_side_in_their_file_names(tmp_path, line):
    scenes = scenes_of(Water=10)
    names = [scene.name for scene in scenes]
    lists = {"train1": names[:7], "test1": names[7:], "train2": names[3:], "test2": names[:3]}
    for stem, listed in lists.items():
        (tmp_path / f"{stem}.txt").write_text("".join(map(line.format, listed)), "utf-8-sig")
    split = read_split([tmp_path / "test1.txt", tmp_path / "train1.txt"], scenes)
    assert (sorted(split.train + split.validation), list(split.test)) == (names[:7], names[7:])
    assert len(split.validation) == 1
    assert read_split(tmp_path / "train1.txt", scenes) == split
    with pytest.raises(InputError, match="in both train and test"):
        read_split([tmp_path / "train2.txt", tmp_path / "test1.txt"], scenes)


def test_a_table_named_like_a_list_is_still_a_table(tmp_path):
    (path := tmp_path / "train_test.csv").write_text("Wood/000,train\nWood/001,test\n")
    assert read_split(path, scenes_of(Wood=2)) == Split(("Wood/000",), (), ("Wood/001",))
    with pytest.raises(InputError, match="must say one of train, val and test"):
        read_split([path, path], scenes_of(Wood=2))
