import logging

import pytest

from fcm_jax.data.folders.entries import find_pictures
from fcm_jax.data.folders.listing import list_folder
from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import ReadOptions
from tests.data.samples import bands, light_field, photograph, save


def touch(root, *names):
    for name in names:
        save(root / name, "")
    return root


def found(root):
    return {e.name: e.mask and str(e.mask.relative_to(root)) for e in list_folder(root).entries}


def save_views(folder, seed):
    for row, line in enumerate(light_field(seed)):
        for column, view in enumerate(line):
            save(folder / f"view_{row}_{column}.png", view)


@pytest.mark.parametrize(
    "top", ["", "image/", "Images/", "LF_dataset/image/", "a/b/image/", "unpacked/"]
)
def test_classes_are_found_at_any_usual_depth(tmp_path, top):
    touch(tmp_path, f"{top}Wood/a.png", f"{top}Metal/b.JPG", "__MACOSX/Wood/a.png", "README.md")
    assert found(tmp_path) == {"Metal/b": None, "Wood/a": None}


@pytest.mark.parametrize(
    ("scene", "mask"),
    [
        ("image/Wood/a.jpg", "label/Wood/a.png"),
        ("image/Wood/a.jpg", "Masks/wood/A.PNG"),
        ("image/Wood/a.jpg", "gt_fine/Wood/a_gt.png"),
        ("image/Wood/a.jpg", "annotations/Wood/a.jpg.png"),
        ("image/Wood/a.jpg", "ground truth/a.mat"),
        ("Wood/a.jpg", "labels/Wood/a.png"),
        ("Wood/a.jpg", "Wood/a_mask.png"),
        ("Wood/a.jpg", "Wood/masks/a.png"),
    ],
)
def test_masks_are_found_as_users_keep_them(tmp_path, scene, mask):
    save(touch(tmp_path, scene) / mask, bands(0, 1) if mask.endswith("_mask.png") else "")
    assert found(tmp_path) == {"Wood/a": mask}


def test_each_class_may_hold_its_own_images_and_masks(tmp_path):
    names = [f"{c}/{kind}/a.png" for c in ("Fur", "Wood") for kind in ("images", "masks")]
    assert found(touch(tmp_path, *names)) == {"Fur/a": names[1], "Wood/a": names[3]}


def test_names_are_unique_and_letter_case_makes_no_class(tmp_path):
    touch(tmp_path, "Wood/a.png", "Wood/a.jpg", "Wood/b.png", "wood/b.png", "wood/c.1.png")
    touch(tmp_path, "Other/d.png", "label/Wood/a.png", "label/Wood/a.jpg")
    assert found(tmp_path) == {
        "other/d": None,
        "Wood/a.jpg": "label/Wood/a.jpg",
        "Wood/a.png": "label/Wood/a.png",
        "Wood/b.png": None,
        "Wood/c.1": None,
        "wood/b.png": None,
    }
    assert {entry.material for entry in list_folder(tmp_path).entries} == {"Wood", "other"}


def test_strays_are_skipped_and_named(tmp_path):
    touch(tmp_path, "image/Wood/a.png", "image/Wood/._a.png", "image/Wood/Thumbs.db")
    touch(tmp_path, "image/Wood/notes.txt", "image/.git/x.png", "image/loose.png")
    touch(tmp_path, "labels/train1.txt", "depth/Wood/a.png")
    (tmp_path / "image/Empty").mkdir()
    assert found(tmp_path) == {"Wood/a": None}
    notes = " ".join(list_folder(tmp_path).notes)
    assert all(word in notes for word in ("notes.txt", "loose.png", "Empty", "depth"))


def test_links_are_followed_but_not_in_circles(tmp_path):
    touch(tmp_path, "elsewhere/a.png", "data/Metal/b.png")
    (tmp_path / "data/Wood").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/Metal/up").symlink_to(tmp_path / "data")
    (tmp_path / "data/Metal/gone.png").symlink_to(tmp_path / "gone.png")
    assert list(found(tmp_path / "data")) == ["Metal/b", "Wood/a"]


def test_a_view_folder_is_one_scene_and_numbered_photographs_are_many(tmp_path):
    save_views(tmp_path / "Wood/plank.2", 0)
    for number in range(9):
        save(tmp_path / f"Wood/more/{number:03}.png", photograph(number))
    assert list(found(tmp_path)) == [*(f"Wood/more/{n:03}" for n in range(9)), "Wood/plank.2"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([], "no scenes"),
        (["a.png"], "no scene has labels"),
        (["image/a.png", "label/a.png"], "no class folders"),
        (["one/image/Wood/a.png", "two/image/Wood/a.png"], "several datasets"),
        (["image/Wood/a.png", "label/Wood/b.png"], "named like a scene"),
        (["image/Wood/a.jpg", "label/Wood/a.png", "label/Wood/a.bmp"], "several masks"),
    ],
)
def test_a_folder_that_would_be_misread_is_refused(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        list_folder(touch(tmp_path, *files))


def test_light_fields_with_no_class_folder_are_refused(tmp_path):
    save_views(tmp_path / "first", 0)
    save_views(tmp_path / "second", 1)
    with pytest.raises(InputError, match="one light field, not a class"):
        list_folder(tmp_path)


def test_predict_skips_only_known_outputs_and_names_what_it_skips(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    kept = ["clip.mp4", "oak_overlay.jpg", "pool_depth.jpg", "predictions/a.jpg", "thumbnail.jpg"]
    skipped = ["a.labels.png", "a.overlay.mp4", "b__Decoded_Thumb.png", "notes.txt"]
    touch(tmp_path, *kept, *skipped, "labels/a.png")
    paths = find_pictures(tmp_path, ReadOptions(), to_predict=True)
    assert sorted(path.relative_to(tmp_path).as_posix() for path in paths) == kept
    assert all(name in caplog.text for name in (*skipped, ", labels"))
