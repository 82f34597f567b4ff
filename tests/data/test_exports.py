"""Public datasets' layouts and tools' exports: what is a mask, a class, and a side of the split."""

import json
import logging

import cv2
import numpy as np
import pytest

from fcm_jax.data.folders.entries import find_pictures
from fcm_jax.data.folders.listing import find_scenes, list_folder
from fcm_jax.data.labels.pairing import look
from fcm_jax.data.sources import open_scenes
from fcm_jax.data.splits import make_split
from fcm_jax.data.summary import summarise
from fcm_jax.errors import InputError
from fcm_jax.files import images
from fcm_jax.lightfield.types import IGNORE, DataOptions, ReadOptions
from tests.data.samples import SIZE, bands, light_field, paletted, photograph, save

TABLE = "1,Stone\n2,Wood"
LEFT, RIGHT = [0, 0, 28, 0, 28, 40, 0, 40], [28, 0, 56, 0, 56, 40, 28, 40]


def mask_of(number):
    """Each is different, so that a wrong pairing shows."""
    mask = bands(1, 2)
    mask[: 4 + 4 * number, :12] = 2
    return mask


def coco(items_of):
    pictures = [
        {"id": n, "file_name": name, "height": SIZE[0] if items else None, "width": SIZE[1]}
        for n, (name, items) in enumerate(items_of.items())
    ]
    items = [item | {"image_id": n} for n, own in enumerate(items_of.values()) for item in own]
    categories = [{"id": 1, "name": "Stone"}, {"id": 2, "name": "Wood"}]
    return json.dumps({"images": pictures, "annotations": items, "categories": categories})


def polygon(label, points):
    return {"category_id": label, "segmentation": [points], "area": 28 * 40}


def notes(folder):
    return summarise(folder, DataOptions())


@pytest.mark.parametrize("folders", [("", ""), ("images/batch1/", "images/batch2/")])
def test_pictures_that_nobody_has_labelled_yet_are_skipped_and_named(tmp_path, folders):
    names = [f"{folders[0]}a.jpg", f"{folders[1]}todo.jpg", f"{folders[1]}empty.jpg"]
    for seed, name in enumerate(names):
        save(tmp_path / name, photograph(seed))
    save(tmp_path / "result.json", coco({"a.jpg": [polygon(2, LEFT)], "todo.jpg": []}))
    save(tmp_path / "empty.json", json.dumps({"imagePath": "empty.jpg", "shapes": []}))
    data = open_scenes(tmp_path)
    assert (data.classes, len(data.scenes)) == (("Wood",), 1)
    assert "todo" in notes(tmp_path) and "empty" in notes(tmp_path)


def test_a_box_among_polygons_is_unknown(tmp_path):
    save(tmp_path / "a.jpg", photograph(0))
    save(tmp_path / "b.jpg", photograph(1))
    box = {"category_id": 1, "segmentation": [], "bbox": [20, 10, 16, 10], "area": 160}
    save(tmp_path / "c.json", coco({"a.jpg": [box, polygon(2, LEFT)], "b.jpg": [polygon(2, LEFT)]}))
    data, expected = open_scenes(tmp_path), np.full(SIZE, IGNORE)
    expected[:, :28], expected[10:20, 20:] = 1, IGNORE
    np.testing.assert_array_equal(data.labels(0), expected)
    assert data.labels(1)[0, -1] == 0
    assert "Stone in a.jpg" in notes(tmp_path)


@pytest.mark.parametrize(
    ("picture", "mask"),
    [
        ("val_img/{}.jpg", "val_label/{}.png"),
        ("fotos/{}.png", "klassen/{}.png"),
        ("seq/camera_node/f{}-15_0.jpg", "seq/camera_node_label_id/f{}-15_0.png"),
        ("leftImg8bit/val/ulm/ulm_{}_leftImg8bit.png", "gtFine/val/ulm/ulm_{}_gtFine_labelIds.png"),
        ("images/run/{}.jpg", "semantic/run/{}_train_id.png"),
        ("images/img_{}.jpg", "masks/mask_{}.png"),
        ("{}.jpg", "{}.png"),
        ("all/{}_sat.png", "all/{}_L.png"),
        ("scene{}/rgb.png", "scene{}/semantic.png"),
        ("rgb/{}.png", "ids/{}.npy"),
    ],
)
def test_masks_are_paired_by_stem_and_content_whatever_the_folders(tmp_path, picture, mask):
    for number in range(4):
        save(tmp_path / picture.format(number), photograph(number))
    orphans = [] if picture.startswith("scene") else [7]
    for number in (0, 2, 3, *orphans):  # One picture has no mask, and one mask no picture.
        save(tmp_path / mask.format(number), mask_of(number))
    with pytest.raises(InputError, match=r"classes\.csv"):
        open_scenes(tmp_path)
    save(tmp_path / "classes.csv", TABLE)
    data = open_scenes(tmp_path)
    assert data.classes == ("Stone", "Wood")
    labels = [data.labels(index) for index in range(len(data.scenes))]
    np.testing.assert_array_equal(labels, [mask_of(number) for number in (0, 2, 3)])


