import filelock
import numpy as np
import pytest
from PIL import Image

from fcm_jax import read_light_field
from fcm_jax.cli.main import main
from fcm_jax.lightfield.geometry import view_positions
from fcm_jax.lightfield.palette import MATERIAL_COLOURS, MATERIALS
from fcm_jax.synthesis import export
from fcm_jax.synthesis.scenes import SynthesisConfig, render_scene, render_scenes

SMALL = SynthesisConfig(scenes=1, size=64)


def synth(folder, *flags):
    return main(["synth", "--out", str(folder), "--scenes", "1", "--size", "64", *flags])


def contents(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("views", [1, 3, 7])
def test_files_read_back_exactly_with_no_flags(tmp_path, views):
    assert synth(tmp_path / "new/scenes", "--views", str(views)) == 0
    assert contents(tmp_path / "new/scenes") == ["image", "label", "synthetic.json"]
    for scene in render_scenes(SMALL, view_positions(views, whole_grid=True) - views // 2):
        (path,) = tmp_path.glob(f"new/scenes/image/{scene.name}*")
        light_field = read_light_field(path)
        np.testing.assert_array_equal(light_field, scene.views.reshape(views, views, 64, 64, 3))


def test_files_have_the_datasets_lenslet_order_and_mask_colours(tmp_path):
    assert synth(tmp_path, "--size", "128") == 0
    scene = render_scene(SynthesisConfig(size=128), "Wood", 0, np.array([[-1, 1]]))
    assert len(list(tmp_path.glob("image/*/001.png"))) == len(MATERIALS)
    with Image.open(tmp_path / "image/Wood/001.png") as lenslet:
        np.testing.assert_array_equal(np.asarray(lenslet)[2::7, 4::7], scene.views[0])
    with Image.open(tmp_path / "label/Wood/001.png") as mask:
        np.testing.assert_array_equal(np.asarray(mask), scene.labels)
        wood = np.asarray(mask.convert("RGB"))[scene.labels == MATERIALS.index("Wood") + 1]
    assert (wood == MATERIAL_COLOURS["Wood"]).all()


def test_a_folder_with_other_files_is_left_alone(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    assert synth(tmp_path) == 1
    assert "already holds notes.txt" in capsys.readouterr().err
    assert synth(tmp_path / "notes.txt") == 1
    assert contents(tmp_path) == ["notes.txt"]
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_an_interrupted_run_never_shows_a_scene(tmp_path, monkeypatch):
    def interrupted(config, positions):
        yield render_scene(config, "Wood", 0, positions)
        assert all(name.startswith(".") for name in contents(tmp_path))
        raise KeyboardInterrupt

    monkeypatch.setattr(export, "render_scenes", interrupted)
    assert synth(tmp_path, "--views", "1") == 130
    assert contents(tmp_path) == []


def test_what_a_killed_run_left_is_not_mixed_in(tmp_path):
    (tmp_path / ".unfinished-synth/image/Wood").mkdir(parents=True)
    (tmp_path / ".synth.lock").touch()
    assert synth(tmp_path, "--views", "1", "--twins") == 0
    assert contents(tmp_path) == ["image", "label", "synthetic.json"]
    assert contents(tmp_path / "image") == ["Print", "Solid"]


def test_a_folder_that_another_run_is_filling_is_refused(tmp_path, capsys):
    (tmp_path / ".unfinished-synth").mkdir()
    with filelock.FileLock(tmp_path / ".synth.lock"):
        assert synth(tmp_path) == 1
    assert "another run" in capsys.readouterr().err
    assert (tmp_path / ".unfinished-synth").is_dir()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--views", "4"), "odd number"),
        (("--views", "17"), "1 to 15"),
        (("--assets", "missing"), "missing is not a folder"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, capsys, flags, message):
    assert synth(tmp_path / "out", *flags) == 1
    assert message in capsys.readouterr().err
    assert contents(tmp_path) == []
