"""The cache under faults, in real processes where the fault needs one."""

import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fcm_jax import cache
from fcm_jax.data.sources import open_scenes
from fcm_jax.errors import InputError
from fcm_jax.files import reading
from tests.data.samples import (
    bands,
    kill_when,
    light_field,
    masked_folder,
    output_of,
    photograph,
    python,
    save,
)

OPEN = """
import resource, sys
from fcm_jax.data.sources import open_scenes
{before}
scenes = open_scenes(sys.argv[1])
{after}
"""


@pytest.fixture(autouse=True)
def entries(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FCM_CACHE", str(tmp_path_factory.mktemp("cache")))
    return cache.Cache().folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("scenes")
    for seed in range(60):
        save(root / f"Wood/{seed:02}.png", photograph(seed))
    return root


def assert_right(folder):
    scenes = open_scenes(folder)
    with ThreadPoolExecutor(4) as pool:
        views = list(pool.map(scenes.views, range(60)))
    np.testing.assert_array_equal(views, [[photograph(seed)] for seed in range(60)])


def test_a_warm_cache_decodes_nothing(folder, monkeypatch):
    open_scenes(folder)
    monkeypatch.delattr(reading, "read")
    assert_right(folder)


def test_a_new_reader_decodes_again(folder, entries, monkeypatch):
    open_scenes(folder)
    monkeypatch.setattr(reading, "READER_VERSION", reading.READER_VERSION + 1)
    open_scenes(folder)
    assert len(list(entries.glob("*.info"))) == 120


def test_a_killed_build_is_finished_by_the_next(folder, entries):
    stall_mid_write = """
import os, time
calls = iter(range(40))
os.fsync = lambda file: next(calls, None) is None and time.sleep(600)
"""
    process = python(OPEN.format(before=stall_mid_write, after=""), folder)
    kill_when(process, lambda: len(list(entries.iterdir())) > 40)
    assert any(entries.glob(".partial-*"))
    assert len(list(entries.glob("*.views"))) < 60
    assert_right(folder)


def test_what_a_killed_process_left_is_swept_in_time(entries):
    old, fresh = save(entries / ".partial-1.views", "x"), save(entries / ".partial-2.views", "x")
    os.utime(old, (0, 0))
    cache.Cache()
    assert old.exists(), "this process has scanned the folder already"
    cache._evict_once.cache_clear()
    cache.Cache()
    assert not old.exists() and fresh.exists()


def test_two_processes_build_at_once_and_hold_no_files_open(folder, monkeypatch):
    code = OPEN.format(
        before="resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))",
        after="held = [scenes.views(i) for i in range(60)]; print(sum(v.sum() for v in held))\n"
        "assert not {'jax', 'tensorflow_datasets'} & set(sys.modules)",
    )
    processes = [python(code, folder), python(code, folder)]
    total = sum(photograph(seed).sum() for seed in range(60))
    assert [int(output_of(process)) for process in processes] == [total, total]
    monkeypatch.delattr(reading, "read")
    assert_right(folder)


def test_a_disk_with_no_room_is_named_and_spoils_nothing(folder, entries):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    output = python(OPEN.format(before=limit, after=""), folder).communicate()[0]
    assert f"InputError: {entries}: the cache cannot be written" in output and "FCM_CACHE" in output
    assert not list(entries.iterdir())
    assert_right(folder)


def test_other_bytes_with_the_same_size_and_date_are_not_served_stale(tmp_path):
    def store(seed, mask):
        os.utime(save(tmp_path / "image/Wood/a.bmp", photograph(seed)), (1e9, 1e9))
        os.utime(save(tmp_path / "label/Wood/a.bmp", mask), (1e9, 1e9))

    store(0, bands(1, 0))
    open_scenes(tmp_path)
    store(1, bands(0, 1))
    after = "print(scenes.views(0).sum(), scenes.labels(0).sum())"
    output = output_of(python(OPEN.format(before="", after=after), tmp_path))
    assert output.split() == [str(photograph(1).sum()), str(bands(0, 1).sum())]


def test_a_file_that_changes_while_it_is_read_is_not_cached(tmp_path, monkeypatch):
    path, read = save(tmp_path / "Wood/a.png", photograph(0)), reading.read
    with monkeypatch.context() as patch, pytest.raises(InputError, match="changed while"):
        patch.setattr(reading, "read", lambda p, options: read(save(p, photograph(1)), options))
        open_scenes(tmp_path)
    save(path, photograph(0))
    np.testing.assert_array_equal(open_scenes(tmp_path).views(0)[0], photograph(0))


@pytest.mark.parametrize("kind", ["views", "labels", "json"])
@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-9], lambda b: bytes(len(b)), lambda b: b[:9] + b"~" + b[10:]],
    ids=["emptied", "cut", "zeroed", "one byte"],
)
def test_a_damaged_entry_is_rebuilt(tmp_path, entries, kind, damage):
    first = open_scenes(masked_folder(tmp_path, {"Wood/a": bands(1, 0)}))
    first.views(0), first.labels(0)
    for entry in entries.glob(f"*.{kind}"):
        entry.write_bytes(damage(entry.read_bytes()))
    scenes = open_scenes(tmp_path)
    assert scenes == first
    np.testing.assert_array_equal(scenes.views(0)[0], photograph(0))
    np.testing.assert_array_equal(scenes.labels(0), bands(1, 0))