def test_of_cityscapes_three_masks_the_ids_are_read(tmp_path):
    colours = np.uint8([(0, 0, 0), (128, 64, 128), (244, 35, 232)])
    save(tmp_path / "classes.csv", TABLE)
    save(tmp_path / "leftImg8bit/val/ulm/ulm_1_leftImg8bit.png", photograph(0))
    kinds = {"labelIds": mask_of(0), "color": colours[mask_of(0)], "instanceIds": bands(2, 1)}
    for kind, mask in kinds.items():
        save(tmp_path / f"gtFine/val/ulm/ulm_1_gtFine_{kind}.png", mask)
    data = open_scenes(tmp_path)
    assert len(data.scenes) == 1
    np.testing.assert_array_equal(data.labels(0), mask_of(0))
    save(tmp_path / "gtFine/val/ulm/ulm_1_gtFine_labelTrainIds.png", bands(0, 1))
    with pytest.raises(InputError, match="several masks"):
        open_scenes(tmp_path)


def test_masks_that_are_named_like_no_picture_are_still_no_scenes(tmp_path):
    save(tmp_path / "classes.csv", TABLE)
    save(tmp_path / "fotos/a1.png", photograph(0))
    save(tmp_path / "klassen/b2.png", mask_of(0))
    with pytest.raises(InputError, match="klassen: no mask in it is named like a scene"):
        open_scenes(tmp_path)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_smooth_skies_and_things_on_white_are_no_masks(tmp_path, suffix):
    for number in range(3):
        ends = np.uint8([[(90, 140, 200 + number)], [(94, 143, 205)]])
        thing = np.full((120, 160, 3), 255, np.uint8)
        thing[40:80, 50:106] = photograph(9 + number)
        save(tmp_path / f"Sky/{number}{suffix}", cv2.resize(ends, (160, 120)))
        save(tmp_path / f"Metal/{number}{suffix}", thing)
        save(tmp_path / f"Wood/{number}{suffix}", photograph(number, (120, 160)))
    assert [entry.mask for entry in list_folder(tmp_path).entries] == [None] * 9


def test_real_masks_are_told_from_real_pictures(real_data):
    def looks(pattern):
        return {look(path) for path in sorted(real_data.glob(pattern))[:40]}

    assert looks("masked_views/label/*/*") == {"mask", "smooth"}
    assert looks("cluttered/coco_train/labels/*") == looks("points/test/labels/*") == {"mask"}
    assert looks("central_views/**/Sky/*") | looks("trashnet/paper/*") <= {"picture", "smooth"}


def write_part(root, kind, part, numbers):
    """The same file names come back in every part."""
    for name, number in enumerate(numbers):
        picture, mask = {
            "coco": (f"{part}/{name}.jpg", None),
            "yolo": (f"{part}/images/{name}.jpg", f"{part}/labels/{name}.txt"),
            "ultralytics": (f"images/{part}/{name}.jpg", f"labels/{part}/{name}.txt"),
            "png": (f"{part}/{name}.jpg", f"{part}/{name}_mask.png"),
            "folders": (f"{part}/images/{name}.jpg", f"{part}/masks/{name}.png"),
            "ade": (f"images/{part}/{name}.jpg", f"annotations/{part}/{name}.png"),
            "camvid": (f"{part}/{name}.png", f"{part}annot/{name}.png"),
            "prefixes": (f"{part}_img/{name}.png", f"{part}_label/{name}.png"),
            "classes": (f"{part}/{['Stone', 'Wood'][number % 2]}/{name}.png", None),
        }[kind]
        save(root / picture, photograph(number))
        if mask and mask.endswith(".txt"):
            save(root / mask, f"{number % 2} 0 0 1 0 1 1.0 0 1\n")
            save(root / "data.yaml", "train: ../train/images\nnc: 2\nnames: ['Stone', 'Wood']")
        elif mask:
            save(root / mask, bands(1 + number % 2))
            save(root / (f"{part}/_classes.csv" if kind == "png" else "classes.csv"), TABLE)
    if kind == "coco":
        halves = [[polygon(1 + n % 2, half) for half in (LEFT, RIGHT)] for n in numbers]
        items = {f"{name}.jpg": own for name, own in enumerate(halves)}
        save(root / part / "_annotations.coco.json", coco(items))


