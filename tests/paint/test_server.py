"""`fcm paint` through the page's own requests, on a server on loopback."""

import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

import fcm_jax
from benchmarks.paint import Client, painting
from fcm_jax.runs.stored import read_model
from tests import toys
from tests.data.samples import photograph, save
from tests.training.test_angular_stream import scene as glitter_scene
from tests.training.test_segmenter import SIZE, STRIPED

PHOTOGRAPH, LIGHT_FIELD, DAMAGED, LINKED = range(4)
ON_STRIPES, ON_SPOTS = [[15, 10], [15, 70], [40, 40]], [[95, 10], [95, 70], [70, 40]]
CORNER = [[35, 12], [45, 12]]


@pytest.fixture(scope="module")
def folder(make_folder, tmp_path_factory):
    folder = make_folder()
    (folder / "damaged.jpg").write_bytes(b"\xff\xd8 cut short")
    outside = save(tmp_path_factory.mktemp("outside") / "private.png", photograph(0))
    (folder / "linked.png").symlink_to(outside)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with painting(folder) as client:
        client.first_map = client.map(PHOTOGRAPH)
        client.paint(PHOTOGRAPH, "Ticking", ON_STRIPES)
        client.paint(PHOTOGRAPH, "Polka dots", ON_SPOTS)
        client.quick_maps = client.map(PHOTOGRAPH), client.map(LIGHT_FIELD)
        yield client


@pytest.fixture
def client(server):
    """With two strokes that have been learnt. A test leaves them as it found them."""
    version = server.wait(4)["version"]
    yield server
    assert server.wait()["version"] == version


def names(found):
    return np.array([name for name, _ in found["classes"]])[found["labels"]]


def test_it_starts_on_the_shipped_map(client, folder):
    expected = fcm_jax.Predictor.load("shipped-small").predict(folder / "a.png")
    np.testing.assert_array_equal(client.first_map["labels"], expected.labels)


def test_two_strokes_map_their_picture_and_the_others_at_once(client):
    for found, striped in zip(client.quick_maps, (STRIPED, STRIPED[:, ::-1]), strict=True):
        assert (names(found) == np.where(striped, "Ticking", "Polka dots")).mean() > 0.9


def test_undo_brings_back_the_same_strokes_and_map(client, folder):
    before, mask = client.map(PHOTOGRAPH), (folder / "labels/a.png").read_bytes()
    client.paint(PHOTOGRAPH, "Felt", CORNER, width=15)
    assert names(client.map(PHOTOGRAPH))[12, 40] == "Felt"
    client.act("undo", index=PHOTOGRAPH)
    np.testing.assert_equal(client.map(PHOTOGRAPH)["confidence"], before["confidence"])
    assert (folder / "labels/a.png").read_bytes() == mask


def test_what_is_erased_is_unlearnt(client):
    client.paint(PHOTOGRAPH, "Polka dots", CORNER, width=15)
    client.paint(PHOTOGRAPH, "Ticking", [[25, 60]])
    assert names(client.map(PHOTOGRAPH))[12, 40] == "Polka dots"
    client.paint(PHOTOGRAPH, None, CORNER, width=15)
    assert names(client.map(PHOTOGRAPH))[12, 40] == "Ticking"
    for _ in range(3):
        client.act("undo", index=PHOTOGRAPH)


def test_the_saved_run_is_on_the_screen_and_is_what_train_makes(client, folder, tmp_path):
    run = Path(client.act("save"))
    predictor = fcm_jax.Predictor.load(run)
    assert predictor.classes == ("Polka dots", "Ticking")
    for index, file in ((PHOTOGRAPH, "a.png"), (LIGHT_FIELD, "b.npy")):
        shown, expected = client.map(index), predictor.predict(folder / file)
        np.testing.assert_array_equal(shown["labels"], expected.labels)
        np.testing.assert_allclose(shown["confidence"] / 255, expected.confidence_map, atol=0.01)

    fcm_jax.train(tmp_path / "run", data=folder, init_from="shipped-small")
    ours, theirs = read_model(run), read_model(tmp_path / "run")
    assert not list(ours.config.differences(theirs.config))
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=0.01), ours.params, theirs.params
    )
    assert predictor.model.split.train == ("a",)
    assert toys.fcm("eval", "--checkpoint", run, "--split", "all") == 0
    assert (
        toys.fcm("export", "--checkpoint", run, "--size", "112x84", "--out", tmp_path / "a.jax")
        == 0
    )
    assert Path(client.act("save")) != run


