"""The page in a real Chromium, on the real command."""

import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from tests import toys
from tests.data.samples import save
from tests.training.test_segmenter import STRIPED

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
STRIPES, SPOTS = "<img src=x> Ticking", "Polka dots"


@pytest.fixture
def page():
    api = pytest.importorskip("playwright.sync_api")
    if not CHROMIUM:
        pytest.skip("there is no Chromium on the PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        page, faults = browser.new_page(viewport={"width": 1366, "height": 768}), []
        page.set_default_timeout(300_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        yield page
        assert not faults


def settle(page):
    page.wait_for_selector("body[aria-busy=false] #cover", state="attached")
    page.wait_for_selector("#cover", state="hidden")


def move_to(page, x, y):
    """Given as fractions of the canvas, which the toy pictures nearly fill."""
    box = page.locator("#canvas").bounding_box()
    page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])


def stroke(page, x):
    move_to(page, x, 0.2)
    page.mouse.down()
    move_to(page, x, 0.8)
    page.mouse.up()
    settle(page)


def add_class(page, name):
    page.get_by_placeholder("New class").fill(name)
    page.keyboard.press("Enter")
    settle(page)


def mapped(page):
    """The classes that the page names on the left and on the right."""
    found = []
    for x in (0.3, 0.7):
        move_to(page, x, 0.5)
        found.append(page.locator("#pointed").inner_text().rpartition(" ")[0])
    return found


def test_name_paint_undo_reload_save_and_predict(page, make_folder, start_command, tmp_path):
    (folder := make_folder()).joinpath("b.npy").rename(folder / "b<i>.npy")
    _, address = start_command(folder)
    page.goto(address)
    settle(page)
    shipped = mapped(page)
    assert page.locator("#pictures .name").all_inner_texts() == ["a", "b<i>"]

    add_class(page, STRIPES)
    stroke(page, 0.25)
    add_class(page, SPOTS)
    stroke(page, 0.75)
    assert mapped(page) == [STRIPES, SPOTS] != shipped
    assert page.locator("#classes .name").all_inner_texts() == [STRIPES, SPOTS, "other"]

    for keys, expected in (("Control+z", shipped), ("Control+Shift+z", [STRIPES, SPOTS])):
        page.keyboard.press(keys)
        settle(page)
        assert mapped(page) == expected
    page.reload()
    settle(page)
    assert mapped(page) == [STRIPES, SPOTS]

    page.keyboard.press("ArrowRight")
    settle(page)
    assert mapped(page) == [SPOTS, STRIPES]
    for button in ("Rock", "Disparity", "Disparity", "Use views"):
        page.get_by_role("button", name=button).click()
        settle(page)
    assert "the centre only" in page.locator("#about").inner_text()

    page.get_by_role("button", name="Save model").click()
    run = re.search(r"--checkpoint (\S+)", page.get_by_text("Saved.").inner_text())[1]
    assert toys.fcm("predict", folder / "a.png", "--checkpoint", run, "--out", tmp_path) == 0
    names = np.array(json.loads((tmp_path / "a.json").read_text())["labels"])
    labels = np.array(Image.open(tmp_path / "a.labels.png"))
    assert (names[labels] == np.where(STRIPED, STRIPES, SPOTS)).mean() > 0.9


def test_labels_of_another_format_are_converted_only_if_the_user_agrees(
    page, make_folder, start_command
):
    lines = {STRIPES: [[15, 10], [15, 70]], SPOTS: [[95, 10], [95, 70]]}
    shapes = [{"label": name, "shape_type": "line", "points": lines[name]} for name in lines]
    labelme = json.dumps({"shapes": shapes, "imagePath": "a.png"})
    save((folder := make_folder()) / "a.json", labelme)
    page.goto(start_command(folder)[1])
    settle(page)
    assert mapped(page) == [STRIPES, SPOTS]

    for answer in ("Only look", "Convert"):
        assert not (folder / "labels").exists()
        move_to(page, 0.5, 0.5)
        page.mouse.down()
        page.mouse.up()
        page.get_by_role("button", name=answer).click()
        settle(page)
    assert [file.read_text() for file in folder.glob(".originals/*/a.json")] == [labelme]
    mask = np.array(Image.open(folder / "labels/a.png"))
    assert (mask[42, [15, 56, 95]] != 255).all()