@pytest.mark.parametrize(
    "kind",
    ["coco", "yolo", "ultralytics", "png", "folders", "ade", "camvid", "prefixes", "classes"],
)
def test_an_export_is_read_with_its_split(tmp_path, kind):
    parts = {"train": [0, 1, 2], "valid": [3, 4], "test": [5, 7]}
    for part, numbers in parts.items():
        write_part(tmp_path, kind, part, numbers)
    data = open_scenes(tmp_path)
    assert data.classes == ("Stone", "Wood")
    found = {}
    for index, scene in enumerate(data.scenes):
        errors = [np.abs(data.views(index)[0] - photograph(n).astype(int)).mean() for n in range(8)]
        found[scene.name] = number = int(np.argmin(errors))
        assert (data.labels(index) == 1 + number % 2).all()
    sides = vars(make_split(data.scenes, seed=0)).values()
    assert [sorted(found[name] for name in side) for side in sides] == list(parts.values())


@pytest.mark.parametrize(
    ("trained", "held_out", "side"),
    [
        ("train", "dev", "validation"),
        ("TrainData", "TestData", "test"),
        ("train_img", "val_img", "validation"),
        ("seg_train", "seg_test", "test"),
        ("TrainImages", "TestImages", "test"),
    ],
)
def test_the_parts_of_a_split_are_no_classes(tmp_path, trained, held_out, side):
    write_part(tmp_path, "classes", trained, [0, 1])
    write_part(tmp_path, "classes", held_out, [2, 3])
    data = open_scenes(tmp_path)
    assert data.classes == ("Stone", "Wood")
    split = make_split(data.scenes, seed=0)
    assert getattr(split, side) == (f"{held_out}/Stone/0", f"{held_out}/Wood/1")


def test_a_class_may_hold_the_word_of_a_side(tmp_path):
    classes = ("Brick", "Moss", "Test tubes", "Train seats", "Wood")
    for seed, name in enumerate(classes):
        save(tmp_path / name / "a.png", photograph(seed))
    assert open_scenes(tmp_path).classes == classes


def test_light_fields_named_after_sides_stay_whole(tmp_path):
    for seed, name in enumerate(["train_1", "test_1"]):
        views = light_field(seed)
        for row, column in np.ndindex(3, 3):
            save(tmp_path / f"images/{name}/view_{row}_{column}.png", views[row, column])
        save(tmp_path / f"labels/{name}.png", bands(1, 2))
    save(tmp_path / "classes.csv", TABLE)
    assert [entry.name for entry in list_folder(tmp_path).entries] == ["test_1", "train_1"]


def test_a_painted_picture_beside_class_folders_is_no_class_of_a_probe(tmp_path):
    for seed, name in enumerate(["Stone/a", "Wood/b", "loose"]):
        save(tmp_path / f"{name}.png", photograph(seed))
    save(tmp_path / "labels/loose.png", bands(1, 2))
    save(tmp_path / "classes.csv", TABLE)
    assert len(list_folder(tmp_path).entries) == 3
    assert [entry.material for entry in find_scenes(tmp_path)] == ["Stone", "Wood"]


