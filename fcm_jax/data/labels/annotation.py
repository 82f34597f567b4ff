"""One picture's labels from a file that names its own classes, whatever its format."""

import dataclasses
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeAlias

import numpy as np
from jaxtyping import Bool

from fcm_jax.data.labels.class_table import IGNORE_NAME
from fcm_jax.errors import InputError
from fcm_jax.files.reading import read
from fcm_jax.files.samples import check_size
from fcm_jax.lightfield.types import IGNORE, LabelMap, ReadOptions

Size: TypeAlias = tuple[int, int]
Region: TypeAlias = Bool[np.ndarray, "H W"]


@dataclasses.dataclass(frozen=True, eq=False)
class Annotation:
    file: Path
    key: str
    """A digest of the file as it was read."""
    picture: str
    """The picture's path, as the tool knew it."""
    size: Size | None
    """Height and width, if the file states them."""
    labels: tuple[str, ...]
    """The class of each region."""
    regions: Callable[[Size], Iterable[Region]]
    """From the bottom up: a later region covers an earlier one."""
    upright: bool = False
    """Whether the tool is known to have shown the picture as its EXIF tag asks."""
    boxed: tuple[str, ...] = ()
    """The classes of things that have a box but no outline. Their regions are ignored."""

    @property
    def is_empty(self) -> bool:
        """Tools also list the pictures that nobody has labelled yet."""
        return all(label == IGNORE_NAME for label in self.labels)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.labels))

    def draw(self, scene: Path) -> LabelMap:
        """0 where nothing is painted, and k for `names[k - 1]`."""
        size = self.size or read(scene, ReadOptions()).light_field.shape[2:4]
        ids = {name: k for k, name in enumerate(self.names, 1)}
        check_size(self.file, *size)
        try:
            if len(ids) >= IGNORE:
                raise ValueError(f"it has over {IGNORE - 1} classes")
            drawn = np.zeros(size, np.uint8)
            for label, region in zip(self.labels, self.regions(size), strict=True):
                drawn[region] = ids[label]
        except (ValueError, LookupError, TypeError, OSError) as error:
            raise InputError(
                f"{self.file}: the labels of {self.picture} cannot be drawn ({error}). "
                "Export them again."
            ) from error
        return drawn
