"""Pictures of several materials: no class folders, label sets, scribbles and mixes."""

import collections
import logging

import numpy as np
import pytest
from PIL import ExifTags, Image

from fcm_jax.data.sources import open_scenes
from fcm_jax.data.splits import make_split
from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import IGNORE, DataOptions
from tests.data.samples import SIZE, bands, light_field, photograph, save

TABLE = "value,class,comment\n0,other,wall\n1,Wood,\n2,Fabric | leather,sofa\n3,Leather,\n9,ignore,"


def dataset(root, masks, table=TABLE, folder="", seed=0):
    for number, mask in enumerate(masks):
        save(root / "images" / folder / f"{number}.jpg", photograph(seed + number))
        save(root / "labels" / folder / f"{number}.png", mask)
    save(root / "classes.csv", table)
    return root


def names(data, index):
    labels = dict(enumerate(["other", *data.classes, *data.sets])) | {IGNORE: "unknown"}
    return [labels[label] for label in dict.fromkeys(data.labels_with_sets(index)[0].tolist())]


@pytest.mark.parametrize("folder", ["", "all"])
def test_masks_need_no_class_folder_and_may_hold_sets(tmp_path, folder):
    data = open_scenes(dataset(tmp_path, [bands(0, 1, 2), bands(3, 9, 255)], folder=folder))
    assert (data.classes, data.sets) == (("Fabric", "leather", "Wood"), ("Fabric|leather",))
    assert names(data, 0) == ["other", "Wood", "Fabric|leather"]
    assert names(data, 1) == ["leather", "unknown"]
    assert data.members[-1].tolist() == [False, True, True, False]
    np.testing.assert_array_equal(data.labels(0), bands(0, 3, IGNORE))


def test_the_table_wins_over_the_folders(tmp_path):
    dataset(tmp_path, [bands(2)], folder="Wood")
    data = open_scenes(dataset(tmp_path, [bands(1)], "1,Wood\n2,Metal", "Metal", seed=5))
    assert {data.scenes[i].name: names(data, i) for i in (0, 1)} == {
        "Metal/0": ["Wood"],
        "Wood/0": ["Metal"],
    }


def test_light_fields_need_no_class_folder_and_an_unlabelled_one_is_named(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    for name in ("a", "bare"):
        save(tmp_path / f"images/{name}.npy", light_field(len(name)))
    for row, column in np.ndindex(3, 3):
        save(tmp_path / f"images/b/view_{row}_{column}.png", light_field(2)[row, column])
    for name in "ab":
        save(tmp_path / f"labels/{name}.png", bands(1, 3))
    with pytest.raises(InputError, match=r"Put a classes\.csv"):
        open_scenes(tmp_path)
    save(tmp_path / "classes.csv", TABLE)
    assert [(s.name, s.grid) for s in open_scenes(tmp_path).scenes] == [
        ("a", (3, 3)),
        ("b", (3, 3)),
    ]
    assert "no mask: images/bare.npy" in caplog.text


@pytest.mark.parametrize(
    ("table", "unpainted", "expected"),
    [("", None, "unknown"), ("", "other", "other"), ("#000000,other", "unknown", "other")],
)
def test_what_a_scribble_leaves_unpainted_is_unknown(tmp_path, table, unpainted, expected):
    layer = np.zeros((*SIZE, 4), np.uint8)
    layer[:, 5:7], layer[:, 20:22] = (255, 0, 0, 255), (0, 255, 0, 255)
    dataset(tmp_path, [layer], f"#ff0000,Brick\n#00ff00,Moss\n{table}")
    data = open_scenes(tmp_path, read=DataOptions(unpainted=unpainted))
    assert names(data, 0) == [expected, "Brick", "Moss"]


def test_strokes_one_pixel_wide_are_kept(tmp_path):
    mask = bands(255, 0)
    mask[:, 3], mask[:, 6], mask[:, 9], mask[:, 12] = 1, 2, 3, 4
    data = open_scenes(dataset(tmp_path, [mask], "0,other\n1,a\n2,b\n3,c\n4,d"))
    np.testing.assert_array_equal(data.labels(0), mask)


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_is_on_every_side_of_the_split(tmp_path, seed):
    data = open_scenes(dataset(tmp_path, [bands(1, 3)] * 4 + [bands(1, 0)] * 16))
    split = make_split(data.scenes, seed)
    rare = [sum(int(name) < 4 for name in side) for side in vars(split).values()]
    assert rare == [2, 1, 1]


def test_sources_mix_by_class_name(tmp_path):
    first = dataset(tmp_path / "rooms", [bands(1, 2)] * 4)
    second = dataset(
        tmp_path / "sheds", [bands(5, 6, 7)] * 4, "5,WOOD\n6,cork\n7,LEATHER|fabric", seed=9
    )
    for number in range(4):
        save(tmp_path / f"swatches/wood/{number}.npy", light_field(20 + number))
    data = open_scenes([first, second, tmp_path / "swatches"])
    assert (data.classes, data.sets) == (("cork", "Fabric", "leather", "Wood"), ("Fabric|leather",))
    assert {data.scenes[i].name: names(data, i) for i in (0, 4, 8)} == {
        "rooms/0": ["Wood", "Fabric|leather"],
        "sheds/0": ["Wood", "cork", "Fabric|leather"],
        "swatches/wood/0": ["Wood"],
    }
    assert data.views(8).shape == (1, *SIZE, 3)
    tested = collections.Counter(name.split("/")[0] for name in make_split(data.scenes, 0).test)
    assert tested == {"rooms": 1, "sheds": 1, "swatches": 1}


def turned_photograph(root, orientation, mask):
    """The file holds the picture as the sensor saw it, and a tag that turns it upright."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    save(root / "images/a.jpg", photograph(0), exif=exif)
    save(root / "labels/a.png", mask)
    save(root / "classes.csv", TABLE)
    return root


def test_a_half_turn_by_exif_is_ambiguous_until_a_flag_settles_it(tmp_path):
    turned_photograph(tmp_path, 3, mask := bands(1, 0))
    with pytest.raises(InputError, match=r"a\.jpg: its EXIF tag.*--mask-orientation"):
        open_scenes(tmp_path)
    for orientation, expected in (("upright", mask), ("stored", mask[::-1, ::-1])):
        data = open_scenes(tmp_path, read=DataOptions(mask_orientation=orientation))
        np.testing.assert_array_equal(data.labels(0) > 0, expected > 0)


@pytest.mark.parametrize(("orientation", "turns"), [(6, -1), (8, 1)])
@pytest.mark.parametrize("drawn_upright", [False, True])
def test_a_masks_size_shows_how_it_lies_on_a_quarter_turn(
    tmp_path, orientation, turns, drawn_upright
):
    upright = np.rot90(stored := bands(1, 0), turns)
    turned_photograph(tmp_path, orientation, upright if drawn_upright else stored)
    np.testing.assert_array_equal(open_scenes(tmp_path).labels(0) > 0, upright > 0)


def test_transparent_pixels_do_not_take_the_folders_class(tmp_path):
    save(tmp_path / "Wood/a.png", np.dstack([photograph(0), alpha := bands(255, 0)]))
    np.testing.assert_array_equal(open_scenes(tmp_path).labels(0), np.where(alpha, 1, IGNORE))
