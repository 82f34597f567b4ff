"""How a backbone describes a picture. Imports no JAX, so that `--help` is quick."""

from typing import Literal, TypeAlias

JOIN_MARK = "+"
"""Between the names of backbones whose descriptors a probe joins."""

Layer: TypeAlias = Literal["pool5", "fc6", "fc7"]
"""Where a network with fully connected layers ends. At `pool5` it has none of their weights."""

BackbonePrecision: TypeAlias = Literal["float32", "int8"]
"""Of a frozen transformer's large products."""

Augmentation: TypeAlias = Literal["none", "flip", "crop"]
"""One sample; that and its mirror image; or the centre and four corners, each also mirrored."""

Pooling: TypeAlias = Literal["separate", "sum", "max", "stack"]
