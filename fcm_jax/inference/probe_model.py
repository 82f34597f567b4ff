"""A classifier from `fcm probe`, applied to new pictures."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.ndimage
import scipy.special
from jaxtyping import Float

from fcm_jax.data.duplicates import KnownScenes
from fcm_jax.data.scenes import Scene, Source
from fcm_jax.errors import InputError
from fcm_jax.inference.prediction import Cells
from fcm_jax.inference.trained import TrainedModel
from fcm_jax.lightfield.types import OTHER_NAME, Picture, Views
from fcm_jax.pretrained.features import FeatureExtractor, extract
from fcm_jax.pretrained.options import BackbonePrecision
from fcm_jax.pretrained.samples import pool, samples
from fcm_jax.pretrained.sources import find_weights
from fcm_jax.pretrained.weights import load_backbone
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
        file = find_weights(classifier.backbone, weights)
        backbone = load_backbone(
            classifier.backbone, file, classifier.layer, precision or classifier.precision
        )
        if backbone.fingerprint != classifier.fingerprint:
            raise InputError(
                f"{path} was fitted on other weights of {backbone.name} than {file}. Restore "
                f"{classifier.weights or 'the earlier file'}, or run `fcm probe` again."
            )
        self.classifier, self.backbone = classifier, backbone
        # A class named "other", as MINC has, takes label 0.
        is_material = [normalize_name(name) != OTHER_NAME for name in classifier.classes]
        self.classes = tuple(itertools.compress(classifier.classes, is_material))
        self._order = np.argsort(is_material, kind="stable")
        self._seen = KnownScenes(classifier.seen or ())

    def cells(self, views: Views | Sequence[Picture]) -> Cells:
        [view] = views
        probabilities = np.asarray(self.probabilities(view), np.float32)[..., self._order]
        rows, columns = probabilities.shape[:2]
        return Cells(probabilities, None, (view.shape[0] / rows, view.shape[1] / columns))

    def has_seen(self, scene: Scene, source: Source | None = None) -> bool:
        if self.classifier.seen is None:
            raise InputError("this classifier does not list its pictures. Run `fcm probe` again.")
        return scene in self._seen

    def classify(self, picture: Picture) -> Float[np.ndarray, " K"]:
        """Probabilities for the whole picture, from the very scores that `fcm probe` reported."""
        return self._softmax(self._scores(self._describe(picture)))

    def probabilities(self, picture: Picture) -> Float[np.ndarray, "h w K"]:
        """A coarse map of where the evidence lies. Its commonest class is that of `classify`.

        Where a descriptor ends with the mean of the dense map, an SVM's score is a mean over that
        map too, which gives each cell a score. Other descriptors give a map of one cell.
        """
        sampling = self.classifier.sampling
        if self.backbone.module.fully_connected or sampling.pooling == "stack":
            return self.classify(picture)[None, None]
        [whole] = samples(picture, self.backbone.module, "none", sampling.grey)
        descriptor, [dense] = map(np.asarray, extract(self.backbone, whole[None]))
        scores = self._scores(
            descriptor if sampling.augmentation == "none" else self._describe(picture)
        )
        kernel = self.classifier.linear.kernel[-dense.shape[-1] :]
        local = (dense - dense.mean(axis=(0, 1))) @ kernel / np.linalg.norm(descriptor)
        local = scipy.ndimage.gaussian_filter(local, sigma=1, axes=(0, 1))
        return self._softmax(_keep_the_winner(scores, local))

    def _describe(self, picture: Picture) -> Float[np.ndarray, "samples D"]:
        sampling = self.classifier.sampling
        return FeatureExtractor(self.backbone).of_samples(
            picture, sampling.augmentation, sampling.grey
        )

    def _scores(self, descriptors: Float[np.ndarray, "samples D"]) -> Float[np.ndarray, " K"]:
        return self.classifier.linear.scores(pool(descriptors, self.classifier.sampling.pooling))

    def _softmax(self, scores: Float[np.ndarray, "... K"]) -> Float[np.ndarray, "... K"]:
        return scipy.special.softmax(self.classifier.linear.sharpness * scores, axis=-1)


def _keep_the_winner(
    scores: Float[np.ndarray, " K"], local: Float[np.ndarray, "h w K"]
) -> Float[np.ndarray, "h w K"]:
    """The picture's scores, with as much local variation as leaves its class clearly commonest."""
    winner = scores.argmax()
    for strength in 0.5 ** np.arange(6, dtype=np.float32):
        cells = scores + strength * local
        counts = np.bincount(cells.argmax(axis=-1).ravel(), minlength=len(scores))
        if counts[winner] - np.delete(counts, winner).max() >= _LEAD * counts.sum():
            return cells
    return np.broadcast_to(scores, local.shape)
