"""Faults that befall the real process."""

import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

from fcm_jax.runs import checkpoints
from fcm_jax.runs.folder import RunFolder
from fcm_jax.runs.stored import read_model
from tests import toys
from tests.toys import finish, log_lines

# Seven examples divide among neither two processes nor four devices.
OPTIONS = "--patch-size 16 --layers 3 --batch-size 7 --validate-every 20 --checkpoint-every 7"
STEPS = 60


@pytest.fixture(scope="module")
def train(toy_data):
    def start(run, *more, steps=STEPS, **options):
        arguments = ["--workdir", run, "--data", toy_data, "--steps", steps, *OPTIONS.split()]
        return toys.start("train", *arguments, *more, **options)

    return start


@pytest.fixture(scope="module")
def undisturbed(train, tmp_path_factory):
    run = tmp_path_factory.mktemp("undisturbed")
    finish(train(run))
    return run


def two_hosts():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return ["--coordinator", f"127.0.0.1:{free.getsockname()[1]}", "--processes", 2]


def wait_for(process, condition):
    while not condition():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.002)


def assert_same_end(run, undisturbed):
    assert (run / "metrics.jsonl").read_bytes() == (undisturbed / "metrics.jsonl").read_bytes()
    found, expected = (
        checkpoints.read_snapshot(r / f"checkpoints/{STEPS}") for r in (run, undisturbed)
    )
    assert found.progress == expected.progress
    jax.tree.map(
        np.testing.assert_array_equal,
        (found.params, found.moments),
        (expected.params, expected.moments),
    )


def test_kills_signals_and_a_rival_change_nothing(train, undisturbed, tmp_path):
    folder = RunFolder(tmp_path)
    process = train(tmp_path)
    wait_for(process, lambda: folder.steps() and any(tmp_path.glob("checkpoints/.partial-*")))
    process.send_signal(signal.SIGSTOP)
    try:
        assert "another process" in finish(train(tmp_path), 1)
    finally:
        process.kill()
        process.communicate()

    for number in (signal.SIGTERM, signal.SIGINT):
        earlier, process = folder.steps()[0], train(tmp_path, steps=10**6)
        wait_for(process, lambda earlier=earlier: log_lines_past(tmp_path, earlier))
        process.send_signal(number)
        assert "saved at step" in (output := finish(process, 128 + number))
        assert f"saved at step {folder.steps()[0]}." in output
        assert earlier < folder.steps()[0] < STEPS
    finish(train(tmp_path))
    assert_same_end(tmp_path, undisturbed)


def log_lines_past(run, step):
    """Whether this process, and not the last one, has logged beyond a step."""
    fresh = (run / "metrics.jsonl").stat().st_mtime_ns > (run / "config.json").stat().st_mtime_ns
    started = '"steps": 1000000' in (run / "config.json").read_text()
    return fresh and started and (run / "metrics.jsonl").read_text().count("\n") > step // 10


def test_a_damaged_latest_checkpoint_is_set_aside(train, undisturbed, tmp_path):
    run = shutil.copytree(undisturbed, tmp_path / "run")
    largest = max((run / f"checkpoints/{STEPS}/params").rglob("*"), key=lambda p: p.stat().st_size)
    data = bytearray(largest.read_bytes())
    data[len(data) // 2] ^= 1
    largest.write_bytes(data)
    assert read_model(run).step < STEPS

    output = finish(train(run))
    assert "is damaged" in output
    assert "Resuming from step 56" in output
    assert_same_end(run, undisturbed)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_loses_nothing_older(train, undisturbed, tmp_path):
    run = shutil.copytree(undisturbed, tmp_path / "run")
    shutil.rmtree(run / f"checkpoints/{STEPS}")
    saved = RunFolder(run).steps()

    process = train(run)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    assert "File too large. Step 56 is intact" in finish(process, 1)
    assert RunFolder(run).steps() == saved
    finish(train(run))
    assert_same_end(run, undisturbed)


def test_a_write_that_outlives_a_failed_save_prints_no_traceback():
    script = """
import asyncio, tensorstore
from fcm_jax.cli import process

process.tune_for_training()
promise, write = tensorstore.Promise.new()
loop = asyncio.new_event_loop()
loop.run_until_complete(asyncio.wait([asyncio.ensure_future(write, loop=loop)], timeout=0.01))
loop.close()
promise.set_result(None)

class Unrelated:
    def __del__(self):
        raise ValueError("still reported")
Unrelated()
"""
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "Event loop is closed" not in errors
    assert "ValueError: still reported" in errors


def test_four_devices_two_processes_and_one_device_pass_a_run_along(train, undisturbed, tmp_path):
    finish(train(tmp_path, steps=20, env={"JAX_NUM_CPU_DEVICES": "4"}))

    cluster = two_hosts()
    # The second host has a folder of its own, as on a cluster with no shared disk.
    workdirs = (tmp_path, tmp_path / "unused")
    hosts = [train(run, *cluster, "--process-id", i, steps=40) for i, run in enumerate(workdirs)]
    try:
        for host in hosts:
            assert "on 2 CPU devices" in finish(host)
    finally:
        hosts[1].kill()
    assert not workdirs[1].exists()

    assert "Resuming from step 40" in finish(train(tmp_path))
    for found, expected in zip(log_lines(tmp_path), log_lines(undisturbed), strict=True):
        assert found["step"] == expected["step"]
        for name in {"loss", "validation_loss"} & expected.keys():
            # Rounding errors grow as the loss falls, so the bound is not relative to it.
            assert found[name] == pytest.approx(expected[name], abs=3e-3)


def test_a_run_of_format_1_resumes_on_hosts_with_no_shared_disk(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "runs/format_1.zip", tmp_path)
    options = ["--data", tmp_path / "scenes", "--patch-size", 8, "--layers", 3, "--batch-size", 12]
    options += ["--steps", 51, *two_hosts()]
    hosts = [
        toys.start("train", "--workdir", tmp_path / name, *options, "--process-id", i)
        for i, name in enumerate(["run", "unused"])
    ]
    try:
        assert all("Resuming from step" in finish(host) for host in hosts)
    finally:
        hosts[1].kill()
    assert log_lines(tmp_path / "run")[-1]["step"] == 51
