"""Finds and unpacks the light-field dataset's archive."""

import contextlib
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from fcm_jax import cache
from fcm_jax.data.folders.listing import list_folder
from fcm_jax.data.folders.places import find_classes_file
from fcm_jax.errors import InputError
from fcm_jax.files import reading
from fcm_jax.text import normalize_name

ARCHIVE_STEM = "LF_dataset"


def find_source(manual_dir: Path, chosen: bool) -> Path | None:
    """The archive or its unpacked folder, or None if it has to be downloaded.

    TFDS's default folder is shared with other datasets, so there only the archive's own name
    counts. In a folder that the user has `chosen`, any one archive or scene folder does.
    """
    if not manual_dir.exists() and chosen:
        raise InputError(f"--manual_dir {manual_dir}: there is no such folder. Check the path.")
    if not manual_dir.is_dir():
        return manual_dir if chosen else None
    inside = {normalize_name(p.name): p for p in manual_dir.iterdir() if not p.name.startswith(".")}
    for name in (f"{ARCHIVE_STEM}.zip", ARCHIVE_STEM):
        if normalize_name(name) in inside:
            return inside[normalize_name(name)]
    if not (chosen and inside):
        return None
    archives = [path for name, path in inside.items() if name.endswith(".zip")]
    has_folders = any(path.is_dir() for path in inside.values())
    return archives[0] if len(archives) == 1 and not has_folders else manual_dir


def classes_file_beside(source: Path) -> Path | None:
    """A user's legend for an archive, which cannot be put inside it."""
    is_archive = source.is_file() or normalize_name(source.name) == normalize_name(ARCHIVE_STEM)
    return find_classes_file(source.parent) if is_archive else None


def source_digest(source: Path) -> str:
    """Changes whenever a build from `source` could."""
    if source.is_file():
        return cache.digest_files(filter(None, [source, classes_file_beside(source)]))
    listing = list_folder(source)
    files = [f for e in listing.entries for f in (*reading.scene_files(e.path), e.mask) if f]
    files += filter(None, [listing.classes_file or classes_file_beside(source)])
    return cache.digest([entry.name for entry in listing.entries], cache.digest_files(files))


@contextlib.contextmanager
def unpacked(source: Path, parent: Path) -> Iterator[Path]:
    """A folder as it is, or an archive unpacked for a while under `parent`."""
    if source.is_dir():
        yield source
        return
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        folder = Path(scratch).absolute()
        _extract(source, folder)
        try:
            yield folder
        except InputError as error:  # Name the file as the user knows it.
            raise InputError(str(error).replace(str(folder), str(source))) from None


def _extract(path: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            needed, free = sum(m.file_size for m in members), shutil.disk_usage(folder).free
            if needed > free:
                raise InputError(
                    f"{path}: unpacking needs {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are "
                    "free. Free some space, or pass a --data_dir on a larger disk."
                )
            for member in tqdm(members, "Unpacking", unit="file", leave=False, disable=None):
                archive.extract(member, folder)
    # RuntimeError covers a password, and a compression that Python lacks.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            f"{path}: the archive cannot be unpacked ({error}). Delete it and fetch it again, or "
            "unpack what you can and pass that folder as --manual_dir."
        ) from None
