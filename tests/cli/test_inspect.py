import re

import pytest
from PIL import Image

from fcm_jax.cli.main import main
from tests import toys
from tests.lightfield.captures import as_lenslet, capture, photograph, save, save_views


def inspect(capsys, *arguments):
    assert main(["inspect", *map(str, arguments)]) == 0
    return capsys.readouterr().out


def test_a_light_field_is_described_and_drawn(tmp_path, capsys):
    path = save(tmp_path / "$moss_材料$.png", as_lenslet(capture((5, 7), (64, 80), -0.5)))
    text = inspect(capsys, path, "--out", tmp_path / "new" / "out")
    assert all(fact in text for fact in ("lenslet image", "5x7", "80x64", "8-bit", "right:"))
    low, high = re.search(r"(\S+) to (\S+) pixels per view", text).groups()
    assert (float(low), float(high)) == pytest.approx((-0.5, -0.5), abs=0.05)
    (picture,) = (tmp_path / "new" / "out").iterdir()
    assert picture.name == "$moss_材料$.inspect.png"
    assert Image.open(picture).width > 1000


def test_the_advice_is_the_whole_value_to_pass(tmp_path, capsys):
    folder = save_views(tmp_path / "moss", capture(size=(64, 80)).swapaxes(0, 1))
    assert "swapped: pass --view-axes swap\n" in inspect(capsys, folder)
    text = inspect(capsys, folder, "--view-axes", "flip-rows")
    advice = re.search(r"--view-axes (\S+)", text)[1]
    assert "right:" in inspect(capsys, folder, "--view-axes", advice)


def test_auto_says_which_correction_it_made(tmp_path, capsys):
    folder = save_views(tmp_path / "moss", capture(size=(64, 80)).swapaxes(0, 1))
    text = inspect(capsys, folder, "--view-axes", "auto")
    assert "read with --view-axes swap" in text
    assert "right:" in text


def test_a_snaking_order_and_a_lost_row_are_named(tmp_path, capsys):
    field = capture((4, 5), (64, 80))
    field[1::2] = field[1::2, ::-1]
    text = inspect(capsys, save_views(tmp_path / "moss", field))
    assert "snaking order" in text
    assert "not square" in text
    assert "right:" not in text


def test_a_photograph_has_no_disparity(tmp_path, capsys):
    text = inspect(capsys, save(tmp_path / "a.jpg", photograph()), "--out", tmp_path)
    assert "photograph" in text
    assert "pixels per view" not in text
    assert (tmp_path / "a.inspect.png").exists()


def test_a_data_folder_is_summarised(tmp_path, capsys):
    for seed, name in enumerate(["felt", "cork"]):
        (tmp_path / name).mkdir()
        save(tmp_path / name / "1.png", photograph(seed=seed))
    text = inspect(capsys, tmp_path).lower()
    assert "felt" in text
    assert "cork" in text


def test_bad_input_ends_in_one_line(tmp_path, capsys):
    (tmp_path / "a.png").write_text("not an image")
    assert main(["inspect", str(tmp_path / "a.png")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "a.png" in line


def test_a_scene_folder_may_have_the_datasets_name(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(toys.write_scenes(tmp_path / "lf_material", 1).parent)
    assert toys.fcm("inspect", "./lf_material") == 0
    assert "3 scenes" in capsys.readouterr().out
