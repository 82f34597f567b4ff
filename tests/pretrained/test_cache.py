import hashlib
import os

import numpy as np
import pytest

from fcm_jax.pretrained.cache import ArrayCache, content_key, file_digest


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FCM_CACHE", str(tmp_path))
    return ArrayCache("test")


def test_keys_tell_apart_what_has_the_same_bytes():
    zeros = np.zeros(4, np.uint8)
    parts = [("ab", "c"), ("a", "bc"), (1,), ("1",), (zeros,), (zeros.reshape(2, 2),)]
    parts += [(zeros.view(np.int8),), (zeros.tobytes(),), (None,), ()]
    assert len({content_key(*each) for each in parts}) == len(parts)
    grid = np.arange(6).reshape(2, 3)
    assert content_key(np.asfortranarray(grid)) == content_key(grid)


def test_an_array_is_computed_once(cache):
    cache.fetch("ab", lambda: np.arange(3))
    assert cache.fetch("ab", pytest.fail).tolist() == [0, 1, 2]
    assert isinstance(cache.get("ab", mapped=True), np.memmap)


@pytest.mark.parametrize("kept", [0, 20, 200])
def test_a_file_cut_short_is_computed_again(cache, kept):
    cache.put("ab", np.zeros(100))
    [path] = cache.folder.rglob("*.npy")
    os.truncate(path, kept)
    assert cache.fetch("ab", lambda: np.ones(2)).tolist() == [1, 1]


def test_a_pickle_is_not_loaded(cache):
    cache.put("ab", np.zeros(1))
    [path] = cache.folder.rglob("*.npy")
    np.save(path, np.array([{}], object))
    assert cache.get("ab") is None


def test_a_large_file_is_hashed_again_when_rewritten_with_its_old_date(cache, tmp_path):
    path = tmp_path / "large"
    for byte in b"ab":
        path.write_bytes(bytes([byte]) * (1 << 24))
        os.utime(path, (0, 0))
        assert file_digest(path) == hashlib.sha256(path.read_bytes()).hexdigest()
