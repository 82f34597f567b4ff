"""A classifier from `fcm probe`, applied to new pictures."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.ndimage
from jaxtyping import Float

from fcm_jax.data.duplicates import KnownScenes
from fcm_jax.data.scenes import Scene, Source
from fcm_jax.errors import InputError
from fcm_jax.inference.forward import Batch, CellOutputs
from fcm_jax.inference.prediction import centre_weights
from fcm_jax.inference.trained import TrainedModel
from fcm_jax.lightfield.types import OTHER_NAME, Picture, Views
from fcm_jax.pretrained import traced
from fcm_jax.pretrained.features import describe
from fcm_jax.pretrained.options import Augmentation, BackbonePrecision
from fcm_jax.pretrained.samples import join, pool, samples
from fcm_jax.pretrained.spec import Features, Params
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
        self.about = {
            "model": f"linear probe on {classifier.backbone}",
            "trained_on": f"the pictures of {path}",
        }
        # A class named "other", as MINC has, takes label 0.
        is_material = [normalize_name(name) != OTHER_NAME for name in classifier.classes]
        self.classes = tuple(itertools.compress(classifier.classes, is_material))
        order, svms = np.argsort(is_material, kind="stable"), classifier.linear
        self.params = {"kernel": svms.kernel[:, order], "bias": svms.bias[order]}
        self._seen = KnownScenes(classifier.seen or ())
        # The first whose map is in its descriptor's terms, so that SVMs can score its cells.
        able = (backbone for backbone in backbones if not backbone.module.fully_connected)
        self._local = next(able, None) if classifier.sampling.pooling != "stack" else None

    def has_seen(self, scene: Scene, source: Source | None = None) -> bool:
        if self.classifier.seen is None:
            raise InputError("this classifier does not list its pictures. Run `fcm probe` again.")
        return scene in self._seen

    def classify(self, picture: Picture) -> Float[Any, " K"]:
        """Probabilities for the whole picture, from the very scores that `fcm probe` reported."""
        [batch] = self.prepare([picture])
        return self.run([batch | {"local": None}]).probabilities[0, 0, 0]

    def prepare(self, views: Views | Sequence[Picture]) -> Iterator[Batch]:
        [view], sampling = views, self.classifier.sampling

        @functools.cache
        def features(backbone: Backbone, augmentation: Augmentation) -> Features:
            cut = traced.samples if traced.is_traced(view) else samples
            images = cut(view, backbone.module, augmentation, sampling.grey)
            return describe(backbone, images, local=backbone is self._local)

        described = [features(each, sampling.augmentation).descriptor for each in self.backbones]
        yield {"described": described, "local": self._local and features(self._local, "none")}

    def apply(self, params: Params, batch: Batch) -> CellOutputs:
        """A coarse map of where the evidence lies. Its commonest class is that of `classify`."""
        svms, described = dataclasses.replace(self.classifier.linear, **params), batch["described"]
        scores: Any = svms.scores(
            join([pool(x, self.classifier.sampling.pooling) for x in described])
        )
        scores = scores[None, None]
        if self._local and batch["local"]:
            descriptor, [dense] = batch["local"]
            end = sum(x.shape[-1] for x in described[: self.backbones.index(self._local) + 1])
            kernel = svms.kernel[end - dense.shape[-1] : end] * len(described) ** 0.5
            varying = (dense - dense.mean(axis=(0, 1))) @ kernel / (descriptor**2).sum() ** 0.5
            down, across = (
                scipy.ndimage.gaussian_filter1d(np.eye(n, dtype=np.float32), 1, 0)
                for n in dense.shape[:2]
            )
            scores = _keep_the_winner(scores, across @ jnp.einsum("yh,hwk->ywk", down, varying))
        return CellOutputs(jax.nn.softmax(svms.sharpness * scores)[None])


def _keep_the_winner(
    scores: Float[Any, "1 1 K"], local: Float[Any, "h w K"]
) -> Float[Any, "h w K"]:
    """The picture's scores, with as much local variation as leaves its class clearly commonest."""
    strengths = 0.5 ** np.arange(6, dtype=np.float32)
    classes, trials = np.arange(local.shape[-1]), scores + strengths[:, None, None, None] * local
    chosen = (trials.argmax(axis=-1)[..., None] == classes).astype("float32")
    wins = (scores[0].argmax(axis=-1) == classes).astype("float32")

    def lead(shares: Float[Any, "trials K"]) -> Float[Any, " trials"]:
        return (shares * wins).sum(axis=1) - (shares * (1 - wins)).max(axis=1)

    as_subject = (chosen * centre_weights(*local.shape[:2])[..., None]).sum(axis=(1, 2))
    clear = (lead(chosen.mean(axis=(1, 2))) >= _LEAD) & (lead(as_subject) >= _LEAD / 2)
    return scores + jnp.where(clear, strengths, 0).max() * local
