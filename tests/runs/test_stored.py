import json
import shutil
import zipfile
from pathlib import Path

import pytest

from fcm_jax import InputError
from fcm_jax.data.synthetic import _recipe
from fcm_jax.runs.config import FORMAT_VERSION, RunConfig
from fcm_jax.runs.folder import RunFolder
from fcm_jax.runs.stored import read_model
from tests.toys import fcm, log_lines, read_json


@pytest.fixture
def run(toy_run, tmp_path):
    return shutil.copytree(toy_run, tmp_path / "run")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_run_of_each_format_scores_the_same_and_resumes(tmp_path, version):
    """The archive holds toy scenes and a run on them, with weights rounded to keep it small.

    It stands for what users have stored: never rebuild it.
    """
    shutil.unpack_archive(Path(__file__).with_name(f"format_{version}.zip"), tmp_path)
    run, data = tmp_path / "run", tmp_path / "scenes"
    expected = read_json(run / "eval/metrics.json")
    assert fcm("eval", "--checkpoint", run, "--data", data, "--out", tmp_path / "now") == 0
    found = read_json(tmp_path / "now/metrics.json")
    assert 0.4 < expected["accuracy"] < 1  # mistakes are what a changed network would not repeat
    for key in ("confusion", "parameters", "step", "per_class"):
        assert found[key] == expected[key]

    before, options = log_lines(run), ["--patch-size", 8, "--layers", 3, "--batch-size", 12]
    assert fcm("train", "--workdir", run, "--data", data, *options, "--steps", 51) == 0
    assert log_lines(run)[:-1] == before
    assert log_lines(run)[-1]["loss"] < before[0]["loss"]


def test_a_run_from_before_format_5_keeps_its_twins_and_its_augmentation():
    with zipfile.ZipFile(Path(__file__).with_name("format_4.zip")) as archive:
        text = archive.read("run/config.json").decode()
    config = RunConfig.from_json(text.replace('"twins": false', '"twins": true'))
    assert not config.recipe.vary_camera
    assert _recipe(config.data.synthesis) == "4dccbc0933414273f226802b291027f1"  # as in 0.4.0


def test_a_newer_format_is_refused(run):
    (run / "config.json").write_text(
        json.dumps(read_json(run / "config.json") | {"format_version": FORMAT_VERSION + 1})
    )
    with pytest.raises(InputError, match="Upgrade"):
        read_model(run)


@pytest.mark.parametrize(
    "name", ["checksums.json", "progress.json", "config.json", "params/_METADATA"]
)
def test_any_damaged_file_sends_a_reader_to_an_intact_step(run, name, caplog):
    best = read_model(run).folder
    (best / name).write_bytes((best / name).read_bytes()[:-9])
    assert read_model(run).folder != best
    assert "is damaged" in caplog.text
    with pytest.raises(InputError, match="is damaged"):
        read_model(best)


def test_no_checkpoint_is_a_clear_error(run, tmp_path):
    with pytest.raises(InputError, match="neither a run folder"):
        read_model(tmp_path)
    for step in RunFolder(run).steps():
        shutil.rmtree(run / "checkpoints" / str(step))
    with pytest.raises(InputError, match="no intact checkpoint"):
        read_model(run)


def test_loading_runs_no_pickle(run, monkeypatch):
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(f"pickle.{name}", lambda *_, **__: pytest.fail("unpickled"))
    assert read_model(run).params["classify"]["bias"].shape == (3,)
