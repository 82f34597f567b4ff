import collections
import dataclasses
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fcm_jax.errors import InputError
from fcm_jax.probe.datasets import Collection
from fcm_jax.probe.splits import choose_sides
from tests.probe.items import item, options


def items(counts, dataset="a", group=lambda name: None):
    names = [(f"{label}/{n:03}", label) for label, count in enumerate(counts) for n in range(count)]
    return [item(name, label, dataset, group(name)) for name, label in names]


def split(train, test=(), **given):
    classes = tuple(map(str, range(1 + max(item.label for item in train))))
    collection = Collection(classes, train, list(test), [], {})
    return choose_sides(collection, options(test=Path("b") if test else None, **given))


def sizes(side):
    return dict(collections.Counter(item.label for item in side))


def test_each_class_is_halved_and_keeps_a_training_picture():
    found = split(items([1, 2, 4, 100]))
    assert sizes(found.train) == {0: 1, 1: 1, 2: 2, 3: 50}
    assert sizes(found.test) == {1: 1, 2: 2, 3: 50}
    assert sizes(split(items([1, 2, 100]), test_share=0.99).train) == {0: 1, 1: 1, 2: 1}
    assert not split(items([5, 5]), test_share=0).test


def test_only_a_datasets_own_validation_folder_stands_in_for_a_test_set():
    pictures = items([8, 8])
    assert not split(pictures, test_share=0.01).test
    for number, picture in enumerate(pictures):
        side = "train" if number % 8 else "validation"
        picture.scene = dataclasses.replace(picture.scene, side=side)
    assert split(pictures).test == pictures[::8]
    assert split(pictures, test_share=0).train == pictures


def test_the_seed_decides_the_split_and_the_order_of_files_does_not():
    pictures = items([20, 20])
    assert set(split(pictures).test) == set(split(pictures[::-1]).test)
    assert set(split(pictures).test) != set(split(pictures, seed=1).test)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(0, 14), min_size=18, max_size=18), st.integers(0, 9))
def test_copies_stay_on_one_side_and_no_picture_is_lost(groups, seed):
    drawn = iter(groups)
    pictures = items([4, 6, 2], "a", lambda _: next(drawn))
    pictures += items([3, 3], "b", lambda _: next(drawn))
    found = split(pictures, seed=seed)
    assert not {item.group for item in found.train} & {item.group for item in found.test}
    assert all(item.dataset != copy.dataset for item, copy in found.left_out)
    left_out = [item for item, _ in found.left_out]
    assert collections.Counter(found.train + found.test + left_out) == collections.Counter(pictures)
    assert sizes(found.train).keys() == {0, 1, 2}


def test_a_test_folder_is_used_whole_but_for_copies_of_training_pictures():
    found = split(items([2, 2], group=str), items([5, 3], "b", group=str))
    assert [item.scene.name for item in found.test] == ["0/002", "0/003", "0/004", "1/002"]
    assert len(found.left_out) == 4
    with pytest.raises(InputError, match="all its test pictures are among the training"):
        split(items([2, 2]), items([2, 2]))


def test_shots_come_from_each_folder_and_leave_the_test_alone():
    pictures = items([20, 20]) + items([4, 4], "b")
    few, more = split(pictures, shots=1), split(pictures, shots=5)
    assert (sizes(few.train), sizes(more.train)) == ({0: 2, 1: 2}, {0: 7, 1: 7})
    assert set(few.train) < set(more.train)
    assert few.test == more.test


def test_the_papers_protocol_goes_by_name_order():
    pictures = items([30, 30])
    found = split(pictures, protocol="paper")
    assert found.train == pictures[:15] + pictures[30:45]
    assert found.test == pictures[15:30] + pictures[45:]
    assert found.opposing == pictures[:3] + pictures[30:33]
    other = items([4, 4], "b")
    assert split(pictures, other, protocol="paper").test == other[2:4] + other[6:]
