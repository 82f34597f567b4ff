"""Strokes on disk: training must read what was painted, and what was there before."""

import json

import numpy as np
import pytest
from PIL import Image

from fcm_jax.data.sources import open_scenes
from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import IGNORE, DataOptions
from fcm_jax.paint.folder import PaintedFolder
from tests.data.samples import SIZE, bands, light_field, photograph, save

STROKE = np.s_[3:8, 2:20]


def opened(root):
    return PaintedFolder(root, DataOptions())


def files(root):
    return {p.relative_to(root).as_posix(): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def as_training_reads(root):
    """Each labelled scene's class names, pixel by pixel."""
    data = open_scenes(root, views=1)
    names = np.full(256, "", object)
    names[: len(data.members)] = ["other", *data.classes, *data.sets]
    scenes = enumerate(data.scenes)
    return {s.name: names[data.labels_with_sets(i)] for i, s in scenes if s.has_mask}


def paint(folder, scene, name):
    maps = {i: folder.labels(i, folder.read(i)) for i in range(len(folder.entries))}
    if folder.must_convert:
        folder.convert({i: maps[i] for i in maps if folder.entries[i].mask})
    name, index = folder.name_class(name), [e.name for e in folder.entries].index(scene)
    labels = maps[index].copy()
    labels[STROKE] = next(value for value in folder.table if folder.table[value] == name)
    folder.write_labels(index, labels)


def polygon(label, right):
    return {"label": label, "shape_type": "polygon", "points": corners(right)}


def corners(right):
    return [[0, 0], [right, 0], [right, 30], [0, 30]]


def grey_ids(root):
    save(root / "classes.csv", "value;class;remark\n1;Wood;oak\n2;Tin|Zinc;\n9;Felt;unused\n")
    save(root / "labels/a.png", bands(1, 0))
    save(root / "labels/b.png", bands(2, 1, 0))


def scribbles_on_black(root):
    save(root / "classes.csv", "1,Wood\n2,Tin\n")
    for value, name in enumerate("ab", 1):
        mask = np.zeros(SIZE, np.uint8)
        mask[20:24] = value
        save(root / f"masks/{name}.png", mask)


def palette_masks(root):
    save(root / "classes.csv", "#ff0000,Wood\n#00ff00,Tin\n")
    (root / "labels").mkdir()
    for name, colours in (("a", [255, 0, 0, 0, 255, 0]), ("b", [0, 255, 0, 255, 0, 0])):
        image = Image.fromarray(bands(0, 1))
        image.putpalette(colours)
        image.save(root / f"labels/{name}.png")


def colour_masks(root):
    save(root / "classes.csv", "#ff0000,Wood\n#00ff00,Tin\n")
    colours = np.array([(255, 0, 0), (0, 255, 0), (0, 0, 0)], np.uint8)
    save(root / "labels/a.png", colours[bands(0, 1, 2)])
    save(root / "labels/b.bmp", colours[bands(1, 0)])


def labelme(root):
    size = {"imageHeight": SIZE[0], "imageWidth": SIZE[1]}
    for name, label in (("a", "Wood"), ("b", "Tin")):
        shapes = {"shapes": [polygon(label, 25)], "imagePath": f"{name}.png"}
        save(root / f"labels/{name}.json", json.dumps(shapes | size))


def coco(root):
    size = {"height": SIZE[0], "width": SIZE[1]}
    outline = [np.ravel(corners(25)).tolist()]
    stored = {
        "images": [{"id": k, "file_name": f"{name}.png"} | size for k, name in enumerate("ab")],
        "categories": [{"id": 0, "name": "Wood"}, {"id": 1, "name": "Tin"}],
        "annotations": [{"image_id": k, "category_id": k, "segmentation": outline} for k in (0, 1)],
    }
    save(root / "instances.json", json.dumps(stored))


@pytest.mark.parametrize("scene", ["a", "c"])
@pytest.mark.parametrize(
    ("label", "must_convert"),
    [
        (grey_ids, False),
        (scribbles_on_black, False),
        (palette_masks, True),
        (colour_masks, True),
        (labelme, True),
        (coco, True),
    ],
)
def test_a_stroke_changes_only_its_pixels_and_no_file_is_lost(tmp_path, label, must_convert, scene):
    for seed, name in enumerate("abc"):
        save(tmp_path / f"images/{name}.png", photograph(seed))
    label(tmp_path)
    expected, before = as_training_reads(tmp_path), files(tmp_path)
    folder = opened(tmp_path)
    assert folder.must_convert == must_convert
    if must_convert:
        with pytest.raises(InputError, match="converted first"):
            folder.name_class("Moss")
    assert files(tmp_path) == before

    paint(folder, scene, "Moss")
    expected.setdefault(scene, np.full(SIZE, "", object))[STROKE] = "Moss"
    np.testing.assert_equal(as_training_reads(tmp_path), expected)
    after = files(tmp_path)
    kept = {name.split("/", 2)[2]: after[name] for name in after if name.startswith(".originals")}
    assert before.items() <= (after | kept).items()
    assert must_convert or not any(name.endswith("b.png") for name in kept)
    assert not opened(tmp_path).must_convert


@pytest.mark.parametrize(
    "paths",
    [
        ["a.jpg", "a.png"],
        ["images/a.png", "images/day 2/a.png"],
        ["a.png", "more/b.png", "views/"],
        ["Wood/a.png", "Tin/a.png"],
        ["x/views/", "y/views/"],
    ],
)
def test_training_finds_the_strokes_wherever_the_pictures_lie(tmp_path, paths):
    for seed, path in enumerate(paths):
        if path.endswith("/"):
            for u, v in np.ndindex(3, 3):
                save(tmp_path / path / f"view_{u}_{v}.png", light_field(seed)[u, v])
        else:
            save(tmp_path / path, photograph(seed))
    names = [entry.name for entry in opened(tmp_path).entries]
    assert len(names) == len(paths)
    for name, label in zip(names, ["other", "Moss", "Felt"], strict=False):
        paint(opened(tmp_path), name, label)
    found = as_training_reads(tmp_path)
    assert [found[name][5, 5] for name in names] == ["other", "Moss", "Felt"][: len(names)]
    assert all(labels[20, 20] == "" for labels in found.values())


@pytest.mark.parametrize("size", [SIZE, (40, 40)])
@pytest.mark.parametrize("orientation", [2, 3, 6])
def test_strokes_on_a_photograph_that_exif_turns_stay_where_they_were(tmp_path, orientation, size):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(photograph(0, size)).save(tmp_path / "a.jpg", exif=exif)
    paint(opened(tmp_path), "a", "Moss")
    [found] = as_training_reads(tmp_path).values()
    assert (found[STROKE] == "Moss").all()
    assert (found == "Moss").sum() == found[STROKE].size


def test_a_damaged_mask_stops_only_its_own_picture(tmp_path):
    for seed, name in enumerate("ab"):
        save(tmp_path / f"{name}.png", photograph(seed))
    grey_ids(tmp_path)
    (tmp_path / "labels/a.png").write_bytes(files(tmp_path)["labels/a.png"][:60])
    folder = opened(tmp_path)
    with pytest.raises(InputError, match="this mask is damaged"):
        folder.labels(0, folder.read(0))
    assert folder.table[folder.labels(1, folder.read(1))[0, 0]] == "Tin|Zinc"


def test_classes_outlive_the_program_before_any_stroke(tmp_path):
    save(tmp_path / "a.png", photograph(0))
    names = ['<b>"Tin", wet; old</b>', "Möss", "2", "__proto__"]
    for name in [*names, "MÖSS"]:
        opened(tmp_path).name_class(name)
    assert sorted(opened(tmp_path).table.values()) == sorted([*names, "other", "(ignore)"])


@pytest.mark.parametrize("name", ["=1+1", "#ff0000", "a|", " ", "a\nb"])
def test_a_name_that_would_not_be_read_back_is_refused(tmp_path, name):
    save(tmp_path / "a.png", photograph(0))
    folder = opened(tmp_path)
    with pytest.raises(InputError):
        folder.name_class(name)
    assert list(files(tmp_path)) == ["a.png"]
    assert name not in folder.table.values()


def test_a_class_is_renamed_without_touching_a_mask(tmp_path):
    save(tmp_path / "a.png", photograph(0))
    paint(folder := opened(tmp_path), "a", "Moss")
    mask = files(tmp_path)["labels/a.png"]
    folder.name_class("moss", "Moss")
    assert as_training_reads(tmp_path)["a"][5, 5] == "moss"
    assert files(tmp_path)["labels/a.png"] == mask


def test_a_mask_that_another_program_has_changed_is_kept(tmp_path):
    save(tmp_path / "a.png", photograph(0))
    paint(folder := opened(tmp_path), "a", "Moss")
    theirs = save(tmp_path / "labels/a.png", bands(1, 0)).read_bytes()
    folder.write_labels(0, np.full(SIZE, IGNORE, np.uint8))
    assert not (tmp_path / "labels/a.png").exists()
    assert theirs in files(tmp_path / ".originals").values()


@pytest.mark.parametrize("link", ["labels", "classes.csv", ".originals"])
def test_nothing_is_written_through_a_link_that_leads_out(tmp_path, link):
    save(tmp_path / "data/a.png", photograph(0))
    save(tmp_path / "outside/classes.csv", "1,Wood\n")
    target = tmp_path / "outside" / ("classes.csv" if link == "classes.csv" else "")
    (tmp_path / "data" / link).symlink_to(target)
    with pytest.raises(InputError, match="a link leads out"):
        for name in ("Moss", "Felt"):
            paint(opened(tmp_path / "data"), "a", name)
    assert files(tmp_path / "outside") == {"classes.csv": b"1,Wood\n"}
