"""Anything that was trained, behind one interface: a run, the shipped model, a probe, words."""

import abc
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from fcm_jax import cache
from fcm_jax.data.duplicates import KnownScenes
from fcm_jax.data.sampling.augmentation import MOST_REFOCUS
from fcm_jax.data.scenes import Scene, Source
from fcm_jax.data.splits import read_stored_split
from fcm_jax.errors import InputError
from fcm_jax.inference.forward import Batch, CellOutputs, ForwardPass, Windows
from fcm_jax.inference.inputs import make_extractor, open_backbone
from fcm_jax.inference.network import Network
from fcm_jax.lightfield.types import Picture, Views
from fcm_jax.models.building import build_model, count_parameters, output_names
from fcm_jax.pretrained.options import BackbonePrecision
from fcm_jax.pretrained.spec import Params
from fcm_jax.runs.stored import StoredModel


class TrainedModel(ForwardPass):
    """Open one with `fcm_jax.load`."""

    classes: tuple[str, ...]
    about: dict[str, Any]
    """What an evaluation records of it: at least `model` and `trained_on`."""
    views: int = 1
    """Views per side that it reads."""
    views_are_optional: bool = False
    aligns: bool = False
    """Whether it aligns the views, which rounds them to 8 bits inside the network."""
    whole_grid: bool = False
    disparity: tuple[float, float] | None = None
    """The range that it was trained on, in pixels per view."""
    has_features: bool = False
    notes: tuple[str, ...] = ()
    """What holds for every map of this model."""

    @abc.abstractmethod
    def has_seen(self, scene: Scene, source: Source | None = None) -> bool:
        """Whether it trained or validated on this scene of `source`, or on a copy of it."""


class TrainedRun(TrainedModel):
    """A step of a run, or the shipped model. Use `module.apply({"params": params}, views)`."""

    has_features = True

    def __init__(
        self,
        stored: StoredModel,
        store: cache.Cache | None = None,
        detail: int | None = None,
        precision: BackbonePrecision | None = None,
    ) -> None:
        self._precision = precision
        config, self.stored, self._store, self._detail = stored.config, stored, store, detail
        self.classes, self.disparity = config.classes, config.data.disparity
        if self.disparity and config.recipe.vary_camera and config.model.views > 1:
            self.disparity = (self.disparity[0] - MOST_REFOCUS, self.disparity[1] + MOST_REFOCUS)
        self.views, self.whole_grid = config.model.views, config.model.whole_grid
        self.views_are_optional = config.model.angular_stream is not None
        self.aligns = config.model.aligns or self.views_are_optional
        self.module = build_model(config.model, len(output_names(config.model, config.classes)))
        self.params = stored.params
        self.about = {
            "model": config.model.describe(),
            "trained_on": config.data.description,
            "step": stored.step,
            "parameters": count_parameters(stored.params),
        }
        self.split, self.keys = read_stored_split(stored.split_file)
        self._names = {*self.split.train, *self.split.validation}
        own = [key for name in self._names for key in self.keys[name]]
        self.seen = KnownScenes([*own, *(config.parent.seen if config.parent else ())])

    @functools.cached_property
    def network(self) -> Network:
        """Loads a frozen backbone, with the very weights that the model was trained on."""
        config, extractor = self.stored.config, None
        precision = self._precision or config.recipe.precision
        if (config.model.reads_features or precision == "int8") and (
            backbone := open_backbone(config.model, precision)
        ):
            if backbone.fingerprint != config.backbone_fingerprint:
                raise InputError(
                    f"the model was trained on other weights of {backbone.name} than those found "
                    f"here. Restore the file whose SHA-256 is {config.backbone_fingerprint}."
                )
            extractor = make_extractor(config.model, backbone, self._store)
        network = Network(self.module, self.params, extractor, self.stored.temperature)
        return network.at_detail(self._detail)

    @functools.cached_property
    def map_network(self) -> Network:
        return self.network.for_maps()

    def windows(self, shape: tuple[int, ...]) -> Windows | None:
        return self.map_network.windows(shape)

    def prepare(self, views: Views | Sequence[Picture]) -> Iterator[Batch]:
        return self.map_network.prepare(views)

    def apply(self, params: Params, batch: Batch) -> CellOutputs:
        return self.map_network.apply(params, batch)

    def has_seen(self, scene: Scene, source: Source | None = None) -> bool:
        by_name = source is not None and self.is_own(source) and scene.name in self._names
        return by_name or scene in self.seen

    def is_own(self, source: Source) -> bool:
        """Whether scenes are known by name here too.

        Saving files again, or rendering on another processor, changes pixels but not the scene.
        """
        data = self.stored.config.data
        same_place = source.locations == data.locations and source.seed in (
            None,
            data.synthesis.seed,
        )
        return same_place or source.fingerprint == data.fingerprint
