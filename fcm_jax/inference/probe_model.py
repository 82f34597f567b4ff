"""A classifier from `fcm probe`, applied to new pictures."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import scipy.ndimage
from jaxtyping import Float

from fcm_jax.data.duplicates import KnownScenes
from fcm_jax.data.scenes import Scene, Source
from fcm_jax.errors import InputError
from fcm_jax.inference.prediction import Cells
from fcm_jax.inference.trained import TrainedModel
from fcm_jax.lightfield.types import OTHER_NAME, Picture, Views
from fcm_jax.pretrained.features import FeatureExtractor, extract
from fcm_jax.pretrained.options import BackbonePrecision
from fcm_jax.pretrained.samples import join, pool, samples
from fcm_jax.pretrained.spec import Features
from fcm_jax.pretrained.weights import Backbone, joined_fingerprint, load_joined
from fcm_jax.runs.classifier import load_classifier
from fcm_jax.text import normalize_name

# The share of a map by which the picture's class leads, so that it still does when upsampled.
_LEAD = 0.15


class ProbeModel(TrainedModel):
    """A saved classifier together with the backbone that it was fitted on."""

    def __init__(self, path: Path, precision: BackbonePrecision | None = None) -> None:
        classifier = load_classifier(path)
        moved = not (classifier.weights and Path(classifier.weights).exists())
        weights = None if moved else Path(str(classifier.weights))
        backbones = load_joined(
            classifier.backbone, weights, classifier.layer, precision or classifier.precision
        )
        if joined_fingerprint(backbones) != classifier.fingerprint:
            raise InputError(
                f"{path} was fitted on other weights of {classifier.backbone} than those found "
                f"here. Restore {classifier.weights or 'the earlier file'}, or run `fcm probe` "
                "again."
            )
        self.classifier, self.backbones = classifier, backbones
        # A class named "other", as MINC has, takes label 0.
        is_material = [normalize_name(name) != OTHER_NAME for name in classifier.classes]
        self.classes = tuple(itertools.compress(classifier.classes, is_material))
        self.order = np.argsort(is_material, kind="stable")
        self._seen = KnownScenes(classifier.seen or ())

    def cells(self, views: Views | Sequence[Picture]) -> Cells:
        [view] = views
        return Cells.over(view, np.asarray(self.probabilities(view), np.float32)[..., self.order])

    def has_seen(self, scene: Scene, source: Source | None = None) -> bool:
        if self.classifier.seen is None:
            raise InputError("this classifier does not list its pictures. Run `fcm probe` again.")
        return scene in self._seen

    def classify(self, picture: Picture) -> Float[np.ndarray, " K"]:
        """Probabilities for the whole picture, from the very scores that `fcm probe` reported."""
        described = [self._describe(picture, backbone) for backbone in self.backbones]
        return self.from_features(described, None)[0, 0]

    def probabilities(self, picture: Picture) -> Float[np.ndarray, "h w K"]:
        """A coarse map of where the evidence lies. Its commonest class is that of `classify`."""
        sampling, local = self.classifier.sampling, self.local_backbone
        if local is None:
            return self.classify(picture)[None, None]
        [whole] = samples(picture, local.module, "none", sampling.grey)
        found = jax.device_get(extract(local, whole[None], local=True))
        described = [
            found.descriptor
            if backbone is local and sampling.augmentation == "none"
            else self._describe(picture, backbone)
            for backbone in self.backbones
        ]
        return self.from_features(described, found)

    @property
    def local_backbone(self) -> Backbone | None:
        """The first whose map is in its descriptor's terms, so that SVMs can score its cells."""
        able = (backbone for backbone in self.backbones if not backbone.module.fully_connected)
        return next(able, None) if self.classifier.sampling.pooling != "stack" else None

    def from_features(
        self, described: Sequence[Float[Any, "samples D"]], local: Features | None
    ) -> Float[Any, "h w K"]:
        """From each backbone's descriptors and the local one's map, as NumPy's arrays or JAX's."""
        linear, xp = self.classifier.linear, described[0].__array_namespace__()
        scores = linear.scores(join([pool(x, self.classifier.sampling.pooling) for x in described]))
        scores = scores[None, None]
        if local is not None and self.local_backbone:
            parts, [dense] = described[: self.backbones.index(self.local_backbone) + 1], local.dense
            end = sum(part.shape[-1] for part in parts)
            kernel = linear.kernel[end - dense.shape[-1] : end] * len(described) ** 0.5
            varying = (
                (dense - dense.mean(axis=(0, 1))) @ kernel / (local.descriptor**2).sum() ** 0.5
            )
            down, across = (
                scipy.ndimage.gaussian_filter1d(np.eye(n, dtype=np.float32), 1, 0)
                for n in dense.shape[:2]
            )
            scores = _keep_the_winner(scores, across @ xp.einsum("yh,hwk->ywk", down, varying))
        weights = xp.exp(linear.sharpness * (scores - scores.max(axis=-1, keepdims=True)))
        return weights / weights.sum(axis=-1, keepdims=True)

    def _describe(self, picture: Picture, backbone: Backbone) -> Float[np.ndarray, "samples D"]:
        sampling = self.classifier.sampling
        return FeatureExtractor(backbone).of_samples(picture, sampling.augmentation, sampling.grey)


def _keep_the_winner(
    scores: Float[Any, "1 1 K"], local: Float[Any, "h w K"]
) -> Float[Any, "h w K"]:
    """The picture's scores, with as much local variation as leaves its class clearly commonest."""
    xp, strengths = local.__array_namespace__(), 0.5 ** np.arange(6, dtype=np.float32)
    classes, trials = np.arange(local.shape[-1]), scores + strengths[:, None, None, None] * local
    shares = (trials.argmax(axis=-1)[..., None] == classes).astype("float32").mean(axis=(1, 2))
    wins = (scores[0].argmax(axis=-1) == classes).astype("float32")
    lead = (shares * wins).sum(axis=1) - (shares * (1 - wins)).max(axis=1)
    return scores + xp.where(lead >= _LEAD, strengths, 0).max() * local
