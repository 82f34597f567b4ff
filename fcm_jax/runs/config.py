"""`config.json`: everything that decides what a run computes."""

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import ReadOptions
from fcm_jax.models.config import ModelConfig, Precision
from fcm_jax.synthesis.config import SynthesisConfig

FORMAT = "fcm-jax run"
FORMAT_VERSION = 2
"""Version 1 lacks `zoom`, `emphasis` and `full_rate_inputs`, and means their defaults."""

Preset: TypeAlias = Literal["default", "paper"]


@dataclasses.dataclass(frozen=True)
class Recipe:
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
    most_cuts: int | None = None
    """Of the learning rate, so that a run made longer still learns."""
    decay_factor: float = 0.1
    adam_b1: float = 0.9
    adam_b2: float = 0.99
    full_rate_inputs: int | None = None
    """A layer whose units have more inputs than this learns more slowly, in proportion."""


@dataclasses.dataclass(frozen=True)
class Length:
    """How far to go. Unlike the rest, it may change when a run is resumed."""

    steps: int
    stop_early: bool
    checkpoint_every: int


@dataclasses.dataclass(frozen=True)
class DataRecord:
    """What was trained on, and how to open it again."""

    location: str
    description: str
    fingerprint: str
    split_digest: str
    disparity: tuple[float, float] | None
    """The range in the training scenes, in pixels per view."""
    read: ReadOptions
    synthesis: SynthesisConfig

    def reading(self, data: str, given: ReadOptions) -> ReadOptions:
        """The recorded options for the recorded data, unless the user gives others."""
        own = self.location in (data, str(Path(data).expanduser().resolve()))
        return self.read if own and given == ReadOptions() else given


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
    recipe: Recipe
    length: Length
    data: DataRecord
    backbone_fingerprint: str | None = None
    parent: Parent | None = None

    def to_json(self) -> str:
        header = {"format": FORMAT, "format_version": FORMAT_VERSION}
        return json.dumps(header | dataclasses.asdict(self), indent=2) + "\n"

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            stored = json.loads(path.read_text(encoding="utf-8-sig"))
            if stored["format"] != FORMAT:
                raise ValueError(f"its format is {stored['format']!r}")
            if stored["format_version"] <= FORMAT_VERSION:
                return cls._from_json(stored)
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{path} is not the config of an fcm run, or it is damaged ({error!r}). "
                "Use another folder, or restore it from the copy in any checkpoint."
            ) from error
        raise InputError(
            f"{path} has format version {stored['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade fcm-jax."
        )

    @classmethod
    def _from_json(cls, stored: dict[str, Any]) -> Self:
        data, parent = stored["data"], stored["parent"]
        nested = {
            "disparity": data["disparity"] and tuple(data["disparity"]),
            "read": ReadOptions(**data["read"]),
            "synthesis": SynthesisConfig(**data["synthesis"]),
        }
        return cls(
            ModelConfig(**stored["model"]),
            tuple(stored["classes"]),
            Recipe(**stored["recipe"]),
            Length(**stored["length"]),
            DataRecord(**data | nested),
            stored["backbone_fingerprint"],
            parent and Parent(parent["path"], parent["digest"], tuple(parent["seen"])),
        )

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
