"""What LabelMe, CVAT and Label Studio export, in the layouts that they write."""

import base64
import io
import json
import logging

import numpy as np
import pytest
from PIL import Image

from fcm_jax.data.sources import open_scenes
from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import IGNORE, DataOptions
from tests.data.samples import SIZE, bands, light_field, paletted, photograph, save
from tests.toys import fcm

BOX = np.zeros(SIZE, bool)
BOX[8:32, 10:40] = True
CORNERS = [[10, 8], [40, 8], [40, 32], [10, 32]]
VOC_COLOURS = [(0, 0, 0), (128, 0, 0), (0, 128, 0)]


def pictures(root, *names):
    for seed, name in enumerate(names):
        save(root / name, photograph(seed))


def coco(segmentations, file_name="a.jpg"):
    items = [{"image_id": 7, "category_id": 3, "segmentation": s} for s in segmentations]
    image = {"id": 7, "file_name": file_name, "height": SIZE[0], "width": SIZE[1]}
    return {"images": [image], "annotations": items, "categories": [{"id": 3, "name": "B\xe9ton"}]}


def labelme(*shapes, picture="a.jpg"):
    keys = ("label", "shape_type", "points", "mask")
    return {
        "imagePath": picture,
        "shapes": [dict(zip(keys, shape, strict=False)) for shape in shapes],
    }


def column_runs(region):
    edges = np.flatnonzero(np.diff(np.r_[False, region.T.ravel(), ~region[-1, -1]]))
    return np.diff(edges, prepend=0).tolist()


@pytest.mark.parametrize(
    "shape", [[np.ravel(CORNERS).tolist()], {"size": SIZE, "counts": column_runs(BOX)}]
)
@pytest.mark.parametrize(
    ("picture", "file", "listed_as"),
    [
        ("JPEGImages/a.jpg", "annotations.json", "JPEGImages/a.jpg"),
        ("images/default/a.jpg", "annotations/instances_default.json", "a.jpg"),
        ("images/a.jpg", "result.json", "images\\1\\0a1b2c3d-A.JPG"),
        ("a.jpg", "_annotations.coco.json", "a.jpg"),
    ],
)
def test_coco_polygons_and_run_lengths(tmp_path, shape, picture, file, listed_as):
    pictures(tmp_path, picture, picture.replace("a.jpg", "bare.jpg"), "Visualization/a.jpg")
    save(tmp_path / file, json.dumps(coco([shape], listed_as)))
    data = open_scenes(tmp_path)
    assert (data.classes, len(data.scenes)) == (("B\xe9ton",), 1)
    np.testing.assert_array_equal(data.labels(0), BOX)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_reads_however_it_was_saved(tmp_path, encoding):
    pictures(tmp_path, "a.jpg", "b.jpg")
    for stem, name in (("a", "B\xe9ton"), ("b", "BE\u0301TON ")):
        text = json.dumps(labelme((name, "polygon", CORNERS)), indent=1, ensure_ascii=False)
        (tmp_path / f"{stem}.json").write_text(text, encoding, newline="\r\n")
    data = open_scenes(tmp_path)
    assert (data.classes, len(data.scenes)) == (("B\xe9ton",), 2)


def test_labelme_shapes_cover_what_their_geometry_says(tmp_path):
    Image.fromarray(BOX[8:32, 10:40]).save(patch := io.BytesIO(), "PNG")
    y, x = np.indices(SIZE)
    shapes = {
        "polygon": (CORNERS, BOX),
        "rectangle": ([[40, 32], [10, 8]], BOX),
        "circle": ([[28, 20], [28, 35]], np.hypot(y - 20, x - 28) <= 15),
        "mask": ([[10, 8], [39, 31]], BOX),
        "linestrip": ([[5, 20], [50, 20]], (abs(y - 20) <= 1) & (x >= 5) & (x <= 50)),
        "point": ([[20, 20]], np.hypot(y - 20, x - 20) <= 3.5),
    }
    pictures(tmp_path, *(f"{kind}.png" for kind in shapes))
    for kind, (points, _) in shapes.items():
        shape = ("wood", kind, points, base64.b64encode(patch.getvalue()).decode())
        save(tmp_path / f"{kind}.json", json.dumps(labelme(shape)))
    data = open_scenes(tmp_path, read=DataOptions(unpainted="other"))
    for index, scene in enumerate(data.scenes):
        found, expected = data.labels(index) == 1, shapes[scene.name][1]
        assert (found & expected).sum() > 0.9 * (found | expected).sum(), scene.name


