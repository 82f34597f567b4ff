"""What a user can ask of a run. Imports no JAX, so that `--help` is quick."""

import dataclasses
import math
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import OmitArgPrefixes, arg

from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import DataOptions
from fcm_jax.models.config import VIEW_COUNTS, Encoder, Precision, Task
from fcm_jax.options import Data, Plugins, as_options
from fcm_jax.runs.config import Preset
from fcm_jax.synthesis.config import SynthesisConfig

_COUNTS = ("batch_size", "epochs", "steps", "checkpoint_every", "decay_every", "validate_every")
_MODEL_CHOICES = ("only", "preset", "patch_size", "views", "backbone", "frozen_backbone")
_NOT_FOR_TASK = {
    "patch": ("folds", "init_from"),
    "segment": ("split", "seeds", "batch_size", *_MODEL_CHOICES),
}

SynthesisOptions: Any = as_options(
    SynthesisConfig, "What --data synthetic renders. A run resumed or started from keeps its own."
)


@dataclasses.dataclass(frozen=True)
class RunOptions:
    """What `fcm train` and `fcm ablate` share."""

    workdir: Path
    """The folder that is written."""
    data: Data = ()
    """lf_material, synthetic or a scene folder; repeat it to mix several. Unset: lf_material if
    built, else synthetic."""
    split: Annotated[tuple[Path, ...], arg(metavar="FILE [FILE ...]")] = ()
    """A CSV file of scene,split, a run's split.json, or lists such as train1.txt and test1.txt.
    Unset: drawn by the seed."""
    plugin: Plugins = ()
    read: OmitArgPrefixes[DataOptions] = dataclasses.field(default_factory=DataOptions)
    synthetic: SynthesisOptions = dataclasses.field(default_factory=SynthesisOptions)


@dataclasses.dataclass(frozen=True)
class TrainOptions(RunOptions):
    """Trains a model. The same command run again resumes it."""

    test_share: float | None = None
    """The share of each class's scenes that is kept for testing. Unset: 0.3."""
    model: str | None = None
    """fcm, two-stream, segmenter, a baseline (center, average, viewpool, stack, epi,
    angular-filter, 4d-filter) or a plugin's. Unset: fcm."""
    backbone: str | None = None
    """The pretrained network, or none. Unset: the model's own, such as vgg-16 for center."""
    task: Task | None = None
    """Classify patches, or label every pixel. Unset: patch."""
    preset: Preset | None = None
    """paper uses every number that the paper states, with no warm-up and no augmentation."""
    views: int | None = None
    """Views per side: 1, 3, 5, 7 or 9. Unset: 7, or as many as the data has; 3 for a segmenter."""
    layers: int | None = None
    """Depth of FCM's CNN. Unset: 4."""
    patch_size: int | None = None
    """In pixels. Unset: 128."""
    zoom: float | None = None
    """How much two-stream enlarges patches for its backbone. Unset: 1.3; 1 is quicker but worse."""
    encoder: Encoder | None = None
    """What FCM's CNN reads of the outer views. Unset: aligned; views is the paper's network."""
    emphasis: float | None = None
    """How much FCM amplifies the differences of its features. A new run takes --encoder views."""
    detail: int | None = None
    """Cells along the longer side at which the segmenter learns. Fewer are quicker, and its maps
    keep their own detail. Unset: 24, 32 or 48, by the picture's size."""
    batch_size: int | None = None
    """Over all devices. Unset: 64 patches, 4 to 16 crops, or 256 pixels for the segmenter."""
    epochs: int | None = None
    """At most this many passes; the run stops sooner once validation loss stops falling."""
    steps: int | None = None
    """Exactly this many steps, with no early stop."""
    learning_rate: float | None = None
    """Unset: 0.001, or 0.0001 where a pretrained network is fine-tuned."""
    decay_every: int | None = None
    """Divide the learning rate by 10 every so many steps. Unset: 10 epochs, and at least 2,000."""
    validate_every: int | None = None
    """Steps between validations. Unset: an epoch, and at least 200."""
    checkpoint_every: int | None = None
    """Steps between checkpoints. Unset: at each validation. A new best is always saved."""
    init_from: Path | None = None
    """A run, a checkpoint or "shipped", whose weights, settings, data and split to start from."""
    precision: Precision | None = None
    """bfloat16 speeds up an accelerator, and int8 a frozen DINOv2. Unset: float32."""
    seed: int | None = None
    """Decides the split, the initial weights and the order of examples. Unset: 0."""

    def __post_init__(self) -> None:
        if self.epochs is not None and self.steps is not None:
            raise InputError("--epochs and --steps both set the run's length. Give one of them.")
        for name in (*_COUNTS, "learning_rate"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"--{name.replace('_', '-')} is {value}; it must be above zero.")
        if self.test_share is not None and (self.split or not 0 <= self.test_share < 1):
            raise InputError(
                "--test-share is at least 0 and below 1, and does not go with --split."
            )
        if not 0 <= (self.seed or 0) < 2**31:
            raise InputError(f"--seed is {self.seed}; it must be from 0 to {2**31 - 1}.")


@dataclasses.dataclass(frozen=True)
class AblationOptions(RunOptions):
    """Compares view counts, depths and models, with a run for each variant and seed. The same
    command run again resumes."""

    seeds: tuple[int, ...] = (0, 1, 2)
    """Each gives the initial weights and, without --split, one split that all variants share."""
    preset: Preset = "default"
    """paper trains the variants of its Table I and figure 5, with its network and recipe."""
    steps: int | None = None
    """For every variant, with the learning rate divided by 10 after four fifths of them. Unset:
    3,000, or the paper's schedule for --preset paper."""
    batch_size: int = 64
    patch_size: int = 128
    """A multiple of 16. The deepest CNN has six layers if 64 divides it."""
    views: int = 7
    """Per side, wherever the number of views is not what is compared."""
    backbone: str = "vgg-16"
    """Of the baselines."""
    frozen_backbone: str = "dinov2-small"
    """Of the two-stream model."""
    only: tuple[str, ...] = ()
    """Run just these variants, such as fcm and two-stream."""
    task: Task = "patch"
    """segment asks whether the views help the segmenter, on three scribbled scenes or more."""
    folds: int = 3
    """For --task segment: how many groups of scenes are held out in turn."""
    init_from: Path = Path("shipped")
    """For --task segment: the segmenter that every run starts from."""

    def __post_init__(self) -> None:
        for name in _NOT_FOR_TASK[self.task]:
            if getattr(self, name) != getattr(AblationOptions, name):
                flag = f"--{name.replace('_', '-')}"
                raise InputError(f"{flag} is not for --task {self.task}. Change one of the two.")
        if self.folds < 2:
            raise InputError(f"--folds is {self.folds}; it must be 2 or more.")
        if not self.seeds or len(set(self.seeds)) < len(self.seeds):
            raise InputError("--seeds takes one or more different numbers.")
        if self.views not in VIEW_COUNTS:
            raise InputError(f"--views is {self.views}; it must be one of {VIEW_COUNTS}.")
