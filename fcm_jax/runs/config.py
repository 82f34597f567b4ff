"""`config.json`: everything that decides what a run computes."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, Self, TypeAlias

import cattrs
from cattrs.errors import ForbiddenExtraKeysError

from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import DataOptions
from fcm_jax.models.config import ModelConfig, Precision
from fcm_jax.options import override
from fcm_jax.synthesis.config import SynthesisConfig

FORMAT = "fcm-jax run"
FORMAT_VERSION = 5
"""A setting that an earlier version lacks has the default that means what that version did."""

CONVERTER = cattrs.Converter(detailed_validation=False, forbid_extra_keys=True)
"""Builds dataclasses from stored JSON."""

Preset: TypeAlias = Literal["default", "paper"]


@dataclasses.dataclass(frozen=True)
class TrainingRecipe:
    """How weights are learnt. Intervals are in steps."""

    preset: Preset
    seed: int
    batch_size: int
    learning_rate: float
    warmup_steps: int
    decay_every: int
    validate_every: int
    patience: int
    """Validations in a row without a lower loss, after which an open-ended run stops."""
    augment: bool
    clip_norm: float | None
    precision: Precision
    max_lr_decays: int | None = None
    """A limit, so that a run made longer still learns."""
    decay_factor: float = 0.1
    adam_b1: float = 0.9
    adam_b2: float = 0.99
    full_rate_inputs: int | None = None
    """A layer whose units have more inputs than this learns more slowly, in proportion."""
    dropout: bool = False
    """Whether the model gets `dropout_seeds` in training, one for each example."""
    noise_tolerance: float = 0.0
    """The q of generalised cross-entropy (Zhang and Sabuncu 2018); 0 is plain cross-entropy."""
    detail: int | None = None
    """Cells along the longer side of a training picture. None is as many as its map has."""
    calibrate: bool = False
    """Whether each validation also finds the temperature for that step's probabilities."""
    vary_camera: bool = False
    """Whether each window of several views is refocused, and each view's blur and gain changed."""


@dataclasses.dataclass(frozen=True)
class StopRule:
    """How far to go. Unlike the rest, it may change when a run is resumed."""

    steps: int
    stop_early: bool
    checkpoint_every: int


@dataclasses.dataclass(frozen=True)
class DataRecord:
    """What was trained on, and how to open it again."""

    locations: tuple[str, ...]
    description: str
    fingerprint: str
    split_digest: str
    disparity: tuple[float, float] | None
    """The range in the training scenes, in pixels per view."""
    read: DataOptions
    synthesis: SynthesisConfig

    def reading(self, data: Sequence[str], given: DataOptions) -> DataOptions:
        """The recorded options if this is the recorded data, under those that the user gives."""
        own = any(
            name in self.locations or str(Path(name).expanduser().resolve()) in self.locations
            for name in data
        )
        return override(self.read, given) if own else given


@dataclasses.dataclass(frozen=True)
class Parent:
    """The checkpoint that a run started from."""

    path: str
    digest: str
    seen: tuple[str, ...]
    """Digests of the scenes that it, or its own parents, trained or validated on."""


@dataclasses.dataclass(frozen=True)
class RunConfig:
    model: ModelConfig
    classes: tuple[str, ...]
    recipe: TrainingRecipe
    stop: StopRule
    data: DataRecord
    backbone_fingerprint: str | None = None
    parent: Parent | None = None

    def to_json(self) -> str:
        header = {"format": FORMAT, "format_version": FORMAT_VERSION}
        return json.dumps(header | dataclasses.asdict(self), indent=2) + "\n"

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.from_json(path.read_text(encoding="utf-8-sig"))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            ForbiddenExtraKeysError,
        ) as error:
            raise InputError(
                f"{path} is not the config of an fcm run, or it is damaged ({error!r}). "
                "Use another folder, or restore it from the copy in any checkpoint."
            ) from error

    @classmethod
    def from_json(cls, text: str) -> Self:
        stored = json.loads(text)
        if (name := stored.pop("format")) != FORMAT:
            raise ValueError(f"its format is {name!r}")
        if (version := stored.pop("format_version")) > FORMAT_VERSION:
            raise InputError(
                f"it has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade fcm-jax."
            )
        if version < 3:
            stored["data"]["locations"] = [stored["data"].pop("location")]
            stored["data"]["read"]["mask_orientation"] = "upright"
            stored["stop"] = stored.pop("length")
            stored["recipe"]["max_lr_decays"] = stored["recipe"].pop("most_cuts", None)
        synthesis = stored["data"]["synthesis"]
        synthesis.setdefault("vary_camera", not synthesis["twins"])  # it changes twins alone
        return CONVERTER.structure(stored, cls)

    def differences(self, asked: Self) -> Iterator[str]:
        """Each way in which `asked` is another run, and not this one moved or made longer."""
        if self.data.fingerprint != asked.data.fingerprint:
            yield f"the data was [{self.data.description}] and is now [{asked.data.description}]"
        elif self.data.split_digest != asked.data.split_digest:
            yield "the split of scenes has changed"
        for before, now in ((self.model, asked.model), (self.recipe, asked.recipe)):
            for name, value in vars(before).items():
                if value != getattr(now, name):
                    label = "model" if name == "name" else name.replace("_", "-")
                    yield f"{label} was {value} and is now {getattr(now, name)}"
        if self.backbone_fingerprint != asked.backbone_fingerprint:
            yield "the backbone's weights have changed"
        if (self.parent and self.parent.digest) != (asked.parent and asked.parent.digest):
            yield f"init-from was {self.parent and self.parent.path} and now names other weights"
