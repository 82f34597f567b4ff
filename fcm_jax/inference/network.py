"""A trained network, compiled for a few fixed shapes."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Int

from fcm_jax.errors import InputError
from fcm_jax.lightfield.geometry import centre_of
from fcm_jax.lightfield.types import Picture, Views
from fcm_jax.lightfield.windows import cut_window
from fcm_jax.models.backend import compiler_options, micro_batch_limit
from fcm_jax.models.building import Params, build_model, output_names
from fcm_jax.models.config import ModelConfig
from fcm_jax.models.fcm import Outputs
from fcm_jax.pretrained.appearance import Appearance, load_trunk, patches_at
from fcm_jax.pretrained.cache import ArrayCache
from fcm_jax.runs.stored import StoredModel

_LARGEST_CHUNK = 32
_SMALLEST_CONVERTED = 8  # features along a side of the patch


@dataclasses.dataclass(frozen=True)
class Network:
    config: ModelConfig
    names: tuple[str, ...]
    """What each logit stands for."""
    params: Params = dataclasses.field(repr=False)
    appearance: Appearance | None = None

    @classmethod
    def of(cls, stored: StoredModel, cache: ArrayCache | None = None) -> "Network":
        model = stored.config.model
        appearance = load_appearance(model, stored.config.backbone_fingerprint, cache)
        names = output_names(model, stored.config.classes)
        return cls(model, names, jax.device_put(stored.params), appearance)

    def for_maps(self, convert: bool | None = None) -> "Network":
        """The form that labels whole pictures. FCM's weights serve its dense form as they are.

        Unless `convert` says otherwise, small patches stay patches: nearly all of their features
        were learnt against zero padding, which the dense form lacks, and sliding them costs little.
        """
        config = self.config
        if convert is None:
            convert = config.patch_size // config.stride >= _SMALLEST_CONVERTED
        if config.name != "fcm" or not convert:
            return self
        return dataclasses.replace(self, config=dataclasses.replace(config, task="segment"))

    def __call__(self, **inputs: Any) -> Outputs:
        """Returns before the device has finished."""
        return _compiled(self.config, len(self.names))(self.params, inputs)

    def classify(
        self, views: Views | Sequence[Picture], corners: Int[np.ndarray, "P 2"]
    ) -> Outputs:
        """The patch form on the patches of one scene whose top left corners are given."""
        config, size = self.config, self.config.patch_size
        limit = micro_batch_limit(config.view_count * size**2) or _LARGEST_CHUNK
        chunk = min(limit, _LARGEST_CHUNK)
        if self.appearance:
            patches = patches_at(centre_of(views), corners, size)
            context = self.appearance.of_patches(patches, config.zoom)
        results = []
        for start in range(0, len(corners), chunk):
            # The last chunk repeats a patch to keep the compiled shape; the surplus is dropped.
            rows = np.minimum(np.arange(start, start + chunk), len(corners) - 1)
            inputs = {"context": context[rows]} if self.appearance else {}
            if config.reads_pixels:
                inputs["views"] = np.empty((chunk, len(views), size, size, 3), np.uint8)
                for window, (y, x) in zip(inputs["views"], corners[rows].tolist(), strict=True):
                    cut_window(views, y, x, window, n=config.views)
            results.append(self(**inputs))
            jax.block_until_ready(results[-2:-1])  # keeps the host one chunk ahead, and no more
        parts = zip(*jax.device_get(results), strict=True)
        return Outputs(*(np.concatenate(part)[: len(corners)] for part in parts))


def load_appearance(
    model: ModelConfig, fingerprint: str | None, cache: ArrayCache | None = None
) -> Appearance | None:
    """The frozen backbone of a two-stream model, with the very weights that it was trained on."""
    if not model.reads_features:
        return None
    backbone = load_trunk(str(model.backbone))
    if backbone.fingerprint != fingerprint:
        raise InputError(
            f"the model was trained on other weights of {backbone.name} than those found here. "
            f"Restore the file whose SHA-256 is {fingerprint}."
        )
    return Appearance(backbone, cache)


@functools.cache
def _compiled(config: ModelConfig, outputs: int) -> Any:
    model: nn.Module = build_model(config, outputs)
    return jax.jit(
        lambda params, inputs: model.apply({"params": params}, **inputs),
        compiler_options=compiler_options(),
    )
