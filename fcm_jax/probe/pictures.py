"""Reads pictures, and remembers enough of each file that a second run decodes none."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float
from tqdm import tqdm

from fcm_jax.data.wording import counted
from fcm_jax.errors import InputError
from fcm_jax.lightfield import reading
from fcm_jax.lightfield.geometry import central_view
from fcm_jax.lightfield.types import Picture, ReadOptions
from fcm_jax.pretrained.cache import ArrayCache, content_key, file_digest
from fcm_jax.pretrained.descriptors import describe_cached, pool
from fcm_jax.pretrained.weights import Backbone
from fcm_jax.probe import copies
from fcm_jax.probe.datasets import Item
from fcm_jax.runs.classifier import Sampling

_RECORD = np.dtype([("digest", "S64"), ("thumbnail", np.uint8, copies.THUMBNAIL_SHAPE)])


class Pictures:
    """The pictures of one run. All are read at once, so that a bad file comes before slow work."""

    def __init__(self, items: Iterable[Item], options: ReadOptions) -> None:
        self._options = options
        paths = list(dict.fromkeys(item.path for item in items))
        records = self._identify_all(paths)
        digests = [record["digest"].decode() for record in records]
        firsts = copies.group_copies(digests, records["thumbnail"])
        self._digests = dict(zip(paths, digests, strict=True))
        self._groups = {path: digests[first] for path, first in zip(paths, firsts, strict=True)}

    def group(self, item: Item) -> str:
        """A name that a picture shares with its copies alone, whatever their files are called."""
        return self._groups[item.path]

    def load(self, path: Path) -> Picture:
        """The picture, or the central view of a light field."""
        return central_view(reading.read(path, self._options).light_field).copy()

    def features(
        self, items: Sequence[Item], backbone: Backbone, sampling: Sampling
    ) -> Float[np.ndarray, "pictures rows E"]:
        """What an SVM sees of each picture. One picture is in memory at a time."""
        rows = []
        for item in tqdm(items, backbone.name, unit="picture", disable=None, leave=False):
            digest, load = self._digests[item.path], functools.partial(self._reload, item.path)
            found = describe_cached(backbone, digest, load, sampling.augmentation, sampling.grey)
            rows.append(pool(found, sampling.pooling))
        return np.stack(rows)

    def _reload(self, path: Path) -> Picture:
        picture = self.load(path)
        if content_key(picture) != self._digests[path]:
            raise InputError(f"{path}: it changed during the run. Run the command again.")
        return picture

    def _identify_all(self, paths: Sequence[Path]) -> np.ndarray:
        cache, records, errors = ArrayCache("pictures"), np.zeros(len(paths), _RECORD), []
        for index, path in enumerate(
            tqdm(paths, "reading", unit="file", disable=None, leave=False)
        ):
            try:
                records[index] = cache.fetch(self._key(path), functools.partial(self._record, path))
            except InputError as error:
                errors.append(str(error))
        if errors:
            rest = (
                f"\n{counted(len(errors) - 3, 'more file')} cannot be read." if errors[3:] else ""
            )
            raise InputError("\n".join(errors[:3]) + rest)
        return records

    def _key(self, path: Path) -> str:
        # The names of a folder's views give their places in the grid.
        files = [f"{f.name * path.is_dir()}:{file_digest(f)}" for f in reading.scene_files(path)]
        return content_key(reading.READER_VERSION, str(_RECORD), repr(self._options), *files)

    def _record(self, path: Path) -> np.ndarray:
        picture = self.load(path)
        return np.array((content_key(picture), copies.thumbnail(picture)), _RECORD)
