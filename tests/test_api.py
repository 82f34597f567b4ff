"""Models from outside the package, and training and evaluation from Python."""

from pathlib import Path

import jax
import numpy as np
import pytest

import fcm_jax
from fcm_jax.models import spec
from tests import toys
from tests.data.samples import output_of, python
from tests.toys import fcm, read_json

PLUGIN = Path(__file__).parents[1] / "examples/custom_model.py"


@pytest.fixture(autouse=True)
def no_plugins(monkeypatch):
    monkeypatch.setattr(spec, "_PLUGGED_IN", {})


def test_the_example_trains_and_every_command_needs_its_plugin(toy_data, tmp_path, capsys):
    run, plugin = tmp_path / "run", ["--plugin", PLUGIN]
    train = ["train", "--workdir", run, "--data", toy_data, "--model", "mean-view", *toys.TINY]
    predict = ["predict", toy_data / "image/Wood/0.npy", "--checkpoint", run, "--out", tmp_path]
    for command in ([*train, "--steps", 120], ["eval", "--checkpoint", run], predict):
        spec._PLUGGED_IN.clear()
        assert fcm(*command) == 1
        assert "--plugin" in capsys.readouterr().err
        assert fcm(*command, *plugin) == 0
    assert read_json(run / "eval/metrics.json")["accuracy"] > 0.9
    assert read_json(tmp_path / "0.json")["material"] == "Wood"


def test_ablate_compares_a_plugged_in_model(toy_data, tmp_path):
    options = ["--only", "mean-view", "--seeds", 0, "--steps", 1, "--patch-size", 16]
    assert (
        fcm("ablate", "--workdir", tmp_path, "--data", toy_data, "--plugin", PLUGIN, *options) == 0
    )
    assert list(read_json(tmp_path / "results.json")["variants"]) == ["mean-view"]


def test_a_built_in_model_cannot_be_replaced():
    with pytest.raises(fcm_jax.InputError, match="built-in"):
        fcm_jax.register_model(fcm_jax.ModelSpec("fcm", fcm_jax.Model))


def test_python_does_what_the_commands_do(toy_run, toy_data, tmp_path):
    options = {"patch_size": 16, "layers": 3, "batch_size": 12, "validate_every": 30}
    outcome = fcm_jax.train(str(tmp_path), data=toy_data, steps=90, view_axes="none", **options)
    assert list(outcome.progress.history) == toys.log_lines(toy_run)
    metrics, report = fcm_jax.evaluate(tmp_path, split="all")
    assert metrics["confusion"] == read_json(report.with_name("metrics.json"))["confusion"]
    assert metrics["scenes"] == 18


@pytest.mark.parametrize(
    ("options", "named"),
    [({"step": 3}, "step"), ({"task": "maps"}, "task"), ({"steps": 0}, "--steps is 0")],
)
def test_wrong_options_are_named(tmp_path, options, named):
    with pytest.raises(fcm_jax.InputError, match=named):
        fcm_jax.train(tmp_path, **options)


def test_a_runs_module_works_in_ones_own_jitted_code(toy_run):
    model = fcm_jax.load(toy_run)
    views = np.stack(
        [toys.plain_scene(name, size=(16, 16)).reshape(9, 16, 16, 3) for name in toys.TINTS]
    )
    logits = jax.jit(lambda params, x: model.module.apply({"params": params}, x).logits)
    assert [model.classes[k] for k in logits(model.params, views).argmax(-1)] == list(toys.TINTS)


@pytest.mark.slow
@pytest.mark.network
def test_mapping_with_the_shipped_model_loads_neither_orbax_nor_llvmlite():
    code = (
        "import sys, numpy; from fcm_jax import Predictor;"
        "Predictor.load(detail=2).predict(numpy.zeros((28, 28, 3), 'u1')).labels;"
        "assert not {'orbax.checkpoint', 'llvmlite'} & set(sys.modules)"
    )
    output_of(python(code))