def test_lines_are_scribbles_and_leave_the_rest_unknown(tmp_path):
    pictures(tmp_path, "a.jpg")
    shapes = [("moss", "line", [[5, 5], [50, 5]]), ("other", "line", [[5, 30], [50, 30]])]
    save(tmp_path / "a.json", json.dumps(labelme(*shapes)))
    assert open_scenes(tmp_path).labels(0)[[5, 18, 30], 20].tolist() == [1, IGNORE, 0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("class_names.txt", "_background_\nwood\nmetal"),
        ("class_names.txt", "\ufeff__ignore__\r\n_background_\r\nwood\r\nmetal\r\n\r\n"),
        (
            "labelmap.txt",
            "# label:color_rgb:parts:actions\nbackground:0,0,0::\nmetal:0,128,0::\nwood:128,0,0::",
        ),
    ],
)
def test_pascal_voc(tmp_path, name, text):
    pictures(tmp_path, "JPEGImages/a.jpg", "SegmentationClassVisualization/a.jpg")
    save(
        tmp_path / "SegmentationClass/a.png",
        paletted(bands(1, 2, 0, 255), VOC_COLOURS + [(224, 224, 192)] * 253),
    )
    save(tmp_path / "SegmentationObject/a.png", paletted(bands(2, 1), VOC_COLOURS))
    with pytest.raises(InputError, match=r"Pascal VOC.*class_names\.txt"):
        open_scenes(tmp_path)
    save(tmp_path / name, text)
    data = open_scenes(tmp_path)
    assert (data.classes, len(data.scenes)) == (("metal", "wood"), 1)
    np.testing.assert_array_equal(data.labels(0), bands(2, 1, 0, IGNORE))


def test_labelme_folders_each_number_their_own_classes(tmp_path):
    for seed, names in enumerate(["wood\nmetal", "metal\nwood"]):
        for file in ("img.png", "label_viz.png"):
            save(tmp_path / f"{seed}_json" / file, photograph(seed))
        save(tmp_path / f"{seed}_json/label.png", paletted(bands(1, 2), VOC_COLOURS))
        save(tmp_path / f"{seed}_json/label_names.txt", f"_background_\n{names}\n")
    data = open_scenes(tmp_path)
    np.testing.assert_array_equal([data.labels(0), data.labels(1)], [bands(2, 1), bands(1, 2)])


def test_a_label_among_the_views_is_their_mask(tmp_path):
    for row, column in np.ndindex(3, 3):
        save(tmp_path / f"Wood/Image0/{row + 1}_{column + 1}.png", light_field(0)[row, column])
    save(tmp_path / "Wood/Image0/label.png", bands(1, 0))
    np.testing.assert_array_equal(open_scenes(tmp_path).labels(0), bands(1, 0))


def test_what_programs_made_of_a_scene_is_no_scene_and_unused_labels_are_named(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    derived = [
        "maps/a.labels.png",
        "maps/a.overlay.png",
        "Wood/a__Decoded_Thumb.png",
        "Wood/refo_3px/0.png",
        "Wood/a_depth.png",
        "Wood/a_disparity.png",
    ]
    pictures(tmp_path, "Wood/a.jpg", *derived)
    save(tmp_path / "annotations.xml", "<annotations/>")
    save(tmp_path / "project.json", "[]")
    assert [scene.name for scene in open_scenes(tmp_path).scenes] == ["Wood/a"]
    assert "annotations.xml, project.json" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(coco([[]])), "no polygons"),
        (json.dumps(coco([[[0, 0, 9, 9, 0, 9]]], "elsewhere.jpg")), "no scene is named"),
        (json.dumps(coco([[[0, 0, 9e9, 9, 0, 9]]])), "far outside"),
        (json.dumps(coco([{"size": [9, 9], "counts": [81]}])), "has the size"),
        (json.dumps(coco([[[0, 0, 9, 9, 0, 9]]]))[:-9], "cannot be read"),
        (json.dumps(labelme(("wood", "spline", CORNERS))), "unknown type"),
    ],
)
def test_faulty_annotations_are_refused(tmp_path, text, cause):
    pictures(tmp_path, "images/a.jpg")
    save(tmp_path / "labels.json", text)
    with pytest.raises(InputError, match=f"labels.json.*{cause}"):
        open_scenes(tmp_path)


def test_instance_masks_are_refused_by_their_layout(tmp_path):
    pictures(tmp_path, "street/ADE_0.jpg", "street/ADE_0/instance_000_ADE_0.png")
    with pytest.raises(InputError, match="ADE20K"):
        open_scenes(tmp_path)


def test_labels_of_written_views_find_their_light_fields(tmp_path):
    data, out = tmp_path / "data", tmp_path / "views"
    for seed, room in enumerate(["hall", "yard"]):
        save(data / f"images/{room}/001.npy", light_field(seed))
    assert fcm("views", data, "--out", out) == 0
    for seed, path in enumerate(sorted(out.iterdir())):
        np.testing.assert_array_equal(Image.open(path), light_field(seed)[1, 1])
        shape = (["tile", "grass"][seed], "polygon", CORNERS)
        save(data / "labels" / f"{path.stem}.json", json.dumps(labelme(shape, picture=path.name)))
    found = [(s.name, s.material, s.grid) for s in open_scenes(data).scenes]
    assert found == [("hall/001", "tile", (3, 3)), ("yard/001", "grass", (3, 3))]


@pytest.mark.parametrize("text", ["", "value,class\n"])
def test_an_empty_list_of_classes_is_not_replaced_by_a_guess(tmp_path, text):
    pictures(tmp_path, "image/Wood/a.png")
    save(tmp_path / "label/Wood/a.png", np.ones(SIZE, np.uint8))
    save(tmp_path / "classes.csv", text)
    with pytest.raises(InputError, match="names no class"):
        open_scenes(tmp_path)
