"""Material recognition from light fields."""

import importlib
from typing import TYPE_CHECKING, Any

from fcm_jax.errors import InputError
from fcm_jax.models.spec import ModelSpec, register_model

if TYPE_CHECKING:
    from fcm_jax.api import evaluate, train
    from fcm_jax.files.reading import read_light_field
    from fcm_jax.inference.loading import load
    from fcm_jax.inference.prediction import Prediction
    from fcm_jax.inference.predictor import Predictor
    from fcm_jax.lightfield.disparity import estimate_disparity
    from fcm_jax.models.base import Model, Outputs

__all__ = [
    "InputError",
    "Model",
    "ModelSpec",
    "Outputs",
    "Prediction",
    "Predictor",
    "estimate_disparity",
    "evaluate",
    "load",
    "read_light_field",
    "register_model",
    "train",
]

# Imported on first use, so that `fcm --help` does not wait for JAX.
_HOMES = {
    "Model": "models.base",
    "Outputs": "models.base",
    "Prediction": "inference.prediction",
    "Predictor": "inference.predictor",
    "estimate_disparity": "lightfield.disparity",
    "evaluate": "api",
    "load": "inference.loading",
    "read_light_field": "files.reading",
    "train": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fcm_jax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"fcm_jax.{_HOMES[name]}"), name)
