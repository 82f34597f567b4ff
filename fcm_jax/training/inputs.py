"""What each model reads at a window's place: pixels, frozen features, or both."""

import logging
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Int, Int32
from tqdm import tqdm

from fcm_jax.data.cutting import ResidentScenes, can_address, cut_on_host, resident_bytes
from fcm_jax.data.sampling import CROP_CELLS, Sampler
from fcm_jax.data.scenes import SceneSet
from fcm_jax.lightfield.geometry import centre_of, transform_plane
from fcm_jax.models.config import ModelConfig
from fcm_jax.pretrained.appearance import Appearance, patches_at
from fcm_jax.training.steps import local_sharding

log = logging.getLogger(__name__)

_RESIDENT_SHARE = 0.5  # of an accelerator's memory; the rest is for the model


class Pixels:
    """Cuts windows on the accelerator if the scenes fit there, and otherwise on the host."""

    def __init__(self, scenes: SceneSet, samplers: Sequence[Sampler]) -> None:
        self._scenes, self._size = scenes, samplers[0].size
        indices = np.unique(np.concatenate([sampler.grid[:, 0] for sampler in samplers])).tolist()
        memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 0)
        needed = resident_bytes(scenes, indices)
        self._resident = None
        fits = needed < _RESIDENT_SHARE * memory and can_address(scenes, indices)
        if jax.default_backend() != "cpu" and fits:
            log.info(f"Keeping {needed / 1e9:.1f} GB of scenes on each device.")
            self._resident = ResidentScenes(scenes, indices, local_sharding())

    def at(self, ids: Int[np.ndarray, "D B"], places: Int32[np.ndarray, "D B 4"]) -> dict[str, Any]:
        if self._resident:
            return {"views": self._resident.cut(places, self._size)}
        return {"views": cut_on_host(self._scenes, places, self._size)}


class PatchFeatures:
    """The descriptor of each patch of the grid, computed once."""

    def __init__(
        self, appearance: Appearance, scenes: SceneSet, sampler: Sampler, model: ModelConfig
    ) -> None:
        starts = np.flatnonzero(np.diff(sampler.grid[:, 0])) + 1
        per_scene = np.split(sampler.grid, starts) if len(sampler.grid) else []
        found = []
        for rows in _with_progress(per_scene):
            patches = patches_at(centre_of(scenes.views(rows[0, 0])), rows[:, 1:3], sampler.size)
            found.append(appearance.of_patches(patches, model.zoom))
        self._descriptors = np.concatenate(found) if found else np.empty(0)

    def at(self, ids: Int[np.ndarray, "D B"], places: Int32[np.ndarray, "D B 4"]) -> dict[str, Any]:
        return {"context": self._descriptors[ids]}


class CellFeatures:
    """Each scene's features, computed once, read off at the cells of a crop."""

    def __init__(
        self, appearance: Appearance, scenes: SceneSet, sampler: Sampler, model: ModelConfig
    ) -> None:
        self._scenes = scenes
        self._centres = model.margin + (np.arange(CROP_CELLS) + 0.5) * model.cell
        indices = np.unique(sampler.grid[:, 0]).tolist()
        self._features = {
            i: appearance.of_scene(centre_of(scenes.views(i))) for i in _with_progress(indices)
        }

    def at(self, ids: Int[np.ndarray, "D B"], places: Int32[np.ndarray, "D B 4"]) -> dict[str, Any]:
        contexts, cells = [], []
        for index, top, left, symmetry in places.reshape(-1, 4).tolist():
            features, (height, width) = self._features[index], self._scenes.scenes[index].size
            local = features.at((top + self._centres) / height, (left + self._centres) / width)
            contexts.append(features.context)
            cells.append(transform_plane(local, symmetry))
        return {
            name: np.reshape(arrays, (*ids.shape, *arrays[0].shape))
            for name, arrays in (("context", contexts), ("local", cells))
        }


def _with_progress(items: Sequence[Any]) -> Any:
    return tqdm(items, "Backbone features", unit="scene", delay=1, leave=False, disable=None)