def test_an_exports_split_gains_validation_scenes_and_loses_its_leaks(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    write_part(tmp_path, "coco", "train", range(0, 20, 2))
    write_part(tmp_path, "coco", "test", [4, 30, 32])
    split = make_split(open_scenes(tmp_path).scenes, seed=0)
    assert split.test == ("test/1", "test/2") and split.validation
    assert ("test/0" in split.train) == ("train/2" in split.train)
    assert "to their copies: test/0" in caplog.text


def test_one_part_of_a_yolo_export_finds_the_names_above_it(tmp_path):
    write_part(tmp_path, "yolo", "train", [0, 1])
    assert open_scenes(tmp_path / "train").classes == ("Stone", "Wood")


def test_yolo_polygons_cover_what_their_numbers_say(tmp_path):
    for seed, name in enumerate("ab"):
        save(tmp_path / f"images/{name}.jpg", photograph(seed))
    save(tmp_path / "classes.txt", "Wood\nStone\n")
    save(tmp_path / "labels/a.txt", "1 0 0 0.5 0 0.5 0.25 0 0.25\r\n0 0 0 1 0 1 0.5 0 0.5\r\n")
    save(tmp_path / "labels/b.txt", "")
    data, expected = open_scenes(tmp_path), np.zeros(SIZE)
    expected[:20], expected[:10, :28] = 2, 1
    assert (data.classes, len(data.scenes)) == (("Stone", "Wood"), 1)
    np.testing.assert_array_equal(data.labels(0), expected)
    for line, cause in (("2 0 0 1 0 1 1", "class 2 has no name"), ("0 0 0 56 0 56 40", "0 to 1")):
        save(tmp_path / "labels/b.txt", line)
        with pytest.raises(InputError, match=f"b.txt, line 1: .*{cause}"):
            open_scenes(tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "called"),
    [
        ("project.json", '[{"annotations": [{"result": [{"from_name": "a"}]}]}]', "Label Studio"),
        ("annotations.xml", "<annotations><image/></annotations>", "CVAT"),
        ("ann/a.jpg.json", '{"objects": [{"classTitle": "Wood"}]}', "Supervisely"),
        ("labels/a.txt", "0 0.5 0.5 0.2 0.2", "YOLO's boxes"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, text, called):
    save(tmp_path / "img/a.jpg", photograph(0))
    save(tmp_path / name, text)
    with pytest.raises(InputError, match=f"{name}: this is {called}.*COCO"):
        open_scenes(tmp_path)


def open_with_table(root, name, text, mask):
    save(root / "images/a.png", photograph(0))
    save(root / "labels/a.png", mask)
    save(root / name, text)
    data = open_scenes(root)
    return [("other", *data.classes)[label] for label in data.labels(0)[0, [0, -1]]]


@pytest.mark.parametrize(
    "text",
    [
        "1,Wet wood,planks\n2,Stone,",
        "id,name,color\n1,Wet wood,#ff0000\n2,Stone,#ff0000",
        "name;id;trainId\nWet wood;1;2\nStone;2;1",
        "id,category,name,colour\n1,plant,Wet wood,brown\n2,mineral,Stone,grey",
        "Pixel Value, Class\n0, background\n1, Wet wood\n2, Stone",
        "grey level,material\n1,Wet wood\n2,Stone",
        "1 Wet wood\n2 Stone",
        "id name\n1: Wet wood\n2: Stone",
        "Wet wood\nStone\n",
        "background\nWet wood\nStone\nMoss",
    ],
)
@pytest.mark.parametrize("name", ["classes.csv", "classes.txt"])
def test_ordinary_tables_of_ids(tmp_path, name, text):
    assert open_with_table(tmp_path, name, text, bands(1, 2)) == ["Wet wood", "Stone"]


@pytest.mark.parametrize(
    "text",
    [
        "name,r,g,b\nWood,200,0,0\nStone,0,90,9",
        "Wood,200,0,0\nStone,0,90,9",
        "200 0 0 Wood\n0 90 9 Stone",
        "1,Wood,200,0,0\n2,Stone,0,90,9",
        'id,color,name\n1,"[200, 0, 0]",Wood\n2,#005A09,Stone',
    ],
)
def test_ordinary_tables_of_colours(tmp_path, text):
    mask = np.uint8([(200, 0, 0), (0, 90, 9)])[bands(0, 1)]
    assert open_with_table(tmp_path, "classes.csv", text, mask) == ["Wood", "Stone"]


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        (paletted(bands(2, 1), [(0, 0, 0), (255, 255, 255), (200, 0, 0)]), [1, 2]),  # renumbered
        (paletted(bands(1, 2), [(0, 0, 0), (128, 0, 0), (0, 128, 0)]), [1, 2]),  # Pascal VOC's
        (bands(1, 2, IGNORE), [1, IGNORE]),
        (bands(0, 255), [0, 1]),  # white on black, which is stored as grey
    ],
)
def test_a_table_of_ids_and_colours_is_read_by_what_the_masks_hold(tmp_path, mask, expected):
    save(tmp_path / "images/a.png", photograph(0))
    save(tmp_path / "labels/a.png", mask)
    save(tmp_path / "classes.csv", "id,name,color\n1,Brick,#c80000\n2,Snow,#ffffff")
    assert open_scenes(tmp_path).labels(0)[0, [0, -1]].tolist() == expected


def test_a_bare_list_counts_from_where_the_masks_show(tmp_path):
    names = "label\nStone\nWood"
    assert open_with_table(tmp_path, "classes.txt", names, bands(0, 2)) == ["label", "Wood"]
    assert open_with_table(tmp_path, "classes.txt", names, bands(0, 3)) == ["other", "Wood"]
    with pytest.raises(InputError, match="whether label has the id 0 or 1"):
        open_with_table(tmp_path, "classes.txt", names, bands(1, 2))


