"""Which model a command opens. Imports no JAX, so that `--help` is quick."""

import dataclasses
from pathlib import Path

from fcm_jax.options import ClassWords, Plugins
from fcm_jax.pretrained.options import BackbonePrecision


@dataclasses.dataclass(frozen=True)
class ModelOptions:
    checkpoint: Path | None = None
    """A run, one of its steps, the output of `fcm probe`, or "shipped", which is the default of
    predict and export."""
    classes: ClassWords = None
    detail: int | None = None
    """Cells along the longer side, up to 96. Unset: 24, 32 or 48, by the picture's size."""
    precision: BackbonePrecision | None = None
    """Of a frozen transformer; int8 is faster with a recent JAX and CPU. Unset: as trained."""
    plugin: Plugins = ()
