"""What a user can ask of an export. Imports no JAX, so that `--help` is quick."""

import dataclasses
import re
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import arg

from fcm_jax.errors import InputError
from fcm_jax.inference.options import ModelOptions
from fcm_jax.pretrained.options import BackbonePrecision

LARGEST_SIDE = 4096


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportOptions(ModelOptions):
    """Writes a model, with its preprocessing, as one file, and checks it against this package."""

    out: Path
    """Such as model.onnx, or model.jax for jax.export."""
    size: Annotated[str, arg(metavar="WIDTHxHEIGHT")] = "541x376"
    """Of the views that the file takes."""
    format: Literal["onnx", "jax"] | None = None
    """Unset: onnx if --out ends in .onnx, and jax if it ends in .jax."""
    precision: BackbonePrecision = "float32"
    """int8 makes a transformer's ONNX file a quarter of the size, and faster."""

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        sides = re.fullmatch(
            r"\s*(\d{1,9})\s*[xX\N{MULTIPLICATION SIGN}]\s*(\d{1,9})\s*", self.size
        )
        if not sides or not all(0 < int(side) <= LARGEST_SIDE for side in sides.groups()):
            raise InputError(
                f"--size {self.size}: give a width and a height from 1 to {LARGEST_SIDE}, "
                "such as 640x480."
            )
        return int(sides[2]), int(sides[1])

    @property
    def kind(self) -> str:
        if (kind := self.format or self.out.suffix[1:].lower()) not in ("onnx", "jax"):
            raise InputError(f"--out {self.out}: end it in .onnx or .jax, or give --format.")
        if kind == "jax" and self.precision == "int8":
            raise InputError("--precision int8 is for ONNX files. End --out in .onnx.")
        return kind
