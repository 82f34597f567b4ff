import cv2
import numpy as np
import pytest
from matplotlib import colormaps
from scipy.spatial.distance import pdist

from fcm_jax.lightfield.palette import (
    MATERIALS,
    colour_of,
    display_colours,
    display_palette,
    palette,
)
from fcm_jax.lightfield.types import IGNORE, OTHER


def test_the_materials_have_colorbrewers_paired_colours_in_alphabetical_order():
    colours = palette(sorted(MATERIALS))
    np.testing.assert_array_equal(
        colours[1:13], np.rint(255 * np.array(colormaps["Paired"].colors))
    )
    assert colours[OTHER].tolist() == [0, 0, 0]
    assert colours[IGNORE].tolist() == [255, 255, 255]


def test_colours_belong_to_names_whatever_their_case_or_id():
    assert colour_of("WOOD") == colour_of("Wood")
    assert colour_of("Felt") == colour_of("felt") != colour_of("cork")
    assert palette(["felt", "wood"])[2].tolist() == palette(["wood"])[1].tolist()


@pytest.mark.parametrize("seed", range(10))
def test_no_two_of_a_dozen_classes_have_close_colours(seed):
    classes = ["Foliage", "Wood", *(f"class {seed} {n}" for n in range(10))]
    colours = palette(classes)[[*range(13), IGNORE]]
    assert pdist(cv2.cvtColor(colours[None] / np.float32(255), cv2.COLOR_RGB2Lab)[0]).min() > 30
    assert colours[2].tolist() == list(colour_of("Wood"))


MORE = ("Brick", "Ceramic", "Concrete", "Food", "Hair", "Plaster", "Rubber", "Skin", "Snow", "Soil")


@pytest.mark.parametrize("table", [palette, display_palette])
@pytest.mark.parametrize("own", [(), ("moss", "cork", "felt", "tar")])
def test_the_22_materials_and_a_users_classes_are_told_apart(table, own):
    colours = table([*MATERIALS, *MORE, *own])[: 23 + len(own)]
    assert pdist(cv2.cvtColor(colours[None] / np.float32(255), cv2.COLOR_RGB2Lab)[0]).min() > 22


def test_overlays_show_foliage_green_water_blue_and_brick_red():
    colours = display_colours(["brick", "Foliage", "water", "Sky"])
    assert [np.argmax(colour) for colour in colours.values()][1:] == [0, 1, 2, 2]
