"""What turns a picture into an SVM's input, and the 14 such variants of the paper's Table 1."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

from fcm_jax.errors import InputError
from fcm_jax.pretrained.options import Augmentation, Layer, Pooling
from fcm_jax.runs.classifier import Sampling

DEFAULT_BACKBONE = "dinov2-base+siglip2-base"
WEIGHTS_BACKBONE = "dinov2-base"
"""Whose weights a file is taken for, if no backbone is named."""


@dataclasses.dataclass(frozen=True)
class ProbeVariant:
    """A backbone and a way of sampling. With `test_pool` "none", tests are not augmented."""

    backbone: str = DEFAULT_BACKBONE
    augment: Augmentation = "none"
    train_pool: Pooling = "separate"
    test_pool: Pooling | Literal["none"] = "sum"
    grey: bool = False
    layer: Layer | None = None

    def __post_init__(self) -> None:
        if (self.train_pool == "stack") != (self.test_pool == "stack"):
            raise InputError(
                "stacked descriptors are longer than others, so an SVM cannot take both. "
                "Give --train-pool stack and --test-pool stack together."
            )

    @property
    def training(self) -> Sampling:
        """How training pictures are sampled."""
        return Sampling(self.augment, self.train_pool, self.grey)

    @property
    def testing(self) -> Sampling:
        """How test pictures, and later any new picture, are sampled."""
        if self.test_pool == "none" or self.augment == "none":
            return Sampling(grey=self.grey)
        return Sampling(self.augment, self.test_pool, self.grey)

    def __str__(self) -> str:
        network = " ".join(filter(None, [self.backbone, self.layer, "grey" if self.grey else None]))
        if self.augment == "none":
            return network
        return f"{network}, {self.augment}: {self.train_pool} / {self.test_pool}"


# Kalliatakis et al. letter the rows of Table 1 from m to z, and the same rows of Table 2 from a.
PAPER_ROWS = {
    "m": ProbeVariant("cnn-f", "crop", "separate", "sum"),
    "n": ProbeVariant("cnn-s", "crop", "separate", "sum"),
    "o": ProbeVariant("cnn-m"),
    "p": ProbeVariant("cnn-m", "crop", "separate", "sum"),
    "q": ProbeVariant("cnn-m", "crop", "separate", "max"),
    "r": ProbeVariant("cnn-m", "crop", "sum", "sum"),
    "s": ProbeVariant("cnn-m", "crop", "stack", "stack"),
    "t": ProbeVariant("cnn-m", "crop", "separate", "none"),
    "u": ProbeVariant("cnn-m", "flip", "separate", "none"),
    "v": ProbeVariant("cnn-m", grey=True),
    "w": ProbeVariant("cnn-m", "crop", "separate", "sum", grey=True),
    "x": ProbeVariant("cnn-m-2048", "crop", "separate", "sum"),
    "y": ProbeVariant("cnn-m-1024", "crop", "separate", "sum"),
    "z": ProbeVariant("cnn-m-128", "crop", "separate", "sum"),
}


def paper_rows(
    names: Sequence[str], backbone: str | None = None, layer: Layer | None = None
) -> dict[str, ProbeVariant]:
    """The rows named by letter or as "all", on the paper's networks or else all on `backbone`."""
    letters = [part.strip("() ").lower() for name in names for part in name.split(",") if part]
    if unknown := [letter for letter in letters if letter not in (*PAPER_ROWS, "all")]:
        raise InputError(f"the paper's Table 1 has no row {unknown[0]!r}. Give m to z, or all.")
    return {
        letter: dataclasses.replace(row, backbone=backbone or row.backbone, layer=layer)
        for letter, row in PAPER_ROWS.items()
        if letter in letters or "all" in letters
    }