def test_a_light_field_has_views_a_disparity_and_a_map_without_them(client, folder):
    views = np.load(folder / "b.npy")
    answer = client.get(f"pictures/{LIGHT_FIELD}/view?row=-1&column=9")
    shown = np.array(Image.open(io.BytesIO(answer.content)), float)
    errors = np.abs(views - shown).mean((2, 3, 4))
    assert np.unravel_index(errors.argmin(), (3, 3)) == (0, 2)
    assert client.get(f"pictures/{LIGHT_FIELD}/disparity").ok
    assert not client.get(f"pictures/{PHOTOGRAPH}/disparity").ok
    assert client.map(LIGHT_FIELD)["hasDisparity"]
    assert not client.map(LIGHT_FIELD, "?center_only")["hasDisparity"]


def test_the_unpainted_picture_is_the_most_doubtful(client):
    assert client.act("most_doubtful", but=DAMAGED) == LIGHT_FIELD


def test_two_tabs_lose_none_of_each_others_strokes(client, folder):
    rows = range(6, 78, 12)
    with ThreadPoolExecutor(2) as tabs:
        lines = ([[80, y], [100, y]] for y in rows)
        list(
            tabs.map(lambda line: Client(client.address).paint(LIGHT_FIELD, "Ticking", line), lines)
        )
    assert (np.array(Image.open(folder / "labels/b.png"))[rows, 90] != 255).all()
    for _ in rows:
        client.act("undo", index=LIGHT_FIELD)
    assert not (folder / "labels/b.png").exists()


def test_files_that_are_unreadable_or_outside_are_named_and_not_served(client):
    problems = client.wait(4)["problems"]
    assert "damaged.jpg" in problems[str(DAMAGED)]
    assert "linked.png: a link leads out" in problems[str(LINKED)]
    for path in ("view", "map", "thumbnail", "disparity"):
        assert client.get(f"pictures/{LINKED}/{path}").status_code in (400, 404)
    for path in (
        "pictures/4/view",
        "pictures/-1/view",
        "..%2fserver.py",
        "%2e%2e/server.py",
        "a.png",
    ):
        assert client.get(path).status_code == 404


def test_other_sites_are_refused(client):
    for headers in (
        {"Host": "elsewhere.invalid"},
        {"Origin": "http://elsewhere.invalid"},
        {"Origin": "null"},
    ):
        assert client.get("status", headers=headers).status_code in (400, 403)
        undo = client.http.post(f"{client.address}actions/undo", json={"index": 0}, headers=headers)
        assert undo.status_code in (400, 403)
    assert client.http.post(f"{client.address}actions/undo", '{"index": 0}').status_code == 415
    assert client.get("", headers={"Origin": client.address.rstrip("/")}).ok


@pytest.mark.parametrize(
    "change",
    [
        {"index": 9},
        {"index": -3},
        {"value": 200},
        {"points": []},
        {"points": [["a", 1]]},
        {"width": -1},
    ],
)
def test_a_malformed_stroke_changes_nothing(client, change):
    with pytest.raises(ValueError):
        client.act("paint", **{"index": 0, "value": 0, "points": CORNER, "width": 5} | change)


def test_a_second_command_on_the_folder_is_refused(client, folder, capsys):
    assert toys.fcm("paint", folder, "--no-browser") == 1
    assert "another `fcm paint`" in capsys.readouterr().err


def test_a_killed_command_has_lost_no_stroke(make_folder, start_command):
    process, address = start_command(folder := make_folder())
    Client(address).paint(PHOTOGRAPH, "other", [[10, 40], [30, 40]], width=1)
    process.kill()
    process.wait()
    expected = np.full(SIZE, 255)
    expected[40, 10:31] = 0
    with painting(folder) as client:
        np.testing.assert_array_equal(client.map(PHOTOGRAPH)["strokes"], expected)


def test_strokes_on_light_fields_teach_from_the_views(tmp_path):
    views, labels = glitter_scene(0, True)
    save(tmp_path / "a.npy", views)
    save(tmp_path / "b.png", views[1, 1, ::-1])
    with painting(tmp_path) as client:
        client.map(0)
        client.paint(0, "Glitter", [[20, 5], [20, 55]])
        client.paint(0, "Paint", [[75, 5], [75, 55]])
        client.wait(2)
        shown, run = [client.map(0), client.map(1)], client.act("save")
    assert (shown[0]["labels"] == labels)[:64].mean() > 0.8
    predictor = fcm_jax.Predictor.load(run)
    assert predictor.model.views == 3
    for found, file in zip(shown, ("a.npy", "b.png"), strict=True):
        np.testing.assert_array_equal(found["labels"], predictor.predict(tmp_path / file).labels)
