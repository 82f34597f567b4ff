import logging
import os
from pathlib import Path

import pytest

# Tests are marked by how their ids begin, below tests/. Single tests may carry their own marks.
NETWORK = (
    "export/",
    "models/test_baselines.py",
    "paint/test_browser.py",
    "paint/test_server.py",
    "pretrained/test_quantization.py",
    "pretrained/test_siglip2.py",
    "pretrained/test_weights.py",
    "runs/test_shipped.py",
    "training/test_pretrained_models.py",
    "training/test_segmenter.py",
    "words/",
)
SLOW = (
    "cli/test_main.py",
    "cli/test_predict.py",
    "cli/test_synth.py",
    "data/test_cache.py",
    "data/test_cutting.py",
    "data/test_sources.py::test_synthetic",
    "data/test_tfds_builder.py",
    "evaluation/test_evaluate.py",
    "inference/test_video.py",
    "models/test_cpu_kernel.py",
    "models/test_fcm.py",
    "models/test_two_stream.py",
    "paint/test_browser.py",
    "paint/test_server.py",
    "pretrained/test_backbones.py",
    "pretrained/test_matconvnet.py",
    "reporting/test_publication.py",
    "runs/test_stored.py",
    "synthesis/test_look_alikes.py",
    "synthesis/test_scenes.py",
    "test_api.py",
    "training/test_faults.py",
    "training/test_first_run.py",
    "training/test_run.py",
)
SLOW_FIXTURES = {"real_data", "toy_run"}


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        name = item.nodeid.removeprefix("tests/")
        if name.startswith(NETWORK):
            item.add_marker("network")
        if name.startswith(SLOW) or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """No test reads or fills the caches and built datasets of whoever runs it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FCM_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TFDS_DATA_DIR", str(tmp_path_factory.mktemp("tfds")))
        yield


@pytest.fixture(autouse=True)
def plain_logging():
    """Undoes the command line's handler, which holds one test's captured output."""
    yield
    logger = logging.getLogger("fcm_jax")
    logger.handlers, logger.propagate = [], True


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("FCM_REAL_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FCM_REAL_DATA does not name a folder of real data")
    return Path(folder)


@pytest.fixture(scope="session")
def toy_data(tmp_path_factory):
    from tests import toys

    return toys.write_scenes(tmp_path_factory.mktemp("toy_data"), masks=True)


@pytest.fixture(scope="session")
def toy_run(tmp_path_factory, toy_data):
    """A patch model that has learnt the toy scenes. Tests that change it work on a copy."""
    from tests import toys

    run = tmp_path_factory.mktemp("toy_run")
    options = ["--steps", 90, "--validate-every", 30, *toys.TINY]
    assert toys.fcm("train", "--workdir", run, "--data", toy_data, *options) == 0
    return run


@pytest.fixture(scope="session")
def toy_dense_run(tmp_path_factory, toy_data, toy_run):
    from tests import toys

    run = tmp_path_factory.mktemp("toy_dense_run")
    options = ["--task", "segment", "--init-from", toy_run, "--steps", 80, "--batch-size", 4]
    assert toys.fcm("train", "--workdir", run, "--data", toy_data, "--seed", 5, *options) == 0
    return run
