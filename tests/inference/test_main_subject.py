import numpy as np

from fcm_jax.inference.prediction import area_shares, main_subject

CLASSES = ("Metal", "Wood")


def thing_on_a_table(side, table=2):
    labels = np.full((300, 400), table, np.uint8)
    labels[150 - side // 2 : 150 + side // 2, 200 - side // 2 : 200 + side // 2] = 1
    return labels


def test_the_thing_in_the_middle_is_the_subject_though_the_table_is_larger():
    labels = thing_on_a_table(200)
    assert area_shares(labels, CLASSES)["Wood"] > 0.6
    assert main_subject(labels, CLASSES) == "Metal"


def test_a_speck_is_no_subject():
    assert main_subject(thing_on_a_table(20, table=0), CLASSES) == "other"
    assert main_subject(thing_on_a_table(70, table=0), CLASSES) == "Metal"


def test_transparent_pixels_do_not_count():
    labels = thing_on_a_table(20, table=0)
    assert main_subject(labels, CLASSES, labels == 1) == "Metal"
    assert main_subject(labels[:1, :1], CLASSES) == "other"
