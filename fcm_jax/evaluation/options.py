"""What a user can ask of an evaluation. Imports no JAX, so that `--help` is quick."""

import dataclasses
from pathlib import Path
from typing import Literal, TypeAlias

from tyro.conf import OmitArgPrefixes

from fcm_jax.errors import InputError
from fcm_jax.inference.options import ModelOptions
from fcm_jax.lightfield.types import DataOptions
from fcm_jax.models.config import Task
from fcm_jax.options import Data

SplitName: TypeAlias = Literal["test", "validation", "train", "all"]
_FOR_RUNS = {
    # The values that change nothing where there is no run.
    "split": ("test", "all"),
    "task": (None, "segment"),
    "convert": (None,),
    "center_only": (False,),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvalOptions(ModelOptions):
    """Scores a trained model, given maps or words, and writes metrics.json and report.html."""

    maps: Path | None = None
    """In place of --checkpoint: a folder of label maps that any method made of --data."""
    words: bool = False
    """In place of --checkpoint: the names of the data's classes as words, with no training."""
    data: Data = ()
    """lf_material, synthetic or a scene folder; may be repeated. Unset: the run's own data."""
    split: SplitName = "test"
    """Of the run. In other data, test is every scene that the run has never seen."""
    out: Path | None = None
    """Unset: eval/ in the run folder, or a name such as eval-train/ for another evaluation. For
    --maps or words, a folder in the current folder."""
    task: Task | None = None
    """segment scores a patch model's maps. Unset: what the run was trained for."""
    convert: bool | None = None
    """For a patch FCM's maps: True runs its dense form, False slides it. Unset: as predict does."""
    center_only: bool = False
    """Replace every view by the central one, to see what the other views earn."""
    refine: bool = True
    """Make the edges of maps follow the central view."""
    read: OmitArgPrefixes[DataOptions] = dataclasses.field(default_factory=DataOptions)

    def __post_init__(self) -> None:
        if sum(map(bool, (self.checkpoint, self.maps, self.words or self.classes))) != 1:
            raise InputError("give one of --checkpoint, --maps, --words and --classes.")

    def check_without_run(self) -> None:
        if not self.data:
            raise InputError("only a run knows its data. Give --data.")
        for name, neutral in _FOR_RUNS.items():
            if getattr(self, name) not in neutral:
                raise InputError(f"--{name.replace('_', '-')} is for a run. Leave it out.")
