"""What a user can ask of an evaluation. Imports no JAX, so that `--help` is quick."""

import dataclasses
from pathlib import Path
from typing import Literal, TypeAlias

from tyro.conf import OmitArgPrefixes

from fcm_jax.lightfield.types import ReadOptions
from fcm_jax.models.config import Task
from fcm_jax.options import Plugins

SplitName: TypeAlias = Literal["test", "validation", "train", "all"]


@dataclasses.dataclass(frozen=True)
class EvalOptions:
    """Scores a trained model, and writes metrics.json and report.html."""

    checkpoint: Path
    """A run folder, for its best step; one step's folder; or "shipped"."""
    data: str | None = None
    """lf_material, synthetic or a scene folder. Unset: what the run was trained on."""
    split: SplitName = "test"
    """Of the run. In other data, test is every scene that the run has never seen."""
    out: Path | None = None
    """Unset: eval/ in the run folder."""
    task: Task | None = None
    """segment scores a patch model's maps. Unset: what the run was trained for."""
    convert: bool | None = None
    """For a patch FCM's maps: True runs its dense form, False slides it. Unset: as predict does."""
    center_only: bool = False
    """Replace every view by the central one, to see what the other views earn."""
    refine: bool = True
    """Make the edges of maps follow the central view."""
    plugin: Plugins = ()
    read: OmitArgPrefixes[ReadOptions] = dataclasses.field(default_factory=ReadOptions)
