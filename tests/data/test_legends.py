import cv2
import numpy as np
import pytest
from PIL import Image

from fcm_jax.data.sources import open_scenes
from fcm_jax.errors import InputError
from fcm_jax.lightfield.palette import MATERIALS, colour_of, palette
from fcm_jax.lightfield.types import IGNORE
from tests.data.samples import bands, masked_folder, paletted, save

RED, GREEN, BLUE, BLACK, WHITE = (250, 0, 0), (0, 250, 0), (0, 0, 250), (0, 0, 0), (255,) * 3
WOOD, METAL, SKY = map(colour_of, ("Wood", "Metal", "Sky"))
EDITOR = [BLACK, RED, GREEN, BLUE]


def read(root):
    """The names along each scene's bands."""
    scenes = open_scenes(root)
    names = dict(enumerate(["other", *scenes.classes])) | {IGNORE: "ignore"}
    rows = (scenes.labels(index)[0] for index in range(len(scenes.scenes)))
    return [" ".join(dict.fromkeys(names[label] for label in row)) for row in rows]


def two(metal, wood):
    return {"Metal/a": metal, "Wood/a": wood}


CASES = {
    "ids from 1": (two(bands(1, 0), bands(2, 1, 255)), ["Metal other", "Wood Metal ignore"]),
    "ids from 0": (two(bands(0, 255), bands(1, 0)), ["Metal ignore", "Wood Metal"]),
    "ids from 0, no other": (two(bands(0), bands(1)), ["Metal", "Wood"]),
    "twelve from 1": (two(bands(6, 9), bands(12, 0)), ["Metal Sky", "Wood other"]),
    "a thirteenth": (two(bands(6, 13), bands(13, 12)), ["Metal other", "other Wood"]),
    "twelve from 0": (two(bands(5, 8), bands(11, 0)), ["Metal Sky", "Wood Fabric"]),
    "twelve, first folders": (
        {"Fabric/a": bands(1, 12), "Foliage/a": bands(2, 3)},
        ["Fabric Wood", "Foliage Fur"],
    ),
    "own shades": (two(bands(200, 0), bands(100, 200)), ["Metal other", "Wood Metal"]),
    "regions": (two(bands(255), bands(0, 255)), ["Metal", "other Wood"]),
    "regions of 1": (two(bands(1, 0), bands(1, 0, 255)), ["Metal other", "Wood other ignore"]),
    "small regions of 1": (two(bands(0, 1), bands(0, 1)), ["other Metal", "other Wood"]),
    "regions of 254": (two(bands(0, 254), bands(254)), ["other Metal", "Wood"]),
    "white regions in a colourful palette": (
        two(*[paletted(bands(0, 2), [WHITE, RED, BLACK])] * 2),
        ["Metal other", "Wood other"],
    ),
    "red regions": (two(bands(BLACK, RED), bands(RED)), ["other Metal", "Wood"]),
    "one-bit regions": (
        two(Image.fromarray(bands(1, 0) > 0), Image.fromarray(bands(0, 1) > 0)),
        ["Metal other", "other Wood"],
    ),
    "colours": (two(bands(METAL, SKY), bands(WOOD, WHITE)), ["Metal Sky", "Wood ignore"]),
    "own colours": (two(bands(BLUE, RED), bands(RED, BLACK)), ["Metal Wood", "Wood other"]),
    "own colours, one the dataset's": (
        {"Metal/a": bands(METAL, RED), "Plank/a": bands(RED, BLACK)},
        ["Metal Plank", "Plank other"],
    ),
    "palette of a larger set": (
        two(*(paletted(bands(label, 9), palette(MATERIALS)) for label in (6, 12))),
        ["Metal Sky", "Wood Sky"],
    ),
    "palette of own classes": (
        {
            f"{name}/a": paletted(bands(label, 0), palette(["Cork", "Moss"]))
            for label, name in enumerate(["Cork", "Moss"], 1)
        },
        ["Cork other", "Moss other"],
    ),
    "palette indices": (
        two(paletted(bands(1, 2), EDITOR), paletted(bands(2, 0), EDITOR)),
        ["Metal Wood", "Wood other"],
    ),
    "palettes numbered by an editor": (
        two(paletted(bands(0, 1), [RED, BLUE]), paletted(bands(0, 1), [BLUE, BLACK])),
        ["Metal Wood", "Wood other"],
    ),
    "a region at index 0": (
        two(*[paletted(bands(0, 1), [RED, BLACK])] * 2),
        ["Metal other", "Wood other"],
    ),
    "kinds mixed": (
        {"Fur/a": bands(1, 2), "Metal/a": bands(255, 0), "Wood/a": bands(WOOD), "Wood/b": None},
        ["Fur Metal", "Metal other", "Wood", "Wood"],
    ),
    "a folder of other": (
        {"Other/a": bands(0, 1), "Other/b": None, "Wood/a": bands(1)},
        ["other", "other", "Wood"],
    ),
    "one odd mask": (
        {"Metal/a": bands(1), "Metal/b": bands(1), "Metal/c": bands(2), "Wood/a": bands(2)},
        ["Metal", "Metal", "Wood", "Wood"],
    ),
    "lower case": ({"wood/a": bands(WOOD, SKY)}, ["wood Sky"]),
}


