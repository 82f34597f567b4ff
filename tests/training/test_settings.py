"""Defaults, then the parent run, then the stored run, then explicit flags."""

import dataclasses
import shutil

import pytest
import tyro

from fcm_jax.lightfield.types import DataOptions
from fcm_jax.runs.config import RunConfig
from fcm_jax.synthesis.config import SynthesisConfig
from fcm_jax.training.options import TrainOptions
from fcm_jax.training.resolve import merge_data, merge_model
from tests.toys import fcm, log_lines


def flags(text):
    return tyro.cli(TrainOptions, args=["--workdir", "run", *text.split()])


@pytest.fixture
def parent(toy_run):
    config = RunConfig.read(toy_run / "config.json")
    synthesis, read = SynthesisConfig(8, seed=5, twins=True), DataOptions("lenslet", "7x7")
    data = dataclasses.replace(
        config.data, locations=("synthetic",), synthesis=synthesis, read=read
    )
    return dataclasses.replace(config, data=data)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", SynthesisConfig(8, seed=5, twins=True)),
        ("--synthetic.seed 0", SynthesisConfig(8, seed=0, twins=True)),
        ("--synthetic.scenes 40", SynthesisConfig(40, seed=5, twins=True)),
        ("--synthetic.no-twins", SynthesisConfig(8, seed=5)),
    ],
)
def test_a_flag_changes_its_own_setting_even_to_the_default(parent, text, expected):
    assert merge_data(flags(text), parent, None)[2] == expected


def test_read_options_merge_one_by_one_and_stay_with_their_data(parent):
    swapped = "--view-axes swap"
    assert merge_data(flags(swapped), parent, None)[1] == DataOptions("lenslet", "7x7", "swap")
    assert merge_data(flags(f"{swapped} --data new"), parent, None)[1] == DataOptions(
        view_axes="swap"
    )


def test_the_stored_run_outranks_the_parent_and_a_flag_outranks_both(parent):
    parent = dataclasses.replace(parent, model=dataclasses.replace(parent.model, encoder="views"))
    stored = dataclasses.replace(parent, model=dataclasses.replace(parent.model, emphasis=2))
    assert merge_model(flags(""), parent, stored)[0] == stored.model
    assert merge_model(flags("--emphasis 1"), parent, stored)[0] == parent.model


@pytest.mark.parametrize(
    ("text", "encoder"),
    [("", "aligned"), ("--preset paper", "views"), ("--emphasis 6", "views")],
)
def test_the_papers_network_is_kept_where_it_is_asked_for(text, encoder):
    assert merge_model(flags(text), None, None)[0].encoder == encoder


def test_a_run_resumes_without_its_flags(toy_dense_run, tmp_path):
    run = shutil.copytree(toy_dense_run, tmp_path / "run")
    before = RunConfig.read(run / "config.json")
    assert fcm("train", "--workdir", run, "--steps", 81) == 0
    assert log_lines(run)[-1]["step"] == 81
    assert dataclasses.replace(RunConfig.read(run / "config.json"), stop=before.stop) == before
