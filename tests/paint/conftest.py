import re

import numpy as np
import pytest

from tests import toys
from tests.data.samples import save
from tests.training.test_segmenter import STRIPED, picture


@pytest.fixture(scope="session")
def make_folder(tmp_path_factory):
    """A photograph, striped on the left and spotted on the right, and a mirrored light field."""

    def make():
        folder = tmp_path_factory.mktemp("painted")
        save(folder / "a.png", picture(0).astype(np.uint8))
        save(folder / "b.npy", toys.light_field(picture(3, STRIPED[:, ::-1]), seed=3))
        return folder

    return make


@pytest.fixture
def start_command():
    """Starts the real `fcm paint`, and gives the process and its address."""
    processes = []

    def start(folder):
        processes.append(process := toys.start("paint", folder, "--no-browser"))
        for line in process.stdout:
            if address := re.search(r"http://127\.0\.0\.1:\d+/", line):
                return process, address[0]
        pytest.fail(f"fcm paint ended with status {process.wait()}: {line}")

    yield start
    for process in processes:
        process.kill()
        process.communicate()
