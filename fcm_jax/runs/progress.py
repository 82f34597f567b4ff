"""Everything besides arrays that a resumed run needs to go on as if it had never stopped."""

import dataclasses
from typing import Any, Self, TypeAlias

from fcm_jax.runs.config import CONVERTER

LogLine: TypeAlias = dict[str, Any]
"""The step, and scores by name."""


@dataclasses.dataclass(frozen=True)
class Tally:
    """Sums over examples, or over the cells of a dense model."""

    loss: float = 0.0
    correct: float = 0.0
    per_class: tuple[float, ...] = ()
    """How much of each class was in the targets."""

    @property
    def weight(self) -> float:
        return sum(self.per_class)

    def __add__(self, other: "Tally") -> "Tally":
        mine = self.per_class or (0.0,) * len(other.per_class)
        per_class = tuple(a + b for a, b in zip(mine, other.per_class, strict=True))
        return Tally(self.loss + other.loss, self.correct + other.correct, per_class)

    def means(self, prefix: str = "") -> LogLine:
        weight = self.weight or 1
        return {f"{prefix}loss": self.loss / weight, f"{prefix}accuracy": self.correct / weight}


@dataclasses.dataclass(frozen=True)
class Progress:
    step: int = 0
    history: tuple[LogLine, ...] = ()
    """The lines of `metrics.jsonl`."""
    unlogged: Tally = Tally()
    watched: Tally = Tally()
    """Since the run was last checked for collapse."""
    best_step: int | None = None
    """The one with the highest validation accuracy."""
    stale: int = 0
    """Validations since the lowest loss."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        stored.pop("best_loss", None)  # of format 1
        return CONVERTER.structure(stored, cls)
