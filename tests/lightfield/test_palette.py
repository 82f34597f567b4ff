import numpy as np
from matplotlib import colormaps

from fcm_jax.lightfield.palette import MATERIALS, colour_of, palette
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
    assert palette(["felt", "wood"])[1].tolist() == palette(["cork", "felt"])[2].tolist()
