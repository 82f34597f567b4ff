"""`train.py --workdir W` with no dataset and no GPU."""

import jax
import pytest
import tyro

from fcm_jax.training import defaults
from fcm_jax.training.options import TrainOptions
from fcm_jax.training.resolve import is_small_run, merge_data, merge_model, merge_recipe
from tests.toys import fcm, log_lines, read_json

SMALL = {"views": 3, "patch_size": 32, "size": 128, "batch_size": 32, "learning_rate": 0.004}
SMALL |= {"steps": 3600, "stop_early": False, "checkpoint_every": 200}


def flags(text):
    return tyro.cli(TrainOptions, args=["--workdir", "run", *text.split()])


@pytest.mark.slow
def test_a_bare_run_is_small_and_resumes_as_it_began(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    monkeypatch.setattr(defaults, "SMALL_SCENES", {"scenes": 1, "size": 64})
    assert fcm("train", "--workdir", tmp_path, "--steps", 2) == 0
    assert "add --data synthetic" in capsys.readouterr().out
    assert fcm("train", "--workdir", tmp_path, "--steps", 3) == 0
    assert read_json(tmp_path / "config.json")["model"]["patch_size"] == 32
    assert log_lines(tmp_path)[-1]["step"] == 3


@pytest.mark.parametrize(
    ("text", "changed"),
    [
        ("", {}),
        ("--checkpoint-every 100", {"checkpoint_every": 100}),
        ("--views 5 --steps 7", {"views": 5, "steps": 7}),
        ("--epochs 2", {"steps": 200, "stop_early": True}),
        ("--layers 6", {"patch_size": 64}),
        ("--patch-size 192", {"patch_size": 192, "size": 192}),
        (
            "--model center --steps 9",
            {"views": 1, "batch_size": 64, "learning_rate": 1e-4, "steps": 9},
        ),
    ],
)
def test_a_flag_changes_its_own_setting_and_the_run_stays_small(monkeypatch, text, changed):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    options = flags(text)
    assert is_small_run(options)
    model = merge_model(options, None, None, small=True)[0]
    synthesis = merge_data(options, None, None, small=True)[2]
    recipe, stop = merge_recipe(options, None, model, 3200, model.patch_size, small=True)
    found = vars(synthesis) | vars(model) | vars(recipe) | vars(stop)
    assert {name: found[name] for name in SMALL} == SMALL | changed


@pytest.mark.parametrize(
    ("text", "device"), [("--data synthetic", "cpu"), ("--preset paper", "cpu"), ("", "gpu")]
)
def test_data_an_accelerator_or_the_papers_preset_gives_the_papers_size(monkeypatch, text, device):
    monkeypatch.setattr(jax, "default_backend", lambda: device)
    assert not is_small_run(flags(text))
