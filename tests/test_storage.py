import pytest

from fcm_jax import InputError, storage


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "maps").mkdir()
    for name in ("replaced", "outdated", "notes"):
        (tmp_path / "maps" / name).write_text("old")
    return tmp_path / "maps"


def test_a_folder_changes_only_when_its_block_succeeds(folder, tmp_path):
    before, scratch, outdated = contents(folder), tmp_path / ".scratch", [folder / "outdated"]
    with pytest.raises(KeyboardInterrupt), storage.replacing_folder(folder, scratch, outdated):
        (scratch / "replaced").write_text("new")
        raise KeyboardInterrupt
    assert contents(folder) == before
    assert not scratch.exists()

    scratch.mkdir()
    (scratch / "of a killed run").touch()
    with storage.replacing_folder(folder, scratch, outdated):
        (scratch / "replaced").write_text("new")
    assert contents(folder) == {"replaced": "new", "notes": "old"}
    assert not scratch.exists()


def test_a_lock_has_one_holder_at_a_time(tmp_path):
    lock = tmp_path / "new/.lock"
    with storage.locked(lock, "first"), pytest.raises(InputError, match="second"):
        storage.locked(lock, "second")
    with storage.locked(lock, "third"):
        pass
