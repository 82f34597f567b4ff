"""Cross-validation with and without the views, on models whose answers are known."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.stats

from fcm_jax.data.sources import open_scenes
from fcm_jax.errors import InputError
from fcm_jax.evaluation.folds import compare_views, deal_folds
from fcm_jax.inference.prediction import Cells
from tests import toys
from tests.data.samples import save
from tests.toys import fcm, read_json

STRANGER = SimpleNamespace(has_seen=lambda scene, source: False)


def scribbled(folder, strokes, seeds=None, views=3):
    """Each scene has so many pixels of Cork, Felt and Moss."""
    for number, lengths in enumerate(strokes):
        seed = seeds[number] if seeds else number
        save(folder / f"images/{number}.npy", toys.plain_scene("Wood", seed, views=views))
        mask = np.zeros((40, 48), np.uint8)
        for value, length in enumerate(lengths, 1):
            mask[8 * value, :length] = value
        save(folder / f"labels/{number}.png", mask)
    save(folder / "classes.csv", "1,Cork\n2,Felt\n3,Moss\n")
    return open_scenes(folder, views=views)


def test_the_gain_and_its_interval_are_those_of_a_paired_t_test(tmp_path):
    strokes = [(10, 30, 0), (10, 25, 40), (12, 28, 0), (5, 15, 0)]
    scenes, splits = scribbled(tmp_path / "data", strokes), []

    def train(workdir, split, views):
        """One view always answers Cork, and the views always Felt."""

        def cells(given):
            assert np.array_equal(given[0], given[4]) == (views == 1)
            return Cells(np.eye(4, dtype="f4")[None, None, 1 + (views > 1)], None, (40, 48))

        splits.append(read_json(split))
        return SimpleNamespace(classes=scenes.classes, cells=cells)

    record = read_json(compare_views(tmp_path, scenes, deal_folds(scenes, STRANGER, 2), train))
    felt = np.array([b / (a + b) for a, b, _ in strokes])
    assert record["classes_left_out"] == ["Moss"]
    assert [record["per_scene"][name]["views"] for name in "0123"] == pytest.approx(felt)
    assert record["gain"] == pytest.approx(np.mean(2 * felt - 1))
    expected = scipy.stats.ttest_rel(felt, 1 - felt).confidence_interval()
    assert record["interval"] == pytest.approx(expected)
    assert splits[::2] == splits[1::2]
    assert sorted(splits[0]["test"] + splits[2]["test"]) == list("0123")
    assert all(sorted(split["train"] + split["test"]) == list("0123") for split in splits)


def test_copies_share_a_fold_and_seen_scenes_have_none(tmp_path):
    scenes = scribbled(tmp_path, [(9, 9, 9)] * 5, seeds=[0, 1, 0, 2, 3])
    start = SimpleNamespace(has_seen=lambda scene, source: scene.name == "4")
    assert sorted(deal_folds(scenes, start, 3)) == [[[0, 2]], [[1]], [[3]]]
    with pytest.raises(InputError, match=r"only 3 of the scenes .* Use --folds 3"):
        deal_folds(scenes, start, 4)


@pytest.mark.parametrize(
    ("strokes", "views", "options", "named"),
    [
        ([(9, 9, 9)] * 2, 3, [], "Label three or more"),
        ([(9, 9, 0), (9, 0, 9), (9, 0, 0)], 3, [], "share their classes"),
        ([(9, 9, 9)] * 3, 1, [], "needs 3x3 views"),
        ([(9, 9, 9)] * 3, 3, ["--folds", 1], "--folds is 1"),
        ([(9, 9, 9)] * 3, 3, ["--only", "fcm"], "--only is not for --task segment"),
    ],
)
def test_it_refuses_before_it_trains(tmp_path, capsys, strokes, views, options, named):
    scribbled(tmp_path / "data", strokes, views=views)
    command = ["ablate", "--workdir", tmp_path / "out", "--data", tmp_path / "data"]
    assert fcm(*command, "--task", "segment", *options) in (1, 2)
    assert named in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
