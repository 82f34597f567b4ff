"""The pictures of one probe, as a scene set."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float

from fcm_jax import cache
from fcm_jax.data.duplicates import group_copies, identifiers
from fcm_jax.data.folders.listing import SceneEntry
from fcm_jax.data.sources import open_pictures
from fcm_jax.lightfield.types import Picture, ReadOptions
from fcm_jax.pretrained.features import FeatureExtractor
from fcm_jax.pretrained.samples import join, pool
from fcm_jax.pretrained.weights import Backbone
from fcm_jax.probe.datasets import Item
from fcm_jax.runs.classifier import Sampling
from fcm_jax.workers import with_progress


class Pictures:
    """All are read at once, so that a bad file is found before any slow work."""

    def __init__(self, items: Iterable[Item], options: ReadOptions) -> None:
        entries = {i.path: SceneEntry(i.name, str(i.label), i.path, None) for i in items}
        self._index = {path: index for index, path in enumerate(entries)}
        self._data = open_pictures(list(entries.values()), options)
        self._groups = group_copies(self._data.scenes)
        self._names = {group: _name(self._data.views(group)[0]) for group in set(self._groups)}

    def group(self, item: Item) -> str:
        """A name that a picture shares with its copies alone, whatever their files are called."""
        return self._names[self._groups[self._index[item.path]]]

    def load(self, item: Item) -> Picture:
        """The picture, or the central view of a light field."""
        return self._data.views(self._index[item.path])[0]

    def identifiers(self, items: Iterable[Item]) -> tuple[str, ...]:
        return identifiers(self._data.scenes[self._index[item.path]] for item in items)

    def features(
        self, items: Sequence[Item], backbones: Sequence[Backbone], sampling: Sampling
    ) -> Float[np.ndarray, "pictures rows E"]:
        """What an SVM sees of each picture."""
        store, parts = cache.Cache(), []
        for backbone in backbones:
            extractor, rows = FeatureExtractor(backbone, store), []
            for item in with_progress(items, backbone.name):
                found = extractor.of_samples(self.load(item), sampling.augmentation, sampling.grey)
                rows.append(pool(found, sampling.pooling))
            parts.append(np.stack(rows))
        return join(parts)


def _name(picture: Picture) -> str:
    """A seed's split follows from these names, so they must never change."""
    return hashlib.sha256(f"|u1{picture.shape}:{picture.size}:".encode() + picture.data).hexdigest()