def test_a_slice_outlives_its_map_and_a_scene_with_no_mask_costs_no_disk(folder, entries):
    corner = open_scenes(folder).views(3)[0, :4, :4]
    cache.map_bytes.cache_clear()
    np.testing.assert_array_equal(corner, photograph(3)[:4, :4])
    assert not list(entries.glob("*.labels"))


def test_memory_does_not_grow_with_the_number_of_scenes(tmp_path):
    stored = light_field(0, n=7, size=(64, 96))
    for seed in range(60):
        save(tmp_path / f"Wood/{seed}.npy", stored + np.uint8(seed % 2))
    tracemalloc.start()
    open_scenes(tmp_path, whole_grid=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25 * stored.nbytes


@pytest.mark.parametrize("kept", [None, 0, 20, 200])
def test_an_array_is_computed_once_unless_its_file_is_cut_short(tmp_path, monkeypatch, kept):
    monkeypatch.setenv("FCM_CACHE", str(tmp_path))
    store, first = cache.Cache(), np.arange(120, dtype=np.float16).reshape(4, 5, 6).T
    np.testing.assert_array_equal(store.fetch_array("a", lambda: first), first, strict=True)
    if kept is not None:
        os.truncate(store.folder / "a", kept)
    again = store.fetch_array("a", lambda: np.ones(2))
    np.testing.assert_array_equal(again, first if kept is None else np.ones(2))


def test_the_oldest_entries_go_at_the_limit_unless_a_running_process_uses_them(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("FCM_CACHE", str(tmp_path))
    (folder := tmp_path / "scenes-1").mkdir()
    for age, name in enumerate(["newest", "old", "older", "in use"], 1):
        (folder / name).write_bytes(bytes(1000))
        os.utime(folder / name, (1e9 - age, 1e9 - age))
    code = "from fcm_jax import cache; cache.Cache().holds('in use'); print(flush=True); input()"
    user = subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    user.stdout.readline()

    def kept_under(gigabytes):
        monkeypatch.setenv("FCM_CACHE_GB", gigabytes)
        assert output_of(python("from fcm_jax import cache; cache.Cache()")) == ""
        return {path.name for path in folder.iterdir()}

    assert kept_under("3e-6") == {"newest", "old", "in use"}
    assert kept_under("0") == {"in use"}
    user.communicate(b"\n")
    assert kept_under("0") == set()


def test_a_cache_that_cannot_be_made_is_named_with_the_remedy(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FCM_CACHE", str(tmp_path / "file"))
    with pytest.raises(InputError, match=r"file/scenes-1: the cache cannot be written.*FCM_CACHE"):
        cache.Cache()