@pytest.mark.parametrize("row", ["O,Moss", "#ff00,Moss", "zero,Moss", "0", "Moss"])
def test_a_bad_first_row_is_no_header(tmp_path, row):
    with pytest.raises(InputError, match=r"classes\.csv, line 1"):
        open_with_table(tmp_path, "classes.csv", f"{row}\n{TABLE}", bands(0, 1, 2))


def test_the_central_views_label_is_the_mask_of_a_folder_of_views(tmp_path):
    for row, column in np.ndindex(3, 3):
        view = tmp_path / f"Stone/Image1/{row + 1}_{column + 1}"
        save(view.with_suffix(".png"), light_field(0)[row, column])
        save(view.with_name(f"{view.name}_label.npy"), mask_of(3 * row + column))
    save(tmp_path / "classes.csv", TABLE)
    np.testing.assert_array_equal(open_scenes(tmp_path).labels(0), mask_of(4))


def test_predict_takes_a_photograph_that_is_named_like_a_mask(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    kept = ["face.jpg", "face_mask.png", "label.jpg", "wine.jpg", "wine_label.jpg"]
    for seed, name in enumerate(kept):
        save(tmp_path / name, photograph(seed))
    save(tmp_path / "wine_mask.png", bands(0, 1))
    assert [path.name for path in find_pictures(tmp_path, ReadOptions(), to_predict=True)] == kept
    assert "wine_mask.png" in caplog.text


def test_inspect_describes_a_folder_with_no_labels(tmp_path):
    save(tmp_path / "a.npy", light_field(0))
    save(tmp_path / "maps/a.overlay.png", photograph(0))
    for row, column in np.ndindex(3, 3):
        save(tmp_path / f"b/view_{row}_{column}.png", light_field(1)[row, column])
    assert all(text in notes(tmp_path) for text in ("2 scenes", "3x3 (2)", "not trained on"))


def test_listing_a_folder_that_is_being_painted_decodes_next_to_nothing(tmp_path, monkeypatch):
    for number in range(200):
        save(tmp_path / f"oak_{number}x.png", photograph(number))
    save(tmp_path / "labels/oak_5x.png", bands(1, 2))
    save(tmp_path / "classes.csv", TABLE)
    save(tmp_path / "maps/oak_5x.overlay.png", photograph(0))
    decoded, decode = [], images.StoredImage.decode
    monkeypatch.setattr(images.StoredImage, "decode", lambda s: decoded.append(s) or decode(s))
    assert len(find_pictures(tmp_path, ReadOptions())) == 200
    assert [entry.name for entry in list_folder(tmp_path).entries] == ["oak_5x"]
    assert len(decoded) < 50, "only a few are decoded, to see that they are no views"


def test_parts_that_are_whole_datasets_are_one_split_and_a_third_dataset_is_named(tmp_path):
    for number, part in enumerate(["extra", "test", "train"]):
        save(tmp_path / part / "images/a.png", photograph(number))
        save(tmp_path / part / "labels/a.png", mask_of(number))
        save(tmp_path / part / "classes.csv", TABLE)
    assert [scene.side for scene in open_scenes(tmp_path).scenes] == ["test", "train"]
    assert "no scene of a class: extra." in notes(tmp_path)


def test_a_mask_that_has_lost_its_picture_is_no_scene(tmp_path):
    save(tmp_path / "Wood/a.jpg", photograph(0))
    for stem in "ab":
        save(tmp_path / f"Wood/{stem}_mask.png", bands(1, 0))
    assert [scene.name for scene in open_scenes(tmp_path).scenes] == ["Wood/a"]


def test_one_damaged_mask_does_not_make_the_others_pictures(tmp_path):
    for number in range(4):
        save(tmp_path / f"fotos/{number}.png", photograph(number))
        save(tmp_path / f"klassen/{number}.png", mask_of(number) if number else "damaged")
    save(tmp_path / "classes.csv", TABLE)
    assert [entry.mask.parent.name for entry in list_folder(tmp_path).entries] == ["klassen"] * 4


@pytest.mark.parametrize("text", ["value,class\n1,\n2,", "value\n1\n2", "1,,planks\n2,,rock"])
def test_a_table_with_no_names_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="'1' has no class"):
        open_with_table(tmp_path, "classes.csv", text, bands(1, 2))
