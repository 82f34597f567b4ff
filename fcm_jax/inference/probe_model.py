"""A classifier from `fcm probe`, applied to new pictures."""

import dataclasses
from pathlib import Path
from typing import Self

import numpy as np
import scipy.ndimage
import scipy.special
from jaxtyping import Float

from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import Picture
from fcm_jax.pretrained.descriptors import describe, extract, pool
from fcm_jax.pretrained.samples import samples
from fcm_jax.pretrained.sources import find_weights
from fcm_jax.pretrained.weights import Backbone, load_backbone
from fcm_jax.runs.classifier import Classifier, load_classifier

# The share of a map by which the picture's class leads, so that it still does when upsampled.
_LEAD = 0.15


@dataclasses.dataclass(frozen=True)
class ProbeModel:
    """A saved classifier together with the backbone that it was fitted on."""

    classifier: Classifier
    backbone: Backbone

    @classmethod
    def load(cls, path: Path, weights: Path | None = None) -> Self:
        """Opens the output of `fcm probe`. `weights` finds the backbone's, if they moved."""
        classifier = load_classifier(path)
        if weights is None and classifier.weights and Path(classifier.weights).exists():
            weights = Path(classifier.weights)
        file = find_weights(classifier.backbone, weights)
        backbone = load_backbone(classifier.backbone, file, classifier.layer)
        if backbone.fingerprint != classifier.fingerprint:
            raise InputError(
                f"{path} was fitted on other weights of {backbone.name} than {file}. Restore "
                f"{classifier.weights or 'the earlier file'}, or run `fcm probe` again."
            )
        return cls(classifier, backbone)

    @property
    def classes(self) -> tuple[str, ...]:
        """In the order of the probabilities."""
        return self.classifier.classes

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
        return describe(self.backbone, picture, sampling.augmentation, sampling.grey)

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