@pytest.mark.parametrize("case", CASES)
def test_masks_mean_what_their_folders_show(tmp_path, case):
    masks, expected = CASES[case]
    assert read(masked_folder(tmp_path, masks)) == expected


@pytest.mark.parametrize(
    ("masks", "cause"),
    [
        (two(bands(2), bands(1)), "contradict their folders"),
        (two(bands(2, 1), bands(1, 2)), "contradict their folders"),
        (two(bands(2), bands(2)), "contradict their folders"),
        (two(bands(WOOD), bands(METAL)), "contradict their folders"),
        (two(bands(SKY), bands(SKY)), "contradict their folders"),
        (two(bands(1, 40), bands(2)), "id 40 stands for no known class"),
        (two(bands(METAL, GREEN), bands(WOOD)), "colour #00fa00 stands for no known class"),
        (two(bands(0, 1), bands(1, 0)), "fit both"),
        (two(bands(0), bands(0)), "no mask marks any class"),
        (two(bands(1), bands(2, size=(40, 50))), "50x40 pixels and its scene 56x40"),
    ],
)
def test_masks_that_cannot_be_trusted_are_refused(tmp_path, masks, cause):
    with pytest.raises(InputError, match=rf"label/\w+/a.png: .*{cause}"):
        open_scenes(masked_folder(tmp_path, masks))


@pytest.mark.parametrize(
    "table",
    [
        "value,class\n2,Metal\n1,Wood\n7,Cork\n#00fa00,Moss\n",
        "\ufeffid;name\r\n2;metal\r\n1;Wood\r\n\r\n7;Cork\r\n0 250 0;Moss\r\n",
        'Metal,2\nWood,1\nCork,7\nMoss,"0,250,0"\nbackground,0',
    ],
)
def test_a_classes_file_names_ids_and_colours(tmp_path, table):
    masks = two(bands(2, 7), bands(1, 0, 255)) | {"Moss/a": bands(GREEN, BLACK)}
    save(masked_folder(tmp_path, masks) / "classes.csv", table)
    assert read(tmp_path) == ["Metal Cork", "Moss other", "Wood other ignore"]


def test_a_classes_file_can_invert_regions(tmp_path):
    masked_folder(tmp_path, two(bands(0, 255), bands(255, 0)))
    assert read(tmp_path) == ["other Metal", "Wood other"]
    save(tmp_path / "classes.csv", "0,(folder)\n255,other")
    assert read(tmp_path) == ["Metal other", "other Wood"]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("1,Metal|ignore", "line 1: .* is no set"),
        ("1,Metal", "id 2 stands for no known class"),
        ("1,Metal\n1,Wood", "line 2: 1 already stands for Metal"),
        ("1,Metal\nred,Wood", "line 2: 'red' is no id or colour"),
        ("1,Metal\n2,255,0", "line 2"),
    ],
)
def test_a_faulty_classes_file_is_refused(tmp_path, table, cause):
    save(masked_folder(tmp_path, two(bands(1), bands(2))) / "classes.csv", table)
    with pytest.raises(InputError, match=cause):
        open_scenes(tmp_path)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_soft_regions_are_ignored_only_at_their_edge(tmp_path, suffix):
    soft = cv2.GaussianBlur(bands(255, 0), (0, 0), 1.2)
    masked_folder(tmp_path, two(soft, soft), suffix)
    assert read(tmp_path) == ["Metal ignore other", "Wood ignore other"]
    assert (open_scenes(tmp_path).labels(0) == IGNORE).mean() < 0.1


def test_real_colour_masks_add_the_classes_that_have_no_folder(real_data):
    scenes = open_scenes(real_data / "masked_views")
    assert set(scenes.classes) == set(MATERIALS) - {"Metal"}
    for index, scene in enumerate(scenes.scenes):
        counts = np.bincount(scenes.labels(index).ravel(), minlength=256)
        assert scenes.classes[counts[1:IGNORE].argmax()] == scene.material
        assert counts[IGNORE] < 0.02 * counts.sum()


def test_real_region_masks_agree_with_a_threshold(real_data, tmp_path):
    for mask in sorted((real_data / "fmd/mask").glob("*/*.jpg"))[20::40]:
        for kind in ("image", "mask"):
            link = tmp_path / kind / mask.parent.name / mask.name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(real_data / "fmd" / link.relative_to(tmp_path))
    scenes = open_scenes(tmp_path)
    for index, scene in enumerate(scenes.scenes):
        region = np.asarray(Image.open(tmp_path / f"mask/{scene.name}.jpg").convert("L")) > 127
        expected = region * (scenes.classes.index(scene.material) + 1)
        labels = scenes.labels(index)
        assert ((labels == expected) | (labels == IGNORE)).all()
        assert (labels == IGNORE).mean() < 0.05
