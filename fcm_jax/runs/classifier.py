"""The classifier that `fcm probe` fits, stored as one safetensors file."""

import dataclasses
import json
from pathlib import Path

import cattrs
import numpy as np
import safetensors
import safetensors.numpy
from jaxtyping import Float

from fcm_jax import storage
from fcm_jax.errors import InputError
from fcm_jax.pretrained.options import Augmentation, BackbonePrecision, Layer, Pooling

FILE_NAME = "classifier.safetensors"
FORMAT_VERSION = 2
"""Version 1 lacks `seen` and `precision`."""


@dataclasses.dataclass(frozen=True)
class Sampling:
    """Which samples are taken of a picture, and how their descriptors are pooled."""

    augmentation: Augmentation = "none"
    pooling: Pooling = "separate"
    grey: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class LinearSvms:
    """One linear SVM per class."""

    kernel: Float[np.ndarray, "E K"]
    bias: Float[np.ndarray, " K"]
    sharpness: float
    """Probabilities are the softmax of the scores times this."""

    def scores(
        self, rows: Float[np.ndarray, "*pictures rows E"]
    ) -> Float[np.ndarray, "*pictures K"]:
        """Each SVM's decision value, averaged over a picture's rows."""
        return rows.mean(axis=-2) @ self.kernel + self.bias


@dataclasses.dataclass(frozen=True, eq=False)
class Classifier:
    """All that it takes to score a picture, but for the backbone's weights."""

    classes: tuple[str, ...]
    linear: LinearSvms
    sampling: Sampling
    backbone: str
    """Several are joined by a plus sign, and so are their fingerprints."""
    layer: Layer | None
    fingerprint: str
    """Of the backbone's weights."""
    weights: str | None = None
    """Where those were, if the user named a place."""
    seen: tuple[str, ...] | None = None
    """Digests and perceptual hashes of the training pictures."""
    precision: BackbonePrecision = "float32"


def is_classifier(path: Path) -> bool:
    """Whether `path` is the output folder of `fcm probe`, or the classifier file from it."""
    path = _file(path)
    return path.suffix == ".safetensors" and path.is_file()


def save_classifier(folder: Path, classifier: Classifier) -> None:
    """Writes the file, all or nothing."""
    settings = dataclasses.asdict(classifier)
    tensors = {
        name: np.array(v, np.float32, order="C") for name, v in settings.pop("linear").items()
    }
    metadata = {"classifier": json.dumps({"format_version": FORMAT_VERSION, **settings})}
    with storage.replacing(folder / FILE_NAME) as scratch:
        scratch.write_bytes(safetensors.numpy.save(tensors, metadata))


def load_classifier(path: Path) -> Classifier:
    """Reads a classifier from its file or its folder."""
    path = _file(path)
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Name a folder that `fcm probe` wrote.")
    try:
        return _parse(path)
    except InputError:
        raise
    except (
        safetensors.SafetensorError,
        cattrs.BaseValidationError,
        KeyError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(
            f"{path}: this is not a classifier, or it is damaged. `fcm probe` writes a new one."
        ) from error


def _file(path: Path) -> Path:
    path = Path(path).expanduser()
    return path / FILE_NAME if path.is_dir() else path


def _parse(path: Path) -> Classifier:
    with safetensors.safe_open(path, framework="numpy") as file:
        settings = json.loads(file.metadata()["classifier"])
        if (version := settings["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{path}: it has format {version}, and this fcm-jax reads up to "
                f"{FORMAT_VERSION}. Upgrade fcm-jax."
            )
        kernel, bias, sharpness = map(file.get_tensor, ("kernel", "bias", "sharpness"))
    fits = kernel.shape[1:] == bias.shape == (len(settings["classes"]),)
    if not (fits and all(np.isfinite(array).all() for array in (kernel, bias, sharpness))):
        raise ValueError("the weights do not fit the classes")
    converter = cattrs.Converter()
    linear = LinearSvms(kernel, bias, sharpness.item())
    converter.register_structure_hook(LinearSvms, lambda *_: linear)
    return converter.structure(settings | {"linear": None}, Classifier)
