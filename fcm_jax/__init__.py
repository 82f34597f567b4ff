"""Material recognition from light fields."""

import importlib
from typing import TYPE_CHECKING, Any

from fcm_jax.errors import InputError

if TYPE_CHECKING:
    from fcm_jax.inference.prediction import Prediction
    from fcm_jax.inference.predictor import Predictor
    from fcm_jax.lightfield.reading import read_light_field

__all__ = ["InputError", "Prediction", "Predictor", "read_light_field"]

# Imported on first use, so that `fcm --help` does not wait for JAX.
_HOMES = {
    "Prediction": "inference.prediction",
    "Predictor": "inference.predictor",
    "read_light_field": "lightfield.reading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fcm_jax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"fcm_jax.{_HOMES[name]}"), name)
