"""`train.py --workdir W` and nothing else, with no dataset and no GPU."""

import jax

from fcm_jax.training import settings
from fcm_jax.training.options import SynthesisOptions, TrainOptions
from tests.toys import fcm, log_lines, read_json


def test_a_bare_run_is_small_and_resumes_as_it_began(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(settings._SMALL_RUN, "synthetic", SynthesisOptions(scenes=1, size=64))
    monkeypatch.setitem(settings._SMALL_RUN, "steps", 2)
    assert fcm("train", "--workdir", tmp_path) == 0
    assert "add --data synthetic" in capsys.readouterr().out
    assert fcm("train", "--workdir", tmp_path, "--steps", 3) == 0
    assert read_json(tmp_path / "config.json")["model"]["patch_size"] == 32
    assert log_lines(tmp_path)[-1]["step"] == 3


def test_a_flag_or_an_accelerator_keeps_the_papers_size(tmp_path, monkeypatch):
    bare, named = TrainOptions(tmp_path), TrainOptions(tmp_path, data=("synthetic",))
    assert settings.shrink_first_run(bare) != bare
    assert settings.shrink_first_run(named) == named
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert settings.shrink_first_run(bare) == bare
